//! The image as a clone of the process, which serves its memory while the program goes on.

mod exited_threads;
mod extra_roots;
mod image;
mod kernel_words;
mod layout;
#[cfg_attr(target_env = "musl", path = "malloc_musl.rs")]
#[cfg_attr(not(target_env = "musl"), path = "malloc_glibc.rs")]
mod malloc;
mod pause;
mod threads;
mod uncopied;

use heaplens_analysis::model::heap::HeapState;
use heaplens_analysis::model::image::{Memory, RootAreas};
use heaplens_recorder::record;
use image::Image;

use super::lock::CaptureLock;
use super::{known_heap, ranges};
use crate::capture::{CaptureError, Threads};
use crate::os::KeepErrno;
use crate::os::linux::modules::Modules;
use crate::os::linux::suspend::CallerRegisters;

/// Whether this platform has `process_image`.
pub fn references_available() -> Result<(), CaptureError> {
    Ok(())
}

/// How much of `malloc`'s heaps is in use and is no block of Rust's. It sends no signal.
pub fn bytes_of_c_code() -> Option<u64> {
    let _errno = KeepErrno::new();
    record::own_memory(|| {
        let (heap, areas, image) = capture(Threads::Running).ok()?;
        extra_roots::malloc_bytes(&image, &heap, &areas).filter(|_| !image.has_failed())
    })
}

/// The calling thread's stack is searched from this frame up, so the frame must last until the
/// clone is made.
#[inline(never)]
pub(super) fn capture(threads: Threads) -> Result<(HeapState, RootAreas, Image), CaptureError> {
    if would_start_a_namespace() {
        return Err(CaptureError::NotAvailable(
            "a clone would be the first process of a new PID namespace",
        ));
    }
    let lock = CaptureLock::acquire();
    known_heap::build();
    let registers = CallerRegisters::now().into();
    let modules = Modules::loaded();
    let mut paused = pause::clone_process(threads)?;
    super::note_pause(paused.length);
    let (address_space, unlisted_blocks) = paused.receive_lists()?;

    let heap = paused.copy.into_state();
    let mut image = Image::new(paused.child, lock, address_space);
    let mut areas = RootAreas {
        unlisted_blocks,
        incomplete: paused.incomplete,
        known_heap: known_heap::describe(&image.address_space.other_blocks),
        ..RootAreas::default()
    };
    let finder = threads::ThreadRootFinder {
        image: &image,
        modules: &modules,
        heap: &heap,
    };
    let mut stacks = finder.add_caller(registers, &mut areas).to_vec();
    for thread in &paused.others {
        stacks.extend(finder.add_other(thread, &mut areas));
    }
    areas.modules = modules.list;
    image.address_space.stacks = stacks;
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
