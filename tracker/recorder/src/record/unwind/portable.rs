//! Unwinding through the system's unwinder: slow, but it knows every platform and every rule.

use super::frame_list::FrameList;
use crate::record::modules::{ModuleFinder, NO_MODULE};
use crate::record::stacks::Step;

/// Fills `frames` from the frame at `stack_pointer` outward, and returns their hash.
#[inline(never)]
pub fn trace(frames: &mut FrameList, stack_pointer: usize) -> u64 {
    #[cfg(any(unix, windows))]
    let _errno = crate::os::KeepErrno::new();
    let mut modules = ModuleFinder::NEW;
    frames.clear();
    crate::os::for_each_frame(&mut |address, frame| {
        let is_ours = frames.is_empty() && (1..stack_pointer).contains(&frame);
        if is_ours || address == 0 {
            return true;
        }
        // SAFETY: the frame is on this thread's stack.
        let module = unsafe { modules.find(address) }.map_or(NO_MODULE, |module| module.index);
        frames.push(Step { address, module })
    });
    frames.finish()
}
