//! Names for the stacks of this process, each address resolved once.

use std::collections::HashMap;
use std::sync::Arc;

use heaplens_analysis::model::names::{Names, SourceFrame};
use heaplens_analysis::model::stacks::{Location, Module, StackId, Stacks};
use heaplens_common::toolchain::sources;

use super::cache::Cache;
use super::frames::without_tracker;

/// Keyed by module as well, since an unloaded library's addresses are used again.
static RESOLVED: Cache<HashMap<Option<Module>, Resolved>> = Cache::new();

#[derive(Default)]
struct Resolved {
    frames: HashMap<u64, Arc<[SourceFrame]>>,
    problem: Option<String>,
    /// Addresses to look up again, because their module could not be opened.
    unread: Vec<u64>,
}

/// What one reading of a module's debug info gave.
pub(super) struct Batch {
    /// For each address asked for, innermost first; empty if nothing is known.
    pub frames: Vec<Vec<SourceFrame>>,
    /// Why a file that should have had names was of no use.
    pub problem: Option<String>,
    /// The cause may pass, as when the process is out of file descriptors.
    pub is_unread: bool,
}

const NO_SYMBOLS: &str = "the program is stripped, so its functions have no names: set \
    `strip = false` and `debug = true` in its Cargo profile";
const NO_LINES: &str = "the program has no debug info, so files, lines and inlined calls are \
    missing: set `debug = true` and `strip = false` in its Cargo profile";
#[cfg(target_os = "linux")]
const NO_ROOM: &str = "names were left out, since the process's limit on memory leaves too little \
    to read debug info: raise the limit, or save the snapshot and run `cargo heaplens symbolize`";

/// Resolves every location of the `wanted` stacks, which must have been recorded in this process.
pub fn names(stacks: &Stacks, wanted: &[StackId]) -> Names {
    heaplens_recorder::record::own_memory(|| {
        let mut names = Names::default();
        for (index, addresses) in addresses_by_module(stacks, wanted) {
            let module = index.and_then(|index| stacks.modules.get(index as usize));
            RESOLVED.with(|cache| {
                let resolved = cache.entry(module.cloned()).or_default();
                resolved.extend(module, &addresses);
                let lists = addresses.iter().map(|address| &resolved.frames[address]);
                if module.map_or(cfg!(not(target_os = "linux")), |it| it.is_executable) {
                    let general = advice(lists.clone().flat_map(|list| list.iter()));
                    let specific = resolved.problem.clone();
                    names.advice = specific.or(general.map(str::to_owned));
                }
                for (&address, list) in addresses.iter().zip(lists) {
                    let module = index;
                    let location = Location::Code { module, address };
                    names.frames.insert(location, Arc::clone(list));
                }
            });
        }
        names
    })
}

/// The distinct return addresses of the `wanted` stacks, ascending within each module.
fn addresses_by_module(stacks: &Stacks, wanted: &[StackId]) -> Vec<(Option<u32>, Vec<u64>)> {
    let mut by_module: Vec<(_, Vec<u64>)> = Vec::new();
    let mut seen = vec![false; stacks.nodes.len()];
    for &stack in wanted {
        let mut next = stack;
        while next != StackId::EMPTY && !std::mem::replace(&mut seen[next.index()], true) {
            let node = stacks.nodes[next.index()];
            if let Location::Code { module, address } = node.location {
                let at = by_module.partition_point(|it| it.0 < module);
                match by_module.get_mut(at) {
                    Some((known, addresses)) if *known == module => addresses.push(address),
                    _ => by_module.insert(at, (module, vec![address])),
                }
            }
            next = node.caller;
        }
    }
    for (_, addresses) in &mut by_module {
        addresses.sort_unstable();
        addresses.dedup();
    }
    by_module
}

