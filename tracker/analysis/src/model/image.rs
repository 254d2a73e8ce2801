//! A process frozen at one moment: its memory, and where references to the heap can start.

use std::ops::Range;

use super::heap::HeapState;
use super::stacks::Module;
use super::waste::WasteSearch;

/// The memory of a frozen process.
pub trait Memory {
    /// Fills `buffer` from `address` on and returns how many bytes were readable. Each call is a
    /// system call, so read in large pieces.
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize;

    /// Memory outside `roots` and the heap that may hold the only pointer to a block, such as C
    /// code's, or why it cannot be searched. Slow, so ask only when a block would be lost.
    fn extra_roots(
        &self,
        _heap: &HeapState,
        _roots: &RootAreas,
    ) -> Result<Vec<Range<u64>>, SearchError> {
        Ok(Vec::new())
    }

    /// The words that the kernel will hand back to the program, such as the tokens of an `epoll`.
    /// `None` if there may be some that cannot be read.
    fn words_in_kernel(&self) -> Option<Vec<u64>> {
        Some(Vec::new())
    }

    /// Why a block may be held though nothing that can be read points to it.
    fn doubt(&self) -> Option<SearchError> {
        None
    }

    /// Whether the memory went away, so that reads have come up short.
    fn has_failed(&self) -> bool {
        false
    }
}

/// Why the memory outside the roots and the heap was not searched.
#[derive(Clone, Debug, thiserror::Error)]
pub enum SearchError {
    #[error("heaplens misreads the `malloc` of this C library ({library})")]
    MisreadMalloc { library: String },
    #[error(
        "the program has mapped {mebibytes} MiB outside the heap, too much to search for references"
    )]
    TooLarge { mebibytes: u64 },
    #[error("the program's mapping at {address:#x} is swapped out or cannot be read")]
    Unreadable { address: u64 },
    #[error("descriptor {descriptor} is an io_uring, whose pointers only the kernel knows")]
    IoUring { descriptor: String },
}

/// Everything outside the tracked heap that can refer into it.
#[derive(Clone, Debug, Default)]
pub struct RootAreas {
    /// Every loaded module, whether or not it has allocated.
    pub modules: Vec<LoadedModule>,
    pub threads: Vec<StoppedThread>,
    /// Live blocks that the snapshot does not list, such as those of `untracked`. Ascending.
    pub unlisted_blocks: Vec<Range<u64>>,
    /// Why roots may be missing, one sentence each. Nothing is called lost unless this is empty.
    pub incomplete: Vec<String>,
    /// For each block, whether it may belong to a test whose body has returned. Empty outside a
    /// test.
    pub of_test: Vec<bool>,
    /// Whether to search dead memory for the addresses of lost blocks.
    pub wants_dead_pointers: bool,
    pub wants_element_hashes: bool,
    pub waste: WasteSearch,
    pub known_heap: Option<KnownHeap>,
}

impl RootAreas {
    /// The statics of every module, and the thread-locals of every thread.
    pub fn globals(&self) -> impl Iterator<Item = &Range<u64>> {
        let statics = self.modules.iter().flat_map(|module| &module.data);
        let thread_locals = self.threads.iter().flat_map(|thread| &thread.thread_locals);
        let keyed = self.threads.iter().flat_map(|thread| &thread.keyed_values);
        let keyed = keyed.map(|(_, range)| range);
        (statics.chain(thread_locals.map(|(_, range)| range))).chain(keyed)
    }
}

/// A small heap that heaplens builds to test the tracer on, since its right graph is known.
#[derive(Clone, Debug)]
pub struct KnownHeap {
    /// The static that holds it.
    pub root: Range<u64>,
    pub blocks: Vec<KnownBlock>,
}

#[derive(Clone, Debug)]
pub struct KnownBlock {
    /// Describes the block in an error message.
    pub what: &'static str,
    pub range: Range<u64>,
    /// How the name of its type starts.
    pub type_start: &'static str,
    /// How many elements it has, if it is a collection's.
    pub length: Option<u64>,
    pub is_held: bool,
}

/// The graph of the known heap was wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SelfCheckFailure {
    pub what: &'static str,
    /// The version of rustc, from the program's file.
    pub compiler: Option<String>,
}

#[derive(Clone, Debug)]
pub struct LoadedModule {
    pub module: Module,
    pub code: Vec<Range<u64>>,
    /// Writable segments: the statics.
    pub data: Vec<Range<u64>>,
    /// Its `.eh_frame_hdr`, or on Windows its `.pdata`.
    pub unwind_table: Option<Range<u64>>,
}

impl LoadedModule {
    pub fn has_code_at(&self, address: u64) -> bool {
        self.code.iter().any(|code| code.contains(&address))
    }
}

#[derive(Clone, Debug, Default)]
pub struct StoppedThread {
    pub os_id: u64,
    pub name: Option<String>,
    /// The thread that asked for the capture. Its innermost frames are heaplens's own.
    pub is_caller: bool,
    /// Only the test harness is left on its stack.
    pub is_harness: bool,
    pub instruction_pointer: u64,
    /// General registers, indexed by DWARF register number.
    pub registers: Vec<u64>,
    /// Other words that can hold a pointer: vector registers.
    pub other_registers: Vec<u64>,
    /// The part of the stack in use, red zone included; more than one range if the thread is on
    /// a signal or coroutine stack.
    pub stacks: Vec<Range<u64>>,
    /// The thread's block of thread-locals for a module, by index into `RootAreas::modules`.
    pub thread_locals: Vec<(usize, Range<u64>)>,
    /// Where std has no such blocks, as with Windows's GNU toolchain, it allocates each thread-local
    /// behind a key of the system's. These are the keys and what they lead to.
    pub keyed_values: Vec<(u32, Range<u64>)>,
    /// The C library's own record of the thread, which holds `pthread_setspecific` values.
    pub control_block: Range<u64>,
    /// Such values that lie elsewhere. Only the caller's are known.
    pub values_of_later_keys: Vec<u64>,
    /// The addresses of words in `control_block` that hold nothing any more.
    pub stale_words: Vec<u64>,
}
