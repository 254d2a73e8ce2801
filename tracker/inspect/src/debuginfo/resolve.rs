//! Names for the stacks of this process, each address resolved once.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use dashmap::DashMap;
use heaplens_analysis::model::names::{Names, SourceFrame};
use heaplens_analysis::model::stacks::{Location, Module, StackId, Stacks};
use heaplens_common::toolchain::sources;
use once_cell::race::OnceBox;

use super::cache::Cache;
use super::frames::{with_slashes, without_tracker};
use super::problem::Problem;

/// By the hash of the module as well as the address, since an unloaded library's addresses are used
/// again. Only its `try_` methods may be called: the others wait in `parking_lot` (see `cache`),
/// and a shard that was locked at a `fork` stays locked in the child. `OnceBox` never waits either.
static RESOLVED: OnceBox<DashMap<(u64, u64), Resolved>> = OnceBox::new();
/// Held while filling `RESOLVED`, so that parallel tests do not each load the same library.
static READING: Cache<()> = Cache::new();

#[derive(Clone)]
struct Resolved {
    frames: Arc<[SourceFrame]>,
    problem: Option<Problem>,
}

/// The frames of each address that was asked for, innermost first, and why some may be missing.
type Batch = (Vec<Vec<SourceFrame>>, Option<Problem>);

/// Resolves every location of the `wanted` stacks, which must have been recorded in this process.
pub fn names(stacks: &Stacks, wanted: &[StackId]) -> Names {
    heaplens_recorder::record::own_memory(|| {
        let mut names = Names::default();
        for (module, addresses) in addresses_by_module(stacks, wanted) {
            let loaded = module.and_then(|index| stacks.modules.get(index as usize));
            let all = resolve(loaded, &addresses);
            if loaded.map_or(stacks.modules.is_empty(), |module| module.is_executable) {
                let frames = all.iter().flat_map(|(_, resolved)| &*resolved.frames);
                let known = all
                    .iter()
                    .find_map(|(_, resolved)| resolved.problem.clone());
                let problem = known.or_else(|| what_is_missing(frames));
                names.advice = problem.map(|problem| problem.to_string());
            }
            for (address, Resolved { frames, .. }) in all {
                let location = Location::Code { module, address };
                names.frames.insert(location, frames);
            }
        }
        names
    })
}

/// The distinct return addresses of the `wanted` stacks, ascending within each module.
pub(super) fn addresses_by_module(
    stacks: &Stacks,
    wanted: &[StackId],
) -> BTreeMap<Option<u32>, Vec<u64>> {
    let mut by_module = BTreeMap::<_, Vec<_>>::new();
    let mut seen = vec![false; stacks.nodes.len()];
    for mut stack in wanted.iter().copied() {
        while stack != StackId::EMPTY && !std::mem::replace(&mut seen[stack.index()], true) {
            let node = stacks.nodes[stack.index()];
            if let Location::Code { module, address } = node.location {
                by_module.entry(module).or_default().push(address);
            }
            stack = node.caller;
        }
    }
    for addresses in by_module.values_mut() {
        addresses.sort_unstable();
        addresses.dedup();
    }
    by_module
}

/// Waits for other threads only if an address is new.
fn resolve(module: Option<&Module>, addresses: &[u64]) -> Vec<(u64, Resolved)> {
    let cache = RESOLVED.get_or_init(|| Box::new(DashMap::with_shard_amount(16)));
    let module_hash = cache.hasher().hash_one(module);
    let (mut found, mut missing) = (Vec::new(), addresses.to_vec());
    let mut take_cached = |missing: &mut Vec<u64>| {
        missing.retain(|&address| {
            let cached = cache.try_get(&(module_hash, address)).try_unwrap();
            found.extend(cached.as_deref().map(|cached| (address, cached.clone())));
            cached.is_none()
        });
    };
    take_cached(&mut missing);
    if missing.is_empty() {
        return found;
    }
    let read = READING.with(|()| {
        take_cached(&mut missing);
        let batch = read_names(module, &missing);
        // An error may pass, as when the process is out of file descriptors.
        let is_final = batch.is_ok();
        let (lists, problem) = batch.unwrap_or_else(|problem| (Vec::new(), Some(problem)));
        let store = |(index, &address): (usize, &u64)| {
            let frames = match lists.get(index) {
                Some(frames) if !frames.is_empty() => without_tracker(frames),
                _ => [SourceFrame::default()].into(),
            };
            let problem = problem.clone();
            let resolved = Resolved { frames, problem };
            if is_final && let Some(entry) = cache.try_entry((module_hash, address)) {
                entry.insert(resolved.clone());
            }
            (address, resolved)
        };
        missing.iter().enumerate().map(store).collect::<Vec<_>>()
    });
    found.extend(read);
    found
}

