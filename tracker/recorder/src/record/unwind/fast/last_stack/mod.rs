//! The stack that the thread unwound last, kept so that the next walk unwinds only what is new.
//!
//! A walk goes outward until it meets a frame of the last stack with the same stack pointer and
//! return address, and whose checks (see `check`) hold from there to the root.

mod walk;

use std::ops::Range;

use super::check::{CHECK, Check};
use super::recipe::Kind;
use super::rules::{Rule, RuleTable, UNKNOWN};
use crate::record::memory::PageVec;
use crate::record::modules::{ModuleFinder, NO_MODULE};
use crate::record::stacks::{GAP, ROOT_HASH, Stacks, Step, extend_hash, location_key};
use crate::record::unwind::frame_list::{FrameList, INNER_FRAMES, OUTER_FRAMES};

const MIN_FRAMES: usize = 128;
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

impl Frame {
    #[inline(always)]
    fn step(&self) -> Step {
        Step {
            address: self.address,
            // SAFETY: rules are never freed.
            module: unsafe { &*self.rule }.module(),
        }
    }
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
    /// `LastStack` now holds the current stack, which has this hash.
    Done(u64),
    /// `LastStack` now holds the current stack, which is past the depth limit.
    TooDeep,
    ComplexRule,
    /// The stack is not all within the thread's own, or our memory ran out.
    Foreign,
}

pub struct LastStack {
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
    /// The innermost frame that has been in the last stack since the last `intern`, and since the
    /// last `stable_checks`.
    interned: usize,
    fingerprinted: usize,
    /// By depth, the id of the stack up to each frame, as far as `interned`.
    stack_ids: PageVec<u32>,
    arrays: (PageVec<Frame>, PageVec<Check>, PageVec<Found>, PageVec<u32>),
}

/// The registers and checks that identify the last stack, for its fingerprint.
pub struct StackChecks {
    pub sp: usize,
    pub address: usize,
    pub needed_fp: usize,
    /// Address of the outermost check.
    pub first_check: usize,
    /// Never 0.
    pub check_count: usize,
    /// How many of the outer ones are as they were last time.
    pub unchanged_checks: usize,
}

impl LastStack {
    pub fn new() -> Option<Self> {
        Self::with_capacity(MIN_FRAMES)
    }

    fn with_capacity(capacity: usize) -> Option<Self> {
        // SAFETY: all consist of integers and raw pointers, so zeros are valid.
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
            interned: frames.address(),
            fingerprinted: frames.address(),
            // SAFETY: zeros are valid integers.
            stack_ids: unsafe { PageVec::zeroed(capacity) }?,
            arrays: (frames, checks, found, by_sp),
        })
    }

    /// Forgets the previous stack, and reads only within `stack` (under 4 GiB) from now on.
    pub fn start_on(&mut self, stack: Range<usize>) {
        (self.stack, self.innermost) = (stack, self.root);
    }

    /// How much of the thread's own stack is below the caller; 0 on another stack.
    pub fn room_left(&self) -> usize {
        let in_this_frame = 0u8;
        let sp = &raw const in_this_frame as usize;
        if self.stack.contains(&sp) {
            sp - self.stack.start
        } else {
            0
        }
    }

    /// Leaves in the last stack only the frame at which a walk ended, after a gap if it has
    /// callers.
    fn restart(&mut self, rule: &'static Rule, address: usize, sp: usize) -> usize {
        (self.interned, self.fingerprinted) = (self.root, self.root);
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
            // SAFETY: `old` is one of the frames, which are on this thread's stack. Rules are never
            // freed.
            unsafe {
                let frame = &*(old as *const Frame);
                if !(*frame.rule).is_permanent && frame.address != GAP {
                    found_any = true;
                    let module = modules
                        .find(frame.address)
                        .map_or(NO_MODULE, |module| module.index);
                    if module != (*frame.rule).module() {
                        return None;
                    }
                }
            }
            old -= FRAME;
        }
        Some(found_any)
    }

    /// `None` if a library on the stack could be replaced.
    #[inline(always)]
    pub fn stable_checks(&mut self) -> Option<StackChecks> {
        // SAFETY: both are frames of the last stack.
        let (frame, fingerprinted) = unsafe {
            (
                &*(self.innermost as *const Frame),
                &*(self.fingerprinted as *const Frame),
            )
        };
        if self.may_be_stale || frame.checks_end == self.first_check {
            return None;
        }
        self.fingerprinted = self.innermost;
        Some(StackChecks {
            sp: frame.sp,
            address: frame.address,
            needed_fp: frame.needed_fp,
            first_check: self.first_check,
            check_count: (frame.checks_end - self.first_check) / CHECK,
            unchanged_checks: (fingerprinted.checks_end - self.first_check) / CHECK,
        })
    }

    fn depth(&self) -> usize {
        (self.innermost - self.root) / FRAME
    }

    fn step(&self, from_root: usize) -> Step {
        self.arrays.0[from_root + 1].step()
    }

    /// The id of its stack.
    pub fn intern(&mut self, stacks: &mut Stacks) -> Option<u32> {
        const ID: usize = size_of::<u32>();
        let mut id = self.stack_ids.address() + (self.interned - self.root) / FRAME * ID;
        // SAFETY: there is an id for each frame, and those up to `interned` are stacks'.
        unsafe {
            let mut stack = if self.interned == self.root {
                stacks.root()?
            } else {
                *(id as *const u32)
            };
            while self.interned != self.innermost {
                let frame = self.interned + FRAME;
                stack = stacks.callee(stack, (*(frame as *const Frame)).step())?;
                id += ID;
                *(id as *mut u32) = stack;
                self.interned = frame;
            }
            Some(stack)
        }
    }

    /// Copies its frames: past the depth limit, the two ends with a gap between.
    pub fn copy_to(&self, list: &mut FrameList) {
        let mut left = self.depth();
        while left > 0 {
            let step = if left > OUTER_FRAMES && self.depth() - left == INNER_FRAMES {
                left = OUTER_FRAMES;
                Step::GAP
            } else {
                left -= 1;
                self.step(left)
            };
            if !list.push(step) {
                break;
            }
        }
    }
}
