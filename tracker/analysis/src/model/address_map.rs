//! The address space, by region.

use std::sync::Arc;

/// What a region is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RegionKind {
    /// An arena of `malloc`, or a mapping that holds Rust blocks.
    Heap,
    /// A thread's stack or signal stack, or its guard.
    Stack,
    /// Any other anonymous mapping. Large blocks of C code's `malloc` are among these.
    Anonymous,
    /// The executable or a library, with its data.
    Code,
    /// A mapped file, or shared memory.
    File,
    /// heaplens's own.
    Own,
}

impl RegionKind {
    /// Files store an index into this, so it is only ever appended to.
    pub const ALL: [Self; 6] = [
        Self::Heap,
        Self::Stack,
        Self::Anonymous,
        Self::Code,
        Self::File,
        Self::Own,
    ];

    pub fn name(self) -> &'static str {
        ["heap", "stack", "anonymous", "code", "file", "heaplens"][self as usize]
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub start: u64,
    /// Greater than `start`.
    pub end: u64,
    pub kind: RegionKind,
    /// As the kernel writes them: `rw-p`.
    pub permissions: [u8; 4],
    /// The module or file, or the kernel's name for it, such as `[heap]`.
    pub name: Option<Arc<str>>,
    pub resident: Option<u64>,
}

impl Region {
    /// The name of a Rust block that has a mapping to itself.
    pub const LARGE_BLOCK: &str = "[large Rust block]";

    pub fn size(&self) -> u64 {
        self.end - self.start
    }

    pub fn permissions(&self) -> &str {
        str::from_utf8(&self.permissions).unwrap_or("????")
    }
}

/// How much of one block is in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResidentBlock {
    pub address: u64,
    pub resident: u64,
}

impl ResidentBlock {
    /// Each block costs a system call, and a smaller one has few pages to itself.
    pub const MIN_BYTES: u64 = 128 << 10;
}
