//! The image as a copy of the process's memory, made while the other threads are stopped.
//!
//! Memory is left out of the search only where it is known to be dead, since hiding a lost block is
//! better than making one up. `docs/capture.md` lists what still can.

mod extra_roots;
mod image;
mod native;
mod pause;
mod self_check;
mod threads;

use std::hint::black_box;

use heaplens_analysis::model::heap::HeapState;
use heaplens_analysis::model::image::RootAreas;
use image::Image;
pub use self_check::references_available;

use super::known_heap;
use super::lock::CaptureLock;
use crate::capture::{CaptureError, Threads};
use crate::os::system::modules::Modules;
use crate::os::system::{self, stack};

/// What the tracer needs when it is not optimised, with a margin.
const NEEDED_STACK_BYTES: usize = 256 << 10;

/// Not known: no figure of the allocator's needs it here.
pub fn bytes_of_c_code() -> Option<u64> {
    None
}

/// The calling thread's stack is searched from this frame up, so the frame must last until the copy
/// is made. Stopping disturbs no thread here, so all always are.
#[inline(never)]
pub(super) fn capture(_: Threads) -> Result<(HeapState, RootAreas, Image), CaptureError> {
    references_available()?;
    let on_stack = self_check::WORD;
    let (here, bounds) = (black_box(&raw const on_stack) as usize, stack::own_bounds());
    if bounds.contains(&here) && here - bounds.start < NEEDED_STACK_BYTES {
        return Err(CaptureError::NotAvailable(
            "the thread has too little stack left",
        ));
    }
    let lock = CaptureLock::acquire();
    known_heap::build();
    self_check::plant();
    let modules = Modules::loaded();
    let caller = system::threads::caller().ok_or_else(self_check::distrust)?;
    let paused = pause::copy_process(&modules, &caller)?;
    super::note_pause(paused.length);

    let heap = paused.copy.into_state();
    let mut image = Image::new(paused.memory, paused.lists, &modules, lock);
    let mut areas = RootAreas {
        unlisted_blocks: paused.unlisted_blocks,
        incomplete: paused.incomplete,
        known_heap: known_heap::describe(&image.other_blocks),
        ..RootAreas::default()
    };
    let read = |address, count| image.words(address, count);
    let mut all = vec![caller];
    all.extend(paused.stopper.threads(&read));
    image.stacks = system::threads::remains(&all, &image.regions, &read);
    for (index, thread) in all.into_iter().enumerate() {
        let mut thread = threads::roots(thread, &image, &modules, &heap);
        if index == 0 {
            thread.is_caller = true;
            thread.values_of_later_keys = crate::os::keys::own_values();
        }
        image.stacks.extend(thread.stacks.iter().cloned());
        areas.threads.push(thread);
    }
    areas.modules = modules.list;
    self_check::verify(&image, &heap, &areas, here as u64)?;
    Ok((heap, areas, image))
}
