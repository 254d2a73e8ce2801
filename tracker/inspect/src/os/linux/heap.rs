//! The system's allocator, which is not asked for its chunks: that of macOS is not either. So all of its
//! memory between the blocks is searched.

use crate::os::interface::Chunk;

pub(crate) struct Heap;

impl Heap {
    pub fn lock() -> Self {
        Self
    }

    pub fn unlock(self) {}

    pub fn for_each_chunk(&self, _: &mut dyn FnMut(Chunk)) {}
}
