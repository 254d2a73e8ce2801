//! The heaps, the stacks that belong to them, and their misuse. Guarded by the lock of `STACKS`.

use std::panic::Location;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::record::flags::{FLAGS, HAS_MARKS, HAS_MULTIPLE_HEAPS};
use crate::record::intrinsics::load_acquire;
use crate::record::memory::PageVec;
use crate::record::stacks::{Stacks, extend_hash};

/// The id of the heap of C's `malloc`. 0 is the global allocator's.
pub const NATIVE: u16 = 1;
pub const FIRST_NAMED: u16 = 2;
const MAX_HEAPS: usize = 2048;
/// Misuse at further stacks is counted without one.
const MAX_MISUSES: usize = 1000;

/// How the program's source names a heap.
#[derive(Clone, Copy, Debug)]
pub struct HeapSource {
    pub name: &'static str,
    /// Empty for a heap that is marked by hand, which knows only its file.
    pub module_path: &'static str,
    pub place: &'static Location<'static>,
}

impl HeapSource {
    pub fn crate_name(&self) -> &'static str {
        self.module_path.split(':').next().unwrap_or_default()
    }

    /// The folder of its package, as the compiler was told it.
    pub fn package_folder(&self) -> &'static str {
        let file = self.place.file();
        let (mut end, mut folder, mut of_target) = (file.len(), None, None);
        for part in file.rsplit(['/', '\\']) {
            let start = end - part.len();
            match part {
                "src" => return &file[..start],
                "tests" | "examples" | "benches" => of_target = of_target.or(Some(start)),
                _ => folder = folder.or(Some(start)),
            }
            end = start.saturating_sub(1);
        }
        &file[..of_target.or(folder).unwrap_or(0)]
    }

    fn is_same_heap(&self, other: &Self) -> bool {
        let crates = [self.crate_name(), other.crate_name()];
        self.name == other.name
            && self.package_folder() == other.package_folder()
            && (crates[0] == crates[1] || crates.contains(&""))
    }
}

#[derive(Clone, Copy)]
pub struct HeapRecord {
    pub source: HeapSource,
    /// The stack under which a snapshot lists memory that the heap holds and has not handed out.
    pub cache_stack: u32,
}

/// How each heap has been given blocks back, by id. Written without a lock.
static FREE_METHODS: [AtomicUsize; MAX_HEAPS / 16] =
    [const { AtomicUsize::new(0) }; MAX_HEAPS / 16];

#[derive(Clone, Copy)]
pub(super) enum FreeMethod {
    ByPointer,
    ByRegion,
}

impl FreeMethod {
    #[inline(always)]
    pub fn set_used(self, heap: u16) {
        let (word, bit) = self.of(heap);
        if load_acquire(word) & bit == 0 {
            word.fetch_or(bit, Ordering::Relaxed);
        }
    }

    /// The word and the bit that say whether `heap` has it.
    #[inline(always)]
    fn of(self, heap: u16) -> (&'static AtomicUsize, usize) {
        let bit = heap as usize * 2 + self as usize;
        (&FREE_METHODS[bit / 32], 1 << (bit % 32))
    }
}

impl HeapRecord {
    /// Whether a block of `heap` that nothing points to can never come back: not by a reset, nor by
    /// its index.
    pub fn frees_one_by_one(heap: u16) -> bool {
        let has =
            |method: FreeMethod| method.of(heap).0.load(Ordering::Relaxed) & method.of(heap).1 != 0;
        has(FreeMethod::ByPointer) && !has(FreeMethod::ByRegion)
    }
}

/// What distinguishes a tagged stack from the plain one.
#[derive(Clone, Copy)]
pub struct Tag {
    pub heap: u16,
    /// Empty if unknown.
    pub type_name: &'static str,
}

impl Tag {
    pub(in crate::record) const fn untyped(heap: u16) -> Self {
        let type_name = "";
        Self { heap, type_name }
    }

    #[inline(always)]
    pub(in crate::record) fn hash_with(&self, stack_hash: u64) -> u64 {
        let key = self.type_name.as_ptr() as u64 ^ !(self.heap as u64) << 48;
        extend_hash(stack_hash, key)
    }
}

#[derive(Clone, Copy)]
pub struct TaggedStack {
    pub stack: u32,
    pub tag: Tag,
}

#[derive(Clone, Copy, PartialEq)]
pub enum MisuseKind {
    UnknownBlock,
    DoubleFree,
    Overlap,
}

#[derive(Clone, Copy)]
pub struct MisuseRecord {
    pub heap: u16,
    pub kind: MisuseKind,
    pub stack: u32,
    pub count: u64,
}

pub(in crate::record) struct Registry {
    /// By id, from `FIRST_NAMED` on.
    pub heaps: PageVec<HeapRecord>,
    /// Ascending by stack.
    pub tagged: PageVec<TaggedStack>,
    pub misuses: PageVec<MisuseRecord>,
}

impl Registry {
    pub const fn new() -> Self {
        Self {
            heaps: PageVec::new(),
            tagged: PageVec::new(),
            misuses: PageVec::new(),
        }
    }

    pub(super) fn count_misuse(&mut self, heap: u16, kind: MisuseKind, stack: u32) {
        let position = |misuses: &[MisuseRecord], stack| {
            let mut known = misuses.iter();
            known.position(|old| (old.heap, old.kind, old.stack) == (heap, kind, stack))
        };
        let fits = self.misuses.len() < MAX_MISUSES || position(&self.misuses, stack).is_some();
        let stack = if fits { stack } else { 0 };
        match position(&self.misuses, stack) {
            Some(index) => self.misuses[index].count += 1,
            // If this fails, the misuse is only not shown.
            None => {
                _ = self.misuses.push(MisuseRecord {
                    heap,
                    kind,
                    stack,
                    count: 1,
                })
            }
        }
    }
}

impl Stacks {
    /// The id of the heap that `source` names. `None` if there are too many, or our memory ran out.
    pub(super) fn heap_id(&mut self, source: &HeapSource) -> Option<u16> {
        let heaps = &mut self.named.heaps;
        let is_same = |heap: &HeapRecord| heap.source.is_same_heap(source);
        if let Some(at) = heaps.iter().position(is_same) {
            if heaps[at].source.module_path.is_empty() {
                heaps[at].source.module_path = source.module_path;
            }
            return Some(FIRST_NAMED + at as u16);
        }
        let count = heaps.len();
        let heap = Some(FIRST_NAMED + count as u16).filter(|&id| usize::from(id) < MAX_HEAPS)?;
        let root = self.root()?;
        let cache_stack = self.add_tagged(root, Tag::untyped(heap))?;
        let source = *source;
        self.named.heaps.push(HeapRecord {
            source,
            cache_stack,
        })?;
        let flag = if count == 0 {
            HAS_MARKS
        } else {
            HAS_MULTIPLE_HEAPS
        };
        FLAGS.fetch_or(flag, Ordering::SeqCst);
        Some(heap)
    }
}
