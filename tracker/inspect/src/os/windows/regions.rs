//! The address space of this process.

use heaplens_analysis::model::address_map::RegionKind;
use windows_sys::Win32::Foundation::{HANDLE, NTSTATUS, STATUS_BUFFER_OVERFLOW};
use windows_sys::Win32::System::Memory::*;
use windows_sys::Win32::System::ProcessStatus::K32GetMappedFileNameW;
use windows_sys::Win32::System::Threading::GetCurrentProcess;

use crate::os::interface::Region;

windows_link::link!("ntdll.dll" "system" fn NtQueryVirtualMemory(process: HANDLE, address: u64, class: u32, to: *mut u64, len: usize, needed: *mut usize) -> NTSTATUS);

pub(crate) fn page_bytes() -> u64 {
    4096
}

fn query(address: u64) -> Option<MEMORY_BASIC_INFORMATION> {
    let mut info = MEMORY_BASIC_INFORMATION::default();
    // SAFETY: it writes at most the size that it is given, and reads nothing at the address.
    let len = unsafe { VirtualQuery(address as _, &raw mut info, size_of_val(&info)) };
    (len != 0 && info.RegionSize != 0).then_some(info)
}

fn end_of(info: &MEMORY_BASIC_INFORMATION) -> u64 {
    info.BaseAddress as u64 + info.RegionSize as u64
}

fn from(address: u64) -> impl Iterator<Item = MEMORY_BASIC_INFORMATION> {
    std::iter::successors(query(address), |info| query(end_of(info)))
}

/// Ascending. Does not allocate.
pub(crate) fn for_each(visit: &mut dyn FnMut(Region)) {
    let mut kind = RegionKind::Anonymous;
    for info in from(0).filter(|info| info.State != MEM_FREE) {
        if info.BaseAddress == info.AllocationBase {
            kind = kind_of(&info);
        }
        // The last two are for the memory of devices, which reading can change.
        let is_off_limits = info.State != MEM_COMMIT
            || info.Protect & (PAGE_GUARD | PAGE_NOCACHE | PAGE_WRITECOMBINE) != 0;
        let [read, write, execute] = *match info.Protect & 0xff {
            _ if is_off_limits => b"---",
            PAGE_READONLY => b"r--",
            PAGE_READWRITE | PAGE_WRITECOPY => b"rw-",
            PAGE_EXECUTE | PAGE_EXECUTE_READ => b"r-x",
            PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY => b"rwx",
            _ => b"---",
        };
        let is_copied = info.AllocationProtect & (PAGE_WRITECOPY | PAGE_EXECUTE_WRITECOPY) != 0;
        let sharing = if info.Type == MEM_MAPPED && !is_copied {
            b's'
        } else {
            b'p'
        };
        visit(Region {
            range: info.BaseAddress as u64..end_of(&info),
            kind,
            permissions: [read, write, execute, sharing],
        });
    }
}

/// Of a whole allocation, given its first region.
fn kind_of(first: &MEMORY_BASIC_INFORMATION) -> RegionKind {
    let start = first.BaseAddress as u64;
    // A stack is reserved pages, a guard, and then what is in use.
    let has_guard = || {
        let own = from(start).take_while(|info| info.AllocationBase == first.AllocationBase);
        own.take(2).any(|info| info.Protect & PAGE_GUARD != 0)
    };
    match first.Type {
        MEM_IMAGE => RegionKind::Code,
        MEM_MAPPED if first.AllocationProtect != PAGE_READWRITE || has_file(start) => {
            RegionKind::File
        }
        MEM_PRIVATE if first.Protect != PAGE_READWRITE && has_guard() => RegionKind::Stack,
        _ => RegionKind::Anonymous,
    }
}

/// Unlike `GetMappedFileName`, this takes nothing from the heap.
fn has_file(address: u64) -> bool {
    const FILE_NAME: u32 = 2;
    // Too small for any name.
    let (mut name, mut needed) = ([0u64; 3], 0);
    let (to, len) = (name.as_mut_ptr(), size_of_val(&name));
    // SAFETY: it writes at most `len` bytes, and `needed`.
    let status = unsafe {
        NtQueryVirtualMemory(
            GetCurrentProcess(),
            address,
            FILE_NAME,
            to,
            len,
            &raw mut needed,
        )
    };
    status == STATUS_BUFFER_OVERFLOW || status >= 0
}

/// False: a page that was never touched cannot be told from one in the paging file.
pub(crate) fn find_touched(_start: u64, _flags: &mut [u32]) -> bool {
    false
}

/// The path of the file that is mapped there, which starts with its device.
pub(crate) fn file_at(address: u64) -> Option<String> {
    let mut units = [0; 1024];
    let (to, room) = (units.as_mut_ptr(), units.len() as u32);
    // SAFETY: it writes at most that many units.
    let len = unsafe { K32GetMappedFileNameW(GetCurrentProcess(), address as _, to, room) };
    Some(String::from_utf16_lossy(units.get(..len as usize)?)).filter(|path| !path.is_empty())
}
