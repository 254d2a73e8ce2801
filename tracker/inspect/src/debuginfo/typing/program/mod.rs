//! The DWARF entries of the module that heaplens is linked into, read on demand and kept.

mod calls;
mod globals;
mod locals;
mod outline;
mod types;
mod units;

use std::collections::HashMap;
use std::sync::Arc;

pub(super) use calls::Call;
pub(super) use globals::{Global, Home};
use heaplens_analysis::model::stacks::Module;
pub(super) use locals::{Encoded, Scope};
pub(super) use types::{Field, Kind, Type};
pub(super) use units::Die;

use crate::debuginfo::binary::{self, Binary};
use crate::debuginfo::cache::Cache;

pub(super) type Reader = binary::Reader<'static>;

static LEARNED: Cache<Learned> = Cache::new();

#[derive(Default)]
struct Learned {
    units: Option<units::Units>,
    types: HashMap<Die, Arc<Type>>,
    calls: HashMap<u64, Arc<[Arc<Call>]>>,
    scopes: HashMap<u64, Arc<Scope>>,
    functions: Option<Vec<calls::Function>>,
    globals: Option<Arc<globals::Globals>>,
    level: Level,
    has_passed_self_check: bool,
}

/// The most that the debug info of the user's code has been seen to hold.
#[derive(Clone, Copy, Default, PartialEq)]
enum Level {
    #[default]
    None,
    Lines,
    Types,
}

/// Answers nothing, rather than failing, if the module's file cannot be read.
pub(super) struct Program<'a> {
    /// An address in the process minus this is the address in the file.
    pub bias: u64,
    binary: Option<&'a Binary<'static>>,
    problem: Option<String>,
    learned: &'a mut Learned,
}

impl Program<'_> {
    pub fn with<'m, R>(
        modules: impl Iterator<Item = &'m Module>,
        work: impl FnOnce(&mut Program) -> R,
    ) -> R {
        let own_code = unreadable as fn() -> String as usize as u64;
        let below = modules.filter(|module| module.bias <= own_code);
        let run = |bias, binary: Result<&Binary<'static>, String>| {
            let problem = binary.as_ref().err().cloned();
            let run = |learned: &mut Learned| {
                work(&mut Program {
                    bias,
                    binary: binary.as_ref().ok().copied(),
                    problem,
                    learned,
                })
            };
            // Emptiness must not be remembered, since the cause may pass.
            match binary {
                Ok(_) => LEARNED.with(run),
                Err(_) => run(&mut Learned::default()),
            }
        };
        match below.max_by_key(|module| module.bias) {
            Some(module) => binary::with_kept(module, own_code, |it| run(module.bias, it)),
            None => run(u64::MAX, Err(unreadable())),
        }
    }

    /// The program of another process, which had it loaded at `bias`.
    pub fn of_file(bias: u64, binary: &Binary<'static>, work: impl FnOnce(&mut Program)) {
        work(&mut Program {
            bias,
            binary: Some(binary),
            problem: None,
            learned: &mut Learned::default(),
        });
    }

    pub fn is_trusted(&self) -> bool {
        self.learned.has_passed_self_check
    }

    pub fn trust(&mut self) {
        self.learned.has_passed_self_check = true;
    }

    pub fn compiler(&self) -> Option<String> {
        self.binary?.compiler.clone()
    }

    /// Which setting would give more than has been found so far.
    pub fn advice(&self, wants_fields: bool) -> Option<String> {
        let problem = self.problem.clone().or_else(|| self.binary?.problem());
        problem.or_else(|| {
            let lack = match self.learned.level {
                Level::None => "has no debug info, so few blocks have a type",
                Level::Lines if wants_fields => {
                    "has debug info without types, so paths show offsets instead of fields"
                }
                _ => return None,
            };
            Some(format!(
                "the program {lack}: set `debug = true` and `strip = false` in its Cargo profile"
            ))
        })
    }
}

fn unreadable() -> String {
    "the program's file could not be found, so its debug info was not used".to_owned()
}
