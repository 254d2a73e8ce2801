//! Finds each thread's stack and thread-locals in the copy.

use std::ops::Range;

use heaplens_analysis::model::address_map::RegionKind;
use heaplens_analysis::model::heap::HeapState;
use heaplens_analysis::model::image::StoppedThread;

use super::image::Image;
use super::pause::region_at;
use crate::capture::process::MAX_COROUTINE_STACK_BYTES;
use crate::capture::process::ranges::BlockCursor;
use crate::os::interface::{STACK_POINTER, Thread};
use crate::os::system::modules::Modules;
use crate::os::system::threads::{RED_ZONE, keys};

pub(super) fn roots(
    thread: Thread,
    image: &Image,
    modules: &Modules,
    heap: &HeapState,
) -> StoppedThread {
    let read = |address, count| image.words(address, count);
    let blocks = &*heap.stacks.heaps.outermost(&heap.blocks);
    let next_block =
        |address| BlockCursor::new(blocks, &image.other_blocks, address).next_from(address);
    let mut thread_locals = modules.thread_locals(thread.thread_pointer, &read);
    thread_locals.retain(|(_, block)| !read(block.start, 1).is_empty());
    // A key that leads to a block is an ordinary pointer.
    let value = |(key, address)| {
        let value = image.native.rest_of_chunk(address)?;
        (next_block(address).start >= value.end).then_some((key, value))
    };
    let pointer = thread.registers.general[STACK_POINTER];
    StoppedThread {
        os_id: thread.id,
        name: crate::os::thread_name(thread.id),
        stacks: stack(pointer, image, next_block(pointer))
            .into_iter()
            .collect(),
        thread_locals,
        keyed_values: (0..).zip(keys(&thread, &read)).filter_map(value).collect(),
        control_block: thread.control_block,
        instruction_pointer: thread.registers.instruction_pointer,
        registers: thread.registers.general,
        other_registers: thread.registers.vector,
        ..StoppedThread::default()
    }
}

/// The part in use of the stack that a thread is on. `block` is the first that ends above `pointer`.
/// Whatever this misses, such as the stack that a coroutine was entered from, is an extra root.
fn stack(pointer: u64, image: &Image, block: Range<u64>) -> Option<Range<u64>> {
    let region = region_at(&image.regions, pointer)?;
    let whole = match region.kind {
        _ if block.start <= pointer => block,
        RegionKind::Stack => region.range.clone(),
        _ => {
            let end = region.range.end.min(block.start);
            region.range.start..end.min(pointer + MAX_COROUTINE_STACK_BYTES)
        }
    };
    Some(pointer.saturating_sub(RED_ZONE).max(whole.start) & !7..whole.end)
}
