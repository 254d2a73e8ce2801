//! Reading this process's memory through the kernel, which gives an error where a load would crash.

use mach2::kern_return::KERN_SUCCESS;
use mach2::vm::mach_vm_read_overwrite;

/// Returns whether all of `buffer` was filled.
pub fn read(address: u64, buffer: &mut [u8]) -> bool {
    let (task, len, to) = (super::own_task(), buffer.len() as u64, buffer.as_mut_ptr());
    let mut filled = 0;
    // SAFETY: the kernel writes at most `len` bytes to the buffer, and checks the address itself.
    let result = unsafe { mach_vm_read_overwrite(task, address, len, to as u64, &raw mut filled) };
    result == KERN_SUCCESS && filled == len
}
