//! The thread's previous stack, kept so that the next walk unwinds only what is new.
//!
//! A walk goes outward until it meets a frame of the trail with the same stack pointer and return
//! address, and whose checks (see `check`) hold from there to the root.

mod walk;

use std::ops::Range;

use super::cfi::Kind;
use super::check::{CHECK, Check};
use super::rules::{Rule, RuleTable, UNKNOWN};
use crate::record::memory::PageVec;
use crate::record::modules::{ModuleFinder, NO_MODULE};
use crate::record::stacks::{GAP, ROOT_HASH, Stacks, Step, extend_hash, location_key};
use crate::record::unwind::path::{INNER_FRAMES, OUTER_FRAMES, Path};

const FEWEST_FRAMES: usize = 128;
/// Stack pointers are multiples of 16, so frames within 32 KiB of each other have a slot each.
const BY_SP_SLOTS: usize = 2048;
const BY_SP_MASK: usize = (BY_SP_SLOTS - 1) * size_of::<u32>();
const FRAME: usize = size_of::<Frame>();
const FOUND: usize = size_of::<Found>();
const _: () = assert!(
    FOUND == FRAME,
    "a walk finds the room that it needs without dividing"
);

#[derive(Clone, Copy)]
#[repr(C)]
struct Frame {
    sp: usize,
    address: usize,
    /// The frame pointer, if unwinding from here depends on it; else 0.
    needed_fp: usize,
    /// Where the checks end that lead from this frame to the root.
    checks_end: usize,
    hash: u64,
    rule: *const Rule,
}

/// A frame that the present walk has unwound.
#[derive(Clone, Copy)]
#[repr(C)]
struct Found {
    sp: usize,
    address: usize,
    fp: usize,
    rule: *const Rule,
    /// Where its caller's address is saved.
    slot: usize,
    saved_address: usize,
}

pub enum Walk {
    /// The trail is now the stack, which has this hash.
    Done(u64),
    /// The trail is now the stack, which is past the depth limit.
    TooDeep,
    ComplexRule,
    /// The stack is not all within the thread's own, or our memory ran out.
    Foreign,
}

pub struct Trail {
    pub rules: RuleTable,
    stack: Range<usize>,
    /// False if no frame is of a module that can be replaced.
    may_be_stale: bool,
    /// Addresses in the arrays. `root` is a frame above all others that never matches.
    root: usize,
    innermost: usize,
    frames_end: usize,
    first_check: usize,
    found: Range<usize>,
    /// By stack pointer, the offset from `root` of the frame that may have it.
    by_sp: usize,
    arrays: (PageVec<Frame>, PageVec<Check>, PageVec<Found>, PageVec<u32>),
}

impl Trail {
    pub fn new() -> Option<Self> {
        Self::with_capacity(FEWEST_FRAMES)
    }

    fn with_capacity(capacity: usize) -> Option<Self> {
        // SAFETY: all are integers, booleans and raw pointers.
        let (mut frames, checks, found, by_sp) = unsafe {
            (
                PageVec::zeroed(capacity)?,
                PageVec::zeroed(capacity * 2)?,
                PageVec::zeroed(capacity)?,
                PageVec::zeroed(BY_SP_SLOTS)?,
            )
        };
        frames[0] = Frame {
            sp: usize::MAX,
            address: GAP,
            needed_fp: 0,
            checks_end: checks.address(),
            hash: ROOT_HASH,
            rule: &UNKNOWN,
        };
        Some(Self {
            rules: RuleTable::empty(),
            stack: 0..0,
            may_be_stale: false,
            root: frames.address(),
            innermost: frames.address(),
            frames_end: frames.address() + capacity * FRAME,
            first_check: checks.address(),
            found: found.address()..found.address() + capacity * FOUND,
            by_sp: by_sp.address(),
            arrays: (frames, checks, found, by_sp),
        })
    }

    /// Forgets the previous stack, and reads only within `stack` (under 4 GiB) from now on.
    pub fn start_on(&mut self, stack: Range<usize>) {
        (self.stack, self.innermost) = (stack, self.root);
    }

    #[inline(always)]
    pub fn stack_base(&self) -> usize {
        self.stack.start
    }

    pub fn room_below(&self, sp: usize) -> usize {
        match self.stack.contains(&sp) {
            true => sp - self.stack.start,
            false => 0,
        }
    }

    /// Leaves in the trail only the frame at which a walk ended, after a gap if it has callers.
    fn restart(&mut self, rule: &'static Rule, address: usize, sp: usize) -> usize {
        let frames = &mut *self.arrays.0;
        let mut last = frames[0];
        let mut depth = 1;
        if rule.recipe.kind == Kind::Unknown {
            last.hash = extend_hash(last.hash, location_key(GAP, NO_MODULE));
            frames[depth] = last;
            depth += 1;
        }
        let hash = extend_hash(last.hash, location_key(address, rule.module()));
        frames[depth] = Frame {
            sp,
            address,
            hash,
            rule,
            ..last
        };
        self.arrays.3[sp / 16 % BY_SP_SLOTS] = (depth * FRAME) as u32;
        self.innermost = self.root + depth * FRAME;
        self.innermost
    }

    /// Whether any frame from `old` outward is of a module that can be replaced; `None` if one
    /// has been, by a library with equal frames.
    ///
    /// # Safety
    /// Those frames are on the calling thread's stack.
    unsafe fn replaceable_frames(
        &self,
        mut old: usize,
        modules: &mut ModuleFinder,
    ) -> Option<bool> {
        let mut found_any = false;
        while self.may_be_stale && old != self.root {
            // SAFETY: a frame of the trail, whose rule is never freed; the caller's promise.
            unsafe {
                let frame = &*(old as *const Frame);
                if !(*frame.rule).is_permanent && frame.address != GAP {
                    found_any = true;
                    let module = modules.find(frame.address).map_or(NO_MODULE, |it| it.index);
                    if module != (*frame.rule).module() {
                        return None;
                    }
                }
            }
            old -= FRAME;
        }
        Some(found_any)
    }

    /// The stack pointer, return address, needed frame pointer and checks that show a stack to be
    /// this one; `None` if a library on it could be replaced.
    pub fn lasting_proof(&self) -> Option<(usize, usize, usize, &[Check])> {
        let frame = &self.arrays.0[self.depth()];
        let checks = &self.arrays.1[..(frame.checks_end - self.first_check) / CHECK];
        (!self.may_be_stale && !checks.is_empty()).then_some((
            frame.sp,
            frame.address,
            frame.needed_fp,
            checks,
        ))
    }

    fn depth(&self) -> usize {
        (self.innermost - self.root) / FRAME
    }

    fn step(&self, from_root: usize) -> Step {
        let Frame {
            address,
            hash,
            rule,
            ..
        } = self.arrays.0[from_root + 1];
        // SAFETY: rules are never freed.
        let module = unsafe { &*rule }.module();
        Step {
            address,
            hash,
            module,
        }
    }

    pub fn intern(&self, stacks: &mut Stacks) -> Option<u32> {
        stacks.intern(self.depth(), |from_root| self.step(from_root))
    }

    /// Copies the two ends of a trail that is past the depth limit.
    pub fn copy_ends(&self, path: &mut Path) {
        let inner = (self.depth() - INNER_FRAMES..self.depth())
            .rev()
            .map(|it| self.step(it));
        let outer = (0..OUTER_FRAMES).rev().map(|it| self.step(it));
        for step in inner.chain([Step::GAP]).chain(outer) {
            if !path.push(step) {
                break;
            }
        }
    }
}
