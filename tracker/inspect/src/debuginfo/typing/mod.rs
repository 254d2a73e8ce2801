//! The Rust types of heap blocks, from the debug info of the module that heaplens is linked into.

#[cfg(all(test, target_os = "linux"))]
mod mach_o_tests;
mod marked_types;
#[cfg(target_os = "linux")]
mod offline;
mod program;
mod site_type;
mod trace;
mod type_name;

use std::sync::Arc;

use heaplens_analysis::indexed::Indexed;
use heaplens_analysis::model::stacks::{StackId, Stacks};
use heaplens_analysis::model::types::{BlockType, Types};
#[cfg(target_os = "linux")]
pub(super) use offline::add_types;
use program::Program;
pub use trace::{FillLevels, trace};

use super::problem::Problem;
use crate::os::probe::{has_memory_for, program_bytes, unmapped_program_bytes};

/// What each of the `wanted` stacks allocates. They must have been recorded in this process.
pub fn types_from_stacks(stacks: &Stacks, wanted: &[StackId]) -> Types {
    heaplens_recorder::record::own_memory(|| {
        if wanted.is_empty() {
            return Types::default();
        }
        if !has_memory_for(|| (4 << 20) + unmapped_program_bytes() + program_bytes()) {
            return Types {
                advice: Some(Problem::NoMemoryForTypes.to_string()),
                ..Types::default()
            };
        }
        Program::with(stacks.modules.iter(), |program| {
            let mut names = Interner::default();
            let mut by_stack = vec![BlockType::UNKNOWN; stacks.nodes.len()];
            for &stack in wanted {
                if let Some(site) = site_type::of_stack(program, stacks, stack) {
                    let name = names.intern(&*site.name);
                    let is_certain = site.is_certain && !site.may_be_reused;
                    by_stack[stack.index()] = BlockType::new(name, is_certain);
                }
            }
            let mut types = Types {
                names: names.values,
                by_stack,
                advice: program.advice(false),
                ..Types::default()
            };
            marked_types::add(&mut types, stacks, &[]);
            types
        })
    })
}

/// Numbers distinct strings from 0.
type Interner = Indexed<Arc<str>>;
