//! Named heaps: those of custom allocators, and that of C's `malloc`.
//!
//! A block is of the heap that its stack is tagged with. Memory that a heap holds and has not
//! handed out is a block of that heap's *cache stack*.

use std::borrow::Cow;
use std::sync::Arc;

use super::heap::Block;
use super::stacks::StackId;

/// The id and the name of the heap of the global allocator, which has no `NamedHeap`.
pub const GLOBAL: u16 = 0;
pub(crate) const GLOBAL_NAME: &str = "global";
pub const NATIVE: u16 = 1;
pub const NATIVE_NAME: &str = "native";

/// The default is a program that has only the global allocator.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Heaps {
    /// Ascending by id. It has `NATIVE` exactly if `malloc` is tracked.
    pub list: Vec<NamedHeap>,
    /// Ascending by stack.
    pub tags: Vec<Tag>,
    pub misuses: Vec<Misuse>,
    /// Blocks that one heap handed out and another has taken for its own memory, by address. Only
    /// a view of the first heap alone lists them.
    pub lent: Vec<Block>,
    /// The ascending addresses of handed-out blocks that lie in no other block. Not saved.
    pub loose: Vec<u64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NamedHeap {
    pub id: u16,
    pub name: Arc<str>,
    /// `name`, with its crate in front if another heap has the same.
    pub title: Arc<str>,
    /// The file and line that name it.
    pub place: Option<(Arc<str>, u32)>,
    pub cache_stack: Option<StackId>,
    /// The figures are the whole process's.
    pub used_bytes: u64,
    pub used_blocks: u64,
    pub cached_bytes: u64,
    /// Otherwise it is an arena, which holds on to the blocks that nothing points to. Not saved.
    pub frees_one_by_one: bool,
}

impl NamedHeap {
    pub fn reserved_bytes(&self) -> u64 {
        self.used_bytes + self.cached_bytes
    }
}

/// Says which heap the blocks of a stack are in.
#[derive(Clone, Debug, PartialEq)]
pub struct Tag {
    pub stack: StackId,
    pub heap: u16,
    /// The full name of what the stack hands out, where its mark tells. Not saved.
    pub type_name: Option<&'static str>,
}

/// How a custom allocator's marks can contradict each other.
///
/// ```
/// # use with_tracker as _;
/// static SLAB: heaplens::Heap = heaplens::Heap::named("slab");
///
/// let memory = vec![0u8; 4096];
/// SLAB.allocated(memory.as_ptr(), 64);
/// SLAB.freed(memory.as_ptr());
/// SLAB.freed(memory.as_ptr());
/// let heap = heaplens::snapshot();
/// let kinds = heap.heaps().flat_map(|heap| heap.misuses()).map(|misuse| misuse.kind());
/// assert!(kinds.eq([heaplens::MisuseKind::DoubleFree]));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MisuseKind {
    /// A block was freed that the heap had not handed out.
    UnknownBlock,
    /// A block was freed that had been freed already.
    DoubleFree,
    /// A block was handed out that overlaps another, or reaches out of the memory that it lies in.
    Overlap,
}

impl MisuseKind {
    /// Files number them in this order.
    pub(crate) const ALL: [Self; 3] = [Self::UnknownBlock, Self::DoubleFree, Self::Overlap];

    /// Its name in JSON.
    pub(crate) fn key(self) -> &'static str {
        ["unknown-block", "double-free", "overlap"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Misuse {
    pub heap: u16,
    pub kind: MisuseKind,
    pub stack: StackId,
    pub count: u64,
}

/// Which heaps a name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeapChoice {
    One(u16),
    /// All that have this one's name.
    SameName(u16),
    /// No heap has the name, or none that the other choice has too.
    Nothing,
}

impl Heaps {
    pub fn get(&self, id: u16) -> Option<&NamedHeap> {
        let index = self.list.binary_search_by_key(&id, |heap| heap.id).ok()?;
        Some(&self.list[index])
    }

    pub fn tag(&self, stack: StackId) -> Option<&Tag> {
        let index = self.tags.binary_search_by_key(&stack, |tag| tag.stack);
        Some(&self.tags[index.ok()?])
    }

    pub fn id_of(&self, stack: StackId) -> u16 {
        self.tag(stack).map_or(GLOBAL, |tag| tag.heap)
    }

    pub fn title_of(&self, stack: StackId) -> Option<&str> {
        Some(&self.get(self.id_of(stack))?.title)
    }

    /// The heap whose cache `stack` stands for.
    pub fn cached_by(&self, stack: StackId) -> Option<&NamedHeap> {
        self.get(self.id_of(stack))
            .filter(|heap| heap.cache_stack == Some(stack))
    }

