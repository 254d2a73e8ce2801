//! The DWARF entries of the module that heaplens is linked into, read on demand and kept.

mod awaits;
mod calls;
mod declarations;
mod globals;
mod locals;
mod summary;
mod types;
mod units;

use std::collections::HashMap;
use std::sync::Arc;

pub(super) use calls::Call;
pub(super) use globals::{Global, Storage};
use heaplens_analysis::model::stacks::Module;
pub(super) use locals::{Local, LocationExpr, Scope};
pub(super) use types::{Field, Kind, Type, Variant};
pub(super) use units::Die;

use crate::debuginfo::binary::{self, Binary};
use crate::debuginfo::cache::{self, Cache};
use crate::debuginfo::problem::Problem;

pub(super) type Reader = binary::Reader<'static>;

/// A file, and a line of it.
pub(super) type SourceLine = (Arc<str>, u32);

static PARSED: Cache<Parsed> = Cache::new();

#[derive(Default)]
struct Parsed {
    units: Option<units::Units>,
    types: HashMap<Die, Arc<Type>>,
    calls: HashMap<u64, Arc<[Arc<Call>]>>,
    scopes: HashMap<u64, Arc<Scope>>,
    named_types: HashMap<(Die, String), Option<Die>>,
    await_lines: HashMap<Die, Option<SourceLine>>,
    functions: Option<Vec<binary::Symbol>>,
    #[cfg(target_env = "msvc")]
    names_in_pdb: HashMap<u64, Option<Arc<str>>>,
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

/// The debug info of one module. It answers nothing, rather than failing, if that is unreadable.
pub(super) struct Program<'a> {
    /// An address in the process minus this is the address in the file.
    pub bias: u64,
    binary: Result<&'a Binary<'static>, Problem>,
    parsed: &'a mut Parsed,
}

impl<'a> Program<'a> {
    pub fn with<'m, R>(
        modules: impl Iterator<Item = &'m Module>,
        work: impl FnOnce(&mut Program) -> R,
    ) -> R {
        // Any function that is not generic gives an address in this module.
        let own_code = cache::is_in_use as fn() -> bool as usize as u64;
        let below = modules.filter(|module| module.bias <= own_code);
        let run = |bias, binary: Result<&Binary<'static>, Problem>| {
            let is_readable = binary.is_ok();
            let run = |parsed: &mut Parsed| {
                work(&mut Program {
                    bias,
                    binary,
                    parsed,
                })
            };
            // Empty answers must not be cached, since the file may be readable later.
            if is_readable {
                PARSED.with(run)
            } else {
                run(&mut Parsed::default())
            }
        };
        match below.max_by_key(|module| module.bias) {
            Some(module) => {
                binary::with_permanent(module, own_code, |binary| run(module.bias, binary))
            }
            None => run(u64::MAX, Err(Problem::ProgramNotFound)),
        }
    }

    /// The program of another process, which had it loaded at `bias`.
    #[cfg(target_os = "linux")]
    pub fn of_file(bias: u64, binary: &Binary<'static>, work: impl FnOnce(&mut Program)) {
        work(&mut Program {
            bias,
            binary: Ok(binary),
            parsed: &mut Parsed::default(),
        });
    }

    fn binary(&self) -> Option<&'a Binary<'static>> {
        self.binary.as_ref().ok().copied()
    }

    /// Whether the tracer has passed its self-check in this process.
    pub fn is_trusted(&self) -> bool {
        self.parsed.has_passed_self_check
    }

    pub fn trust(&mut self) {
        self.parsed.has_passed_self_check = true;
    }

    pub fn compiler(&self) -> Option<String> {
        self.binary()?.compiler.clone()
    }

    /// Which setting would give more than has been found so far.
    pub fn advice(&self, wants_fields: bool) -> Option<String> {
        let problem = match &self.binary {
            Ok(binary) => binary.problem(),
            Err(problem) => Some(problem.clone()),
        };
        let missing = match self.parsed.level {
            Level::None if cfg!(target_env = "msvc") => Some(Problem::TypesInPdb),
            Level::None => Some(Problem::NoTypes),
            Level::Lines if wants_fields => Some(Problem::NoFields),
            _ => None,
        };
        Some(problem.or(missing)?.to_string())
    }
}
