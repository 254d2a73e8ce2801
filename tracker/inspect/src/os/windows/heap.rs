//! The process's heap, which serves `System` and the C library of MSVC, and the heap of the GNU target's
//! C library. Any other may have no lock, so it is searched like the program's own mappings.

use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::Memory::{
    GetProcessHeap, HeapLock, HeapUnlock, HeapWalk, PROCESS_HEAP_ENTRY,
};
use windows_sys::Win32::System::SystemServices::{
    PROCESS_HEAP_ENTRY_BUSY, PROCESS_HEAP_REGION, PROCESS_HEAP_UNCOMMITTED_RANGE,
};

use crate::os::interface::Chunk;

/// While it lives, other threads can get and free only small chunks, from pages that the heaps have.
pub(crate) struct Heap {
    locked: [Option<HANDLE>; 2],
}

unsafe extern "C" {
    /// The C library's heap, which lasts as long as the process.
    safe fn _get_heap_handle() -> HANDLE;
}

impl Heap {
    pub fn lock() -> Self {
        // SAFETY: the call has no argument, and only reads the process's record.
        let process = unsafe { GetProcessHeap() };
        // The process's comes last, since the system may use it while another heap is locked.
        let heaps = [
            Some(_get_heap_handle()).filter(|&heap| heap != process),
            Some(process),
        ];
        // SAFETY: both heaps last as long as the process, and have a lock.
        let locked = heaps.map(|heap| heap.filter(|&heap| unsafe { HeapLock(heap) } != 0));
        Self { locked }
    }

    pub fn unlock(self) {}

    /// Does not allocate. Call it while no thread is stopped, since it may need further locks.
    pub fn for_each_chunk(&self, visit: &mut dyn FnMut(Chunk)) {
        for &heap in self.locked.iter().flatten() {
            let (mut entry, mut region) = (PROCESS_HEAP_ENTRY::default(), 0..0);
            // SAFETY: the heap is locked, and the entry is empty or as the last call left it.
            while unsafe { HeapWalk(heap, &raw mut entry) } != 0 {
                let (start, flags) = (entry.lpData as u64, u32::from(entry.wFlags));
                let mut range = start..start + u64::from(entry.cbData);
                let is_in_use = flags & PROCESS_HEAP_ENTRY_BUSY != 0;
                if flags & PROCESS_HEAP_REGION != 0 {
                    // SAFETY: the flag says which of the two the union has.
                    range.end = unsafe { entry.Anonymous.Region.lpLastBlock } as u64;
                    region = range.clone();
                } else if flags & PROCESS_HEAP_UNCOMMITTED_RANGE != 0
                    || !is_in_use && region.start <= start && start < region.end
                {
                    continue;
                }
                visit(Chunk { range, is_in_use });
            }
        }
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        for &heap in self.locked.iter().flatten() {
            // SAFETY: this thread has locked it, since a handle is not `Send`.
            unsafe { HeapUnlock(heap) };
        }
    }
}