#[cfg(target_os = "linux")]
fn read_names(module: Option<&Module>, addresses: &[u64]) -> Result<Batch, Problem> {
    use super::binary::{self, Binary};
    use crate::os::probe::{has_memory_for, program_bytes, unmapped_program_bytes};

    let (Some(module), Some(first)) = (module, addresses.first()) else {
        return Ok(Batch::default());
    };
    // The program's file is mapped and a library's is read. Indexes take less than half as much
    // again.
    let debug_info_bytes = || {
        if module.is_executable {
            unmapped_program_bytes() + program_bytes() / 2
        } else {
            module.path.metadata().map_or(0, |file| file.len()) * 3 / 2
        }
    };
    if !has_memory_for(|| (4 << 20) + debug_info_bytes() + addresses.len() as u64 * 1000) {
        return Err(Problem::NoMemoryForNames);
    }
    let read = |binary: &Binary| (binary.frames(module.bias, addresses), binary.problem());
    let inside = first.wrapping_sub(1);
    if module.is_executable {
        binary::with_permanent(module, inside, |binary| binary.map(read))
    } else {
        Binary::open(module, inside, Some(&binary::Arena::new())).map(|binary| read(&binary))
    }
}

/// The program's own DWARF is read once, for types too. The system's symboliser does the rest.
#[cfg(not(target_os = "linux"))]
#[cfg_attr(
    any(
        target_env = "msvc",
        not(any(
            all(windows, target_arch = "x86_64"),
            all(target_os = "macos", target_arch = "aarch64")
        ))
    ),
    expect(unused_variables)
)]
fn read_names(module: Option<&Module>, addresses: &[u64]) -> Result<Batch, Problem> {
    #[cfg(all(
        not(target_env = "msvc"),
        any(
            all(windows, target_arch = "x86_64"),
            all(target_os = "macos", target_arch = "aarch64")
        )
    ))]
    if let Some(module) = module.filter(|module| module.is_executable && !addresses.is_empty()) {
        let read = |binary: &super::binary::Binary| binary.frames(module.bias, addresses);
        if let Ok(lists) =
            super::binary::with_permanent(module, module.bias, |binary| binary.map(read))
        {
            return Ok((lists, None));
        }
    }
    let lists = addresses
        .iter()
        .copied()
        .map(super::system_names::frames_at);
    Ok((lists.collect(), None))
}

/// Judges by the frames rather than by the sections, because a program built without debug info
/// still links the standard library's.
pub(super) fn what_is_missing<'a>(
    frames: impl Iterator<Item = &'a SourceFrame>,
) -> Option<Problem> {
    let (mut any_unnamed, mut any_rust_name, mut any_line_missing) = (false, false, false);
    for frame in frames {
        let function = frame.function.as_deref();
        let is_rust = function.is_some_and(|name| name.contains("::"));
        any_unnamed |= function.is_none();
        any_rust_name |= is_rust;
        match frame.file.as_deref() {
            Some(file) if !sources::is_std(&with_slashes(file)) && file.ends_with(".rs") => {
                return None;
            }
            Some(_) => {}
            // The allocator shims never have lines.
            None => any_line_missing |= is_rust && !function?.starts_with("__rust"),
        }
    }
    if any_unnamed && !any_rust_name {
        Some(Problem::NoSymbols)
    } else {
        any_line_missing.then_some(Problem::NoLines)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn advice_for(frames: &[(Option<&str>, Option<&str>)]) -> Option<Problem> {
        let frame = |&(function, file): &(Option<&str>, Option<&str>)| SourceFrame {
            function: function.map(Arc::from),
            file: file.map(Arc::from),
            line: None,
        };
        what_is_missing(frames.iter().map(frame).collect::<Vec<_>>().iter())
    }

    #[test]
    fn advice_follows_what_is_missing() {
        let start = (Some("_start"), None);
        let shim = (Some("__rustc::__rust_alloc"), None);
        let runtime = (Some("std::rt::lang_start"), Some("/rustc/1/library/rt.rs"));
        let bare = (Some("app::main"), None);
        let full = (Some("app::main"), Some("src/main.rs"));
        assert_eq!(advice_for(&[(None, None), start]), Some(Problem::NoSymbols));
        assert_eq!(advice_for(&[bare, runtime, start]), Some(Problem::NoLines));
        assert_eq!(advice_for(&[bare, full, runtime, start]), None);
        assert_eq!(advice_for(&[shim, runtime, start]), None);
        assert_eq!(advice_for(&[]), None);
    }
}
