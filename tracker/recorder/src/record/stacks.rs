//! Every distinct stack, as a tree of return addresses.
//!
//! A thread knows a stack by one 64-bit hash that is carried from the root down; among a million
//! stacks, two collide once in 30 million runs. It comes here only for one that is new to it.

use super::heaps::{NATIVE, Registry, Tag, TaggedStack};
use super::live::{OWN, UNLISTED};
use super::lock::Lock;
use super::memory::PageVec;
use super::modules::{NO_MODULE, all_modules};

/// The address that stands for missing frames.
pub const GAP: usize = 0;
/// The hash of the empty stack.
pub(super) const ROOT_HASH: u64 = 0x243f_6a88_85a3_08d3;
pub(super) const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

/// The return address of one frame, and its module.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Step {
    pub address: usize,
    pub module: u32,
}

impl Step {
    pub const GAP: Self = Self {
        address: GAP,
        module: NO_MODULE,
    };
}

/// Tells apart equal addresses in libraries that were loaded in turn.
#[inline(always)]
pub(super) fn location_key(address: usize, module: u32) -> u64 {
    address as u64 ^ (module as u64) << 48
}

#[inline(always)]
#[allow(clippy::manual_rotate)] // `rotate_left` is a call in a dev build.
pub(super) fn extend_hash(callers: u64, location_key: u64) -> u64 {
    let mixed = (callers ^ location_key).wrapping_mul(MIXER);
    mixed << 29 | mixed >> 35
}

/// The innermost frame of a stack. Its index is the stack's id, and 0 is the empty stack.
#[derive(Clone, Copy)]
pub struct Node {
    pub address: usize,
    pub caller: u32,
    pub module: u32,
    /// The first of the stacks that are one frame deeper, or 0. They form a binary tree through
    /// `siblings`, which branches on the bits of a hash, since generated code can make thousands.
    callees: u32,
    siblings: [u32; 2],
    /// The first of its tagged copies, or 0. Each copy links to the next.
    next_tagged: u32,
}

pub(super) struct Stacks {
    pub nodes: PageVec<Node>,
    pub named: Registry,
}

pub(super) static STACKS: Lock<Stacks> = Lock::new(Stacks {
    nodes: PageVec::new(),
    named: Registry::new(),
});

impl Stacks {
    /// The id of the empty stack, which the others are found from.
    pub fn root(&mut self) -> Option<u32> {
        if self.nodes.is_empty() {
            self.add(0, Step::GAP)
        } else {
            Some(0)
        }
    }

    /// The id of the stack that is `caller` and then `step`.
    ///
    /// # Safety
    /// `caller` is a stack's id.
    pub unsafe fn callee(&mut self, caller: u32, step: Step) -> Option<u32> {
        const NODE: usize = size_of::<Node>();
        let start = self.nodes.address();
        let mut branches = location_key(step.address, step.module).wrapping_mul(MIXER);
        // SAFETY: links are ids of nodes. Adding one can move them all, so the link is found again.
        unsafe {
            let mut link = &raw mut (*((start + caller as usize * NODE) as *mut Node)).callees;
            while *link != 0 {
                let node = &mut *((start + *link as usize * NODE) as *mut Node);
                if node.address == step.address && node.module == step.module {
                    return Some(*link);
                }
                link = &raw mut node.siblings[(branches >> 63) as usize];
                branches <<= 1;
            }
            let id = self.add(caller, step)?;
            *((self.nodes.address() + (link as usize - start)) as *mut u32) = id;
            Some(id)
        }
    }

    /// Whether the stack of these steps, innermost first, is in the tree, which has its root.
    pub fn has(&self, steps: &[Step]) -> bool {
        let (nodes, mut stack) = (&*self.nodes, 0);
        steps.iter().rev().all(|step| {
            let mut branches = location_key(step.address, step.module).wrapping_mul(MIXER);
            stack = nodes[stack].callees as usize;
            while stack != 0
                && (nodes[stack].address, nodes[stack].module) != (step.address, step.module)
            {
                stack = nodes[stack].siblings[(branches >> 63) as usize] as usize;
                branches <<= 1;
            }
            stack != 0
        })
    }

    #[inline(always)]
    fn add(&mut self, caller: u32, step: Step) -> Option<u32> {
        let id = self.nodes.count();
        if id >= OWN as usize {
            return None;
        }
        self.nodes.push(Node {
            address: step.address,
            caller,
            module: step.module,
            callees: 0,
            siblings: [0, 0],
            next_tagged: 0,
        })?;
        Some(id as u32)
    }

    /// The id of the stack that has the frames of `stack`, but is of the heap of `tag`.
    pub fn tagged(&mut self, stack: u32, tag: Tag) -> Option<u32> {
        let node = self.nodes[stack as usize];
        let mut copy = node.next_tagged;
        while copy != 0 {
            let tagged = &self.named.tagged;
            let other = tagged[tagged.partition_point(|tagged| tagged.stack < copy)].tag;
            if (other.heap, other.type_name) == (tag.heap, tag.type_name) {
                return Some(copy);
            }
            copy = self.nodes[copy as usize].next_tagged;
        }
        if tag.heap == NATIVE && self.is_loader_stack(stack) {
            return Some(UNLISTED);
        }
        let copy = self.add_tagged(stack, tag)?;
        self.nodes[copy as usize].next_tagged = node.next_tagged;
        self.nodes[stack as usize].next_tagged = copy;
        Some(copy)
    }

    /// Adds a tagged copy of `stack` without linking it, so `tagged` will not find it.
    pub fn add_tagged(&mut self, stack: u32, tag: Tag) -> Option<u32> {
        let node = self.nodes[stack as usize];
        let (address, module) = (node.address, node.module);
        let copy = self.add(node.caller, Step { address, module })?;
        self.named.tagged.push(TaggedStack { stack: copy, tag })?;
        Some(copy)
    }

    /// Whether the dynamic loader allocates here for itself. It keeps such blocks for threads that
    /// have exited, where only their cached stacks point to them.
    fn is_loader_stack(&self, stack: u32) -> bool {
        let node = |id: u32| self.nodes.get(id as usize).filter(|_| id != 0);
        let frames = std::iter::successors(node(stack), |frame| node(frame.caller));
        let mut modules =
            frames.map(|frame| all_modules().find(|module| module.index == frame.module));
        let first_library =
            modules.find(|module| !module.is_some_and(|module| module.is_executable));
        matches!(first_library, Some(Some(module)) if super::native::is_loader(&module.span))
    }
}
