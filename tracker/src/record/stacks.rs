//! Every distinct stack, as a tree of return addresses. A stack is found by one 64-bit hash that
//! is carried from the root down; among a million stacks, two collide once in 30 million runs.

use super::heaps::{NATIVE, Registry, Tag, TaggedStack};
use super::live::UNLISTED;
use super::lock::Lock;
use super::memory::PageVec;
use super::modules::{NO_MODULE, all_modules};

/// The address that stands for missing frames.
pub(crate) const GAP: usize = 0;
/// The hash of the empty stack.
pub(super) const ROOT_HASH: u64 = 0x243f_6a88_85a3_08d3;

/// One frame of a path from the root.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Step {
    pub address: usize,
    /// Of the path up to and including this step.
    pub hash: u64,
    pub module: u32,
}

impl Step {
    pub const GAP: Self = Self {
        address: GAP,
        hash: 0,
        module: NO_MODULE,
    };
}

/// Tells apart equal addresses in libraries that were loaded in turn.
#[inline(always)]
pub(super) fn location_key(address: usize, module: u32) -> u64 {
    address as u64 ^ (module as u64) << 48
}

#[inline(always)]
pub(super) fn extend_hash(callers: u64, location_key: u64) -> u64 {
    (callers ^ location_key)
        .wrapping_mul(0x9e37_79b9_7f4a_7c15)
        .rotate_left(29)
}

/// The innermost frame of a stack. Its index is the stack's id, and 0 is the empty stack.
#[derive(Clone, Copy)]
pub(crate) struct Node {
    pub address: usize,
    pub caller: u32,
    pub module: u32,
    /// Ever allocated here, besides what threads still count in their own tables.
    pub bytes: u64,
    pub blocks: u64,
}

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Slot {
    hash: u64,
    /// 0 in an unused slot.
    stack: u32,
}

pub(super) struct Stacks {
    pub nodes: PageVec<Node>,
    /// Open addressing, at most three quarters full.
    index: PageVec<Slot>,
    pub named: Registry,
}

pub(super) static STACKS: Lock<Stacks> = Lock::new(Stacks {
    nodes: PageVec::new(),
    index: PageVec::new(),
    named: Registry::new(),
});

impl Stacks {
    /// The id of the path whose steps, root first, are `step(0)` to `step(depth - 1)`.
    pub fn intern(&mut self, depth: usize, step: impl Fn(usize) -> Step) -> Option<u32> {
        while (self.nodes.len() + depth + 1) * 4 > self.index.len() * 3 {
            self.grow()?;
        }
        let (mut known, mut stack) = (depth, 0);
        while known > 0 {
            stack = slot_of(&mut self.index, step(known - 1).hash).stack;
            if stack != 0 {
                break;
            }
            known -= 1;
        }
        while known < depth {
            let Step {
                address,
                hash,
                module,
            } = step(known);
            let id = u32::try_from(self.nodes.len())
                .ok()
                .filter(|&id| id < u32::MAX)?;
            self.nodes.push(Node {
                address,
                caller: stack,
                module,
                bytes: 0,
                blocks: 0,
            })?;
            *slot_of(&mut self.index, hash) = Slot { hash, stack: id };
            (stack, known) = (id, known + 1);
        }
        Some(stack)
    }

    /// The id of the stack that has the frames of `stack`, but is of the heap of `tag`.
    pub fn twin(&mut self, stack: u32, hash: u64, tag: Tag) -> Option<u32> {
        if let Some(twin) = self.find(hash) {
            return Some(twin);
        }
        if tag.heap == NATIVE && self.is_loaders(stack) {
            return Some(UNLISTED);
        }
        while (self.nodes.len() + 2) * 4 > self.index.len() * 3 {
            self.grow()?;
        }
        let twin = u32::try_from(self.nodes.len()).ok()?;
        let (bytes, blocks) = (0, 0);
        self.nodes.push(Node {
            bytes,
            blocks,
            ..self.nodes[stack as usize]
        })?;
        self.named.tagged.push(TaggedStack { stack: twin, tag })?;
        *slot_of(&mut self.index, hash) = Slot { hash, stack: twin };
        Some(twin)
    }

    /// Whether the dynamic loader allocates here for itself. It keeps such blocks for threads that
    /// have exited, where only their cached stacks point to them.
    fn is_loaders(&self, stack: u32) -> bool {
        let node = |id: u32| self.nodes.get(id as usize).filter(|_| id != 0);
        let frames = std::iter::successors(node(stack), |it| node(it.caller));
        let mut modules = frames.map(|frame| all_modules().find(|it| it.index == frame.module));
        let first_library = modules.find(|module| !module.is_some_and(|it| it.is_executable));
        first_library
            .flatten()
            .is_some_and(|it| crate::os::is_loader(it.bias))
    }

    /// The id of a stack that is known already.
    pub fn find(&mut self, hash: u64) -> Option<u32> {
        let stack = (!self.index.is_empty()).then(|| slot_of(&mut self.index, hash).stack);
        stack.filter(|&stack| stack != 0)
    }

    #[cold]
    fn grow(&mut self) -> Option<()> {
        if self.nodes.is_empty() {
            let empty = Node {
                address: GAP,
                caller: 0,
                module: NO_MODULE,
                bytes: 0,
                blocks: 0,
            };
            self.nodes.push(empty)?;
        }
        let len = self.index.len();
        let len = if len < 1 << 18 {
            (len * 4).max(1024)
        } else {
            len * 2
        };
        // SAFETY: a slot is integers.
        let mut index = unsafe { PageVec::zeroed(len) }?;
        for slot in self.index.iter() {
            if slot.stack != 0 {
                *slot_of(&mut index, slot.hash) = *slot;
            }
        }
        self.index = index;
        Some(())
    }
}

/// The slot that has `hash`, or the unused one where it belongs.
fn slot_of(index: &mut [Slot], hash: u64) -> &mut Slot {
    let mask = index.len() - 1;
    let mut at = hash as usize & mask;
    while index[at].stack != 0 && index[at].hash != hash {
        at = (at + 1) & mask;
    }
    &mut index[at]
}