impl Resolved {
    fn extend(&mut self, module: Option<&Module>, addresses: &[u64]) {
        for address in self.unread.drain(..) {
            self.frames.remove(&address);
        }
        let mut missing = addresses.to_vec();
        missing.retain(|address| !self.frames.contains_key(address));
        if missing.is_empty() {
            return;
        }
        let batch = read_names(module, &missing);
        self.problem = batch.problem;
        if batch.is_unread {
            self.unread.clone_from(&missing);
        }
        for (address, mut frames) in missing.into_iter().zip(batch.frames) {
            if frames.is_empty() {
                frames.push(SourceFrame::default());
            }
            self.frames.insert(address, without_tracker(&frames));
        }
    }
}

#[cfg(target_os = "linux")]
fn read_names(module: Option<&Module>, addresses: &[u64]) -> Batch {
    match module {
        Some(module) if !has_room_to_read(module, addresses.len()) => Batch {
            frames: vec![Vec::new(); addresses.len()],
            problem: Some(NO_ROOM.to_owned()),
            is_unread: true,
        },
        Some(module) => super::binary::read_names(module, addresses),
        None => Batch {
            frames: vec![Vec::new(); addresses.len()],
            problem: None,
            is_unread: false,
        },
    }
}

/// The program's file is mapped and a library's is read. Indexes take less than half as much again.
#[cfg(target_os = "linux")]
fn has_room_to_read(module: &Module, addresses: usize) -> bool {
    use crate::os::probe::{has_room, program_bytes, unmapped_program_bytes};
    has_room(|| {
        let debug_info = if module.is_executable {
            unmapped_program_bytes() + program_bytes() / 2
        } else {
            module.path.metadata().map_or(0, |it| it.len()) * 3 / 2
        };
        (4 << 20) + debug_info + addresses as u64 * 1000
    })
}

#[cfg(not(target_os = "linux"))]
fn read_names(_: Option<&Module>, addresses: &[u64]) -> Batch {
    let frames = addresses.iter().copied().map(super::portable::frames);
    Batch {
        frames: frames.collect(),
        problem: None,
        is_unread: false,
    }
}

/// Judges by the frames rather than by the sections, because a program built without debug info
/// still links the standard library's.
pub(super) fn advice<'a>(frames: impl Iterator<Item = &'a SourceFrame>) -> Option<&'static str> {
    let (mut any_unnamed, mut any_rust_name, mut any_line_missing) = (false, false, false);
    for frame in frames {
        let function = frame.function.as_deref();
        let is_rust = function.is_some_and(|name| name.contains("::"));
        any_unnamed |= function.is_none();
        any_rust_name |= is_rust;
        match frame.file.as_deref() {
            Some(file) if !sources::is_std(file) && file.ends_with(".rs") => return None,
            Some(_) => {}
            // The allocator shims never have lines.
            None => any_line_missing |= is_rust && !function?.starts_with("__rust"),
        }
    }
    if any_unnamed && !any_rust_name {
        Some(NO_SYMBOLS)
    } else {
        any_line_missing.then_some(NO_LINES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn advice_for(frames: &[(Option<&str>, Option<&str>)]) -> Option<&'static str> {
        let frame = |&(function, file): &(Option<&str>, Option<&str>)| SourceFrame {
            function: function.map(Arc::from),
            file: file.map(Arc::from),
            line: None,
        };
        advice(frames.iter().map(frame).collect::<Vec<_>>().iter())
    }

    #[test]
    fn advice_follows_what_is_missing() {
        let start = (Some("_start"), None);
        let shim = (Some("__rustc::__rust_alloc"), None);
        let runtime = (Some("std::rt::lang_start"), Some("/rustc/1/library/rt.rs"));
        let bare = (Some("app::main"), None);
        let full = (Some("app::main"), Some("src/main.rs"));
        assert_eq!(advice_for(&[(None, None), start]), Some(NO_SYMBOLS));
        assert_eq!(advice_for(&[bare, runtime, start]), Some(NO_LINES));
        assert_eq!(advice_for(&[bare, full, runtime, start]), None);
        assert_eq!(advice_for(&[shim, runtime, start]), None);
        assert_eq!(advice_for(&[]), None);
    }
}
