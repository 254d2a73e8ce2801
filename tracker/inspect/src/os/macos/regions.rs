//! The address space of this process.

use std::mem;

use heaplens_analysis::model::address_map::RegionKind;
use mach2::kern_return::{KERN_SUCCESS, kern_return_t};
use mach2::port::mach_port_t;
use mach2::vm::mach_vm_region_recurse;
use mach2::vm_prot::{VM_PROT_EXECUTE, VM_PROT_READ, VM_PROT_WRITE};
use mach2::vm_region::{SM_SHARED, SM_TRUESHARED, vm_region_submap_info_64};
use mach2::vm_statistics::*;

use super::own_task;
use crate::os::interface::Region;

unsafe extern "C" {
    /// Since macOS 10.15, which is older than any for arm64.
    fn mach_vm_page_range_query(
        task: mach_port_t,
        address: u64,
        size: u64,
        dispositions: u64,
        count: *mut u64,
    ) -> kern_return_t;
}

pub(crate) fn page_bytes() -> u64 {
    // SAFETY: takes a plain integer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

/// Ascending. The system's cache of libraries is a few large ones. Does not allocate.
pub(crate) fn for_each(visit: &mut dyn FnMut(Region)) {
    let mut start = 0;
    loop {
        let (mut size, mut depth) = (0, 0);
        let mut count = (size_of::<vm_region_submap_info_64>() / 4) as u32;
        // SAFETY: the structure is plain integers, and the kernel writes at most `count` of them.
        let info = unsafe {
            let mut info: vm_region_submap_info_64 = mem::zeroed();
            let (start, size, depth) = (&raw mut start, &raw mut size, &raw mut depth);
            let (to, count) = ((&raw mut info).cast(), &raw mut count);
            if mach_vm_region_recurse(own_task(), start, size, depth, to, count) != KERN_SUCCESS {
                return;
            }
            info
        };
        let Some(end) = start.checked_add(size).filter(|&end| end > start) else {
            return;
        };
        let letter = |flag, letter| {
            if info.protection & flag != 0 {
                letter
            } else {
                b'-'
            }
        };
        visit(Region {
            range: start..end,
            kind: kind_of(&info),
            permissions: [
                letter(VM_PROT_READ, b'r'),
                letter(VM_PROT_WRITE, b'w'),
                letter(VM_PROT_EXECUTE, b'x'),
                if is_shared(&info) { b's' } else { b'p' },
            ],
        });
        start = end;
    }
}

/// Reading a device's memory can change the device.
fn is_of_device(info: &vm_region_submap_info_64) -> bool {
    matches!(
        info.user_tag,
        VM_MEMORY_IOKIT | VM_MEMORY_IOSURFACE | VM_MEMORY_IOACCELERATOR
    )
}

fn is_shared(info: &vm_region_submap_info_64) -> bool {
    let is_file = info.external_pager != 0 && matches!(info.share_mode, SM_SHARED | SM_TRUESHARED);
    is_file || is_of_device(info) || info.is_submap != 0
}

fn kind_of(info: &vm_region_submap_info_64) -> RegionKind {
    match info.user_tag {
        _ if info.is_submap != 0 => RegionKind::Code,
        _ if info.external_pager != 0 => RegionKind::File,
        _ if is_of_device(info) => RegionKind::File,
        VM_MEMORY_STACK => RegionKind::Stack,
        VM_MEMORY_MALLOC..=VM_MEMORY_MALLOC_PROB_GUARD => RegionKind::Heap,
        _ => RegionKind::Anonymous,
    }
}

/// Sets the flag of each page from `start` on to 0 if it has never been touched, or returns false.
/// `malloc` reserves gigabytes of such pages. Does not allocate.
pub(crate) fn find_touched(start: u64, flags: &mut [u32]) -> bool {
    const HAS_CONTENTS: u32 = (VM_PAGE_QUERY_PAGE_PRESENT | VM_PAGE_QUERY_PAGE_PAGED_OUT) as u32;
    let (mut count, to) = (flags.len() as u64, flags.as_mut_ptr() as u64);
    let size = count * page_bytes();
    // SAFETY: the kernel writes at most `count` integers, and reads nothing at the address.
    let result = unsafe { mach_vm_page_range_query(own_task(), start, size, to, &raw mut count) };
    flags.iter_mut().for_each(|flag| *flag &= HAS_CONTENTS);
    result == KERN_SUCCESS && count == flags.len() as u64
}

/// The path of the file that is mapped there.
pub(crate) fn file_at(address: u64) -> Option<String> {
    let mut path = vec![0u8; libc::PATH_MAX as usize];
    let (process, to, room) = (
        std::process::id() as _,
        path.as_mut_ptr().cast(),
        path.len() as _,
    );
    // SAFETY: it writes at most that many bytes.
    let len = unsafe { libc::proc_regionfilename(process, address, to, room) };
    let path = path.get(..usize::try_from(len).ok()?)?;
    Some(String::from_utf8_lossy(path).into_owned()).filter(|path| !path.is_empty())
}