    pub fn misuses_of(&self, id: u16) -> impl Iterator<Item = &Misuse> + Clone {
        self.misuses.iter().filter(move |misuse| misuse.heap == id)
    }

    fn caches(&self) -> impl Iterator<Item = StackId> {
        self.list.iter().filter_map(|heap| heap.cache_stack)
    }

    pub fn has_caches(&self) -> bool {
        self.caches().next().is_some()
    }

    pub fn tracks_native(&self) -> bool {
        self.get(NATIVE).is_some()
    }

    pub fn choose(&self, name: &str) -> HeapChoice {
        let by_title = self.list.iter().find(|heap| *heap.title == *name);
        let by_name = self.list.iter().find(|heap| *heap.name == *name);
        match (by_title, by_name) {
            (Some(heap), _) => HeapChoice::One(heap.id),
            _ if name == GLOBAL_NAME => HeapChoice::One(GLOBAL),
            (_, Some(heap)) => HeapChoice::SameName(heap.id),
            _ => HeapChoice::Nothing,
        }
    }

    pub fn is_chosen(&self, id: u16, choice: HeapChoice) -> bool {
        let name = |id| self.get(id).map(|heap| &heap.name);
        match choice {
            HeapChoice::One(chosen) => id == chosen,
            HeapChoice::SameName(chosen) => name(id) == name(chosen),
            HeapChoice::Nothing => false,
        }
    }

    /// Whether the blocks of `stack` are in a chosen heap. With no choice, all are.
    pub fn covers(&self, choice: Option<HeapChoice>, stack: StackId) -> bool {
        choice.is_none_or(|choice| self.is_chosen(self.id_of(stack), choice))
    }

    pub fn name_of_choice(&self, choice: HeapChoice) -> Option<&str> {
        match choice {
            HeapChoice::One(GLOBAL) => Some(GLOBAL_NAME),
            HeapChoice::One(id) => Some(&self.get(id)?.title),
            HeapChoice::SameName(id) => Some(&self.get(id)?.name),
            HeapChoice::Nothing => None,
        }
    }

    /// The message for a test or a check that is limited to the heap `name`, if there is no such heap.
    pub fn unknown_heap_message(&self, name: &str) -> Option<String> {
        let titles = self.list.iter().map(|heap| &*heap.title);
        let titles: Vec<_> = [GLOBAL_NAME].into_iter().chain(titles).collect();
        let hint = match name {
            NATIVE_NAME => "; C allocations need `heaplens::track_native!()`",
            _ => "",
        };
        (self.choose(name) == HeapChoice::Nothing).then(|| {
            format!("no heap named {name:?} has been used; the heaps are {titles:?}{hint}")
        })
    }

    /// For each of `count` stacks, whether it is a heap's cache stack.
    pub fn cache_stacks(&self, count: usize) -> Vec<bool> {
        let mut is_cache = vec![false; count];
        for stack in self.caches() {
            is_cache[stack.index()] = true;
        }
        is_cache
    }

    /// For each block, the one that it lies in. Empty if none does.
    ///
    /// While a process is traced, a cached block has its whole size and precedes the blocks that
    /// were handed out of it. Afterwards it has only the rest.
    pub fn parents(&self, blocks: &[Block]) -> Vec<Option<u32>> {
        let (mut parents, mut open) = (Vec::new(), Vec::<usize>::new());
        let caches: Vec<_> = self.caches().collect();
        for (at, block) in blocks.iter().enumerate().take_while(|_| !caches.is_empty()) {
            let ends_before =
                |outer: &mut usize| blocks[*outer].end() < block.end().max(block.address + 1);
            while open.pop_if(ends_before).is_some() {}
            if let Some(&parent) = open.last() {
                parents.resize(blocks.len(), None);
                parents[at] = Some(parent as u32);
            }
            if caches.binary_search(&block.stack).is_ok() {
                open.push(at);
            }
        }
        parents
    }

    /// Those of `blocks` that lie in no other.
    pub fn outermost<'a>(&self, blocks: &'a [Block]) -> Cow<'a, [Block]> {
        let parents = self.parents(blocks);
        if parents.is_empty() {
            return blocks.into();
        }
        let outermost = blocks
            .iter()
            .zip(parents)
            .filter(|(_, parent)| parent.is_none());
        outermost.map(|(block, _)| *block).collect()
    }

    /// Takes from each cached block what was handed out of it.
    pub fn shrink_caches(&self, blocks: &mut [Block]) {
        // A block's own children come later, so it still has its whole size.
        for (at, parent) in self.parents(blocks).into_iter().enumerate() {
            if let Some(parent) = parent {
                let (size, parent) = (blocks[at].size, &mut blocks[parent as usize]);
                parent.size = parent.size.saturating_sub(size);
            }
        }
    }
}
