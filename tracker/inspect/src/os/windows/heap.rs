//! The process's heap, which serves `System` and the C library of MSVC. Any other is searched like
//! the program's own mappings.

use std::marker::PhantomData;

use windows_sys::Win32::System::Memory::{
    GetProcessHeap, HeapLock, HeapUnlock, HeapWalk, PROCESS_HEAP_ENTRY,
};
use windows_sys::Win32::System::SystemServices::{
    PROCESS_HEAP_ENTRY_BUSY, PROCESS_HEAP_REGION, PROCESS_HEAP_UNCOMMITTED_RANGE,
};

use crate::os::interface::Chunk;

/// While it lives, other threads can get and free only small chunks, from pages that the heap has.
pub(crate) struct Heap {
    is_locked: bool,
    _stays_on_its_thread: PhantomData<*const ()>,
}

impl Heap {
    pub fn lock() -> Self {
        Self {
            // SAFETY: the process's heap lasts as long as the process, and has a lock.
            is_locked: unsafe { HeapLock(GetProcessHeap()) } != 0,
            _stays_on_its_thread: PhantomData,
        }
    }

    pub fn unlock(self) {}

    /// Does not allocate. Call it while no thread is stopped, since it may need further locks.
    pub fn for_each_chunk(&self, visit: &mut dyn FnMut(Chunk)) {
        let (mut entry, mut region) = (PROCESS_HEAP_ENTRY::default(), 0..0);
        // SAFETY: the heap is locked, and the entry is empty or as the last call left it.
        while self.is_locked && unsafe { HeapWalk(GetProcessHeap(), &raw mut entry) } != 0 {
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

impl Drop for Heap {
    fn drop(&mut self) {
        if self.is_locked {
            // SAFETY: this thread has locked it.
            unsafe { HeapUnlock(GetProcessHeap()) };
        }
    }
}
