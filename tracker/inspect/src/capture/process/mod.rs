//! A consistent image of the running process. `docs/capture.md` describes the protocol.

mod foreign;
mod image;
mod layout;
#[cfg_attr(target_env = "musl", path = "malloc_musl.rs")]
mod malloc;
mod modules;
mod pause;
mod planted;
mod ranges;
mod threads;

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use foreign::Surroundings;
use heaplens_analysis::model::heap::HeapState;
use heaplens_analysis::model::image::{Memory, RootAreas};
use heaplens_recorder::record;
use image::Image;
use layout::Layout;
use modules::Modules;

use super::{CaptureError, Threads};
use crate::os::linux::freeze::CallerRegisters;
use crate::os::linux::freeze::turn::Turn;
use crate::os::{KeepErrno, environment};

static LAST_PAUSE_NANOS: AtomicU64 = AtomicU64::new(0);

/// How long the latest capture held other threads up.
pub fn last_pause() -> Duration {
    Duration::from_nanos(LAST_PAUSE_NANOS.load(Ordering::Relaxed))
}

/// Whether `frozen_process` is worth trying.
pub fn references_available() -> Result<(), CaptureError> {
    let is_off =
        record::own_memory(|| environment::switch("HEAPLENS_REFERENCES") == Ok(Some(false)));
    if is_off {
        Err(CaptureError::NotAvailable("HEAPLENS_REFERENCES is off"))
    } else {
        Ok(())
    }
}

/// The live blocks, the roots and the memory of the process, all at one moment.
///
/// Other threads' captures wait until the memory is dropped, so that the addresses which one
/// handles never look like references to another.
#[inline(never)]
pub fn frozen_process(
    threads: Threads,
) -> Result<(HeapState, RootAreas, impl Memory), CaptureError> {
    references_available()?;
    super::require_tracker()?;
    let _errno = KeepErrno::new();
    record::own_memory(|| capture(threads))
}

/// How much of `malloc`'s heaps is in use and is no block of Rust's. It sends no signal.
pub fn bytes_of_c_code() -> Option<u64> {
    references_available().ok()?;
    let _errno = KeepErrno::new();
    record::own_memory(|| {
        let (heap, areas, image) = capture(Threads::Running).ok()?;
        foreign::malloc_bytes(&image, &heap, &areas).filter(|_| !image.has_failed())
    })
}

/// Its frame is where the calling thread's stack starts, so it lasts until the clone is made.
#[inline(never)]
fn capture(threads: Threads) -> Result<(HeapState, RootAreas, Image), CaptureError> {
    if would_start_a_namespace() {
        return Err(CaptureError::NotAvailable(
            "a clone would be the first process of a new PID namespace",
        ));
    }
    let turn = Turn::wait();
    planted::plant();
    let registers = CallerRegisters::now().into();
    let modules = Modules::loaded();
    let mut paused = pause::clone_process(threads)?;
    LAST_PAUSE_NANOS.store(paused.length.as_nanos() as u64, Ordering::Relaxed);
    let lists = paused.receive_lists()?;

    let layout = Layout::parse(&lists.maps)
        .ok_or(CaptureError::NotAvailable("/proc/self/maps cannot be read"))?;
    let heap = paused.copy.into_state();
    let mut image = Image::new(paused.child, turn, layout.devices.clone());
    let mut areas = RootAreas {
        unlisted_blocks: lists.unlisted,
        incomplete: paused.incomplete,
        planted: planted::describe(&lists.other_blocks),
        ..RootAreas::default()
    };
    let reader = threads::Reader {
        image: &image,
        layout: &layout,
        modules: &modules,
        heap: &heap,
        own_mappings: &lists.own_mappings,
    };
    let mut explained = lists.own_mappings.clone();
    explained.extend(reader.add_caller(registers, &mut areas));
    for thread in &paused.others {
        explained.extend(reader.add_other(thread, &mut areas));
    }
    areas.modules = modules.list;
    image.surroundings = Surroundings {
        layout,
        program_break: lists.program_break,
        other_blocks: lists.other_blocks,
        explained,
    };
    if image.has_failed() {
        Err(CaptureError::CloneLost)
    } else {
        Ok((heap, areas, image))
    }
}

/// After `unshare(CLONE_NEWPID)` the first child is the namespace's init, and once that has ended
/// the program could never fork again. Until there is one, this link leads nowhere.
fn would_start_a_namespace() -> bool {
    let link = std::path::Path::new("/proc/thread-self/ns/pid_for_children");
    let dangles = |error: std::io::Error| error.kind() == std::io::ErrorKind::NotFound;
    link.read_link().is_err_and(dangles) && link.is_symlink()
}
