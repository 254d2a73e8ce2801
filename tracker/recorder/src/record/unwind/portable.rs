//! Unwinding through the system's unwinder: slow, but it knows every platform and every rule.

use super::path::Path;
use crate::record::modules::{ModuleFinder, NO_MODULE};
use crate::record::stacks::Step;

/// Fills `path` with the frames from the one at `stack_pointer` outward, and returns its hash.
#[inline(never)]
pub fn trace(path: &mut Path, stack_pointer: usize) -> u64 {
    #[cfg(any(unix, windows))]
    let _errno = crate::os::KeepErrno::new();
    let mut modules = ModuleFinder::NEW;
    path.clear();
    crate::os::for_each_frame(&mut |address, frame| {
        let is_ours = path.is_empty() && (1..stack_pointer).contains(&frame);
        if is_ours || address == 0 {
            return true;
        }
        // SAFETY: the frame is on this thread's stack.
        let module = unsafe { modules.find(address) }.map_or(NO_MODULE, |module| module.index);
        path.push(Step { address, module })
    });
    path.finish()
}
