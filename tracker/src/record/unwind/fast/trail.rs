//! The thread's previous stack, kept so that the next walk unwinds only what is new.
//!
//! A walk goes outward until it meets a frame of the trail with the same stack pointer and return
//! address. From there on, unwinding would read the same slots as it did last time, so if they
//! still hold the same values it would find the same frames. Those reads are the **checks**. They
//! do not depend on each other, which makes them many times cheaper than unwinding.

use std::ops::Range;

use super::arch::{ADDRESS_BITS, first_failed_check, read_slot};
use super::cfi::Kind;
use super::rules::{Rule, RuleTable};
use crate::record::memory::PageVec;
use crate::record::modules::{ModuleFinder, NO_MODULE};
use crate::record::stacks::{GAP, ROOT_HASH, Stacks, Step, extend_hash, location_key};
use crate::record::unwind::path::{DEPTH_LIMIT, INNER_FRAMES, OUTER_FRAMES, Path};

const FEWEST_FRAMES: usize = 128;
const FRAME: usize = size_of::<Frame>();
const FOUND: usize = size_of::<Found>();
const CHECK: usize = size_of::<Check>();

#[derive(Clone, Copy)]
#[repr(C)]
struct Frame {
    sp: usize,
    fp: usize,
    /// Where the checks end that lead from this frame to the root.
    checks_end: usize,
    step: Step,
    /// Unwinding from here uses the frame pointer's present value.
    needs_fp: bool,
    /// This frame and all its callers are in modules that cannot be replaced.
    is_permanent: bool,
}

/// A frame that the present walk has unwound.
#[derive(Clone, Copy)]
struct Found {
    address: usize,
    sp: usize,
    fp: usize,
    /// The caller's stack pointer; 0 if the walk ended here.
    end: usize,
    rule: *const Rule,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Check {
    slot: usize,
    value: usize,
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
    /// Addresses in the three arrays. `root` is a frame above all others that never matches.
    root: usize,
    innermost: usize,
    frames_end: usize,
    first_check: usize,
    found: Range<usize>,
    arrays: (PageVec<Frame>, PageVec<Check>, PageVec<Found>),
}

impl Trail {
    pub fn new() -> Option<Self> {
        Self::with_capacity(FEWEST_FRAMES)
    }

    fn with_capacity(capacity: usize) -> Option<Self> {
        // SAFETY: all three are integers, booleans and raw pointers.
        let (mut frames, checks, found) = unsafe {
            (
                PageVec::zeroed(capacity)?,
                PageVec::zeroed(capacity * 2)?,
                PageVec::zeroed(capacity)?,
            )
        };
        frames[0] = Frame {
            sp: usize::MAX,
            fp: 0,
            checks_end: checks.address(),
            step: Step {
                hash: ROOT_HASH,
                ..Step::GAP
            },
            needs_fp: false,
            is_permanent: true,
        };
        Some(Self {
            rules: RuleTable::empty(),
            stack: 0..0,
            root: frames.address(),
            innermost: frames.address(),
            frames_end: frames.address() + capacity * FRAME,
            first_check: checks.address(),
            found: found.address()..found.address() + capacity * FOUND,
            arrays: (frames, checks, found),
        })
    }

    /// Forgets the previous stack, and reads only within `stack` from now on.
    pub fn start_on(&mut self, stack: Range<usize>) {
        (self.stack, self.innermost) = (stack, self.root);
    }

    pub fn room_below(&self, sp: usize) -> usize {
        sp.saturating_sub(self.stack.start)
    }

    /// # Safety
    /// The registers are those of a frame on the calling thread's stack, at a call.
    #[inline(always)]
    pub unsafe fn walk(&mut self, start_address: usize, start_sp: usize, start_fp: usize) -> Walk {
        let (mut address, mut sp, mut fp) = (start_address, start_sp, start_fp);
        if sp < self.stack.start || sp >= self.stack.end {
            return Walk::Foreign;
        }
        let mut modules = ModuleFinder::NEW;
        let mut old = self.innermost;
        let mut found = self.found.start;
        // The checks hold up to here; 0 until they have been run.
        let mut checks_hold = 0;
        // SAFETY: `old` stops at the root, whose stack pointer is above all, and `found` at its
        // array's end. Every slot that is read, now or as a check of a frame at or above `sp`,
        // lies between `sp` and the stack's end.
        unsafe {
            let mut frame = &*(old as *const Frame);
            loop {
                while frame.sp < sp {
                    old -= FRAME;
                    frame = &*(old as *const Frame);
                }
                if frame.sp == sp
                    && frame.step.address == address
                    && (frame.fp == fp || !frame.needs_fp)
                {
                    if checks_hold == 0 {
                        checks_hold = first_failed_check(self.first_check, frame.checks_end);
                    }
                    if frame.checks_end <= checks_hold {
                        if frame.is_permanent || self.has_same_modules(old) {
                            break;
                        }
                        old = self.root;
                        frame = &*(old as *const Frame);
                    }
                }

                if found == self.found.end {
                    return self.grow_and_walk(start_address, start_sp, start_fp);
                }
                let rule = self.rules.rule(address, &mut modules);
                let end = match rule.recipe.kind {
                    Kind::FromStackPointer => sp + rule.recipe.size as usize,
                    Kind::FromFramePointer => fp.wrapping_add(rule.recipe.size as usize),
                    Kind::Complex => return Walk::ComplexRule,
                    Kind::Outermost | Kind::Unknown => {
                        *(found as *mut Found) = Found {
                            address,
                            sp,
                            fp,
                            end: 0,
                            rule,
                        };
                        found += FOUND;
                        old = self.restart(matches!(rule.recipe.kind, Kind::Unknown));
                        break;
                    }
                };
                *(found as *mut Found) = Found {
                    address,
                    sp,
                    fp,
                    end,
                    rule,
                };
                found += FOUND;
                let address_depth = rule.recipe.return_address_depth as usize;
                let fp_depth = rule.recipe.frame_pointer_depth as usize;
                if end > self.stack.end || end < sp + address_depth || end < sp + fp_depth {
                    return Walk::Foreign;
                }
                address = read_slot(end - address_depth) & ADDRESS_BITS;
                if fp_depth != 0 {
                    fp = read_slot(end - fp_depth);
                }
                sp = end;
                if address == 0 {
                    old = self.root;
                    break;
                }
            }
            if old + (found - self.found.start) / FOUND * FRAME >= self.frames_end {
                return self.grow_and_walk(start_address, start_sp, start_fp);
            }
            self.extend(old, found)
        }
    }

    /// Makes the trail the frames up to `old`, then the found ones up to `found`.
    ///
    /// # Safety
    /// Those are frames of the present walk, and there is room for them.
    #[inline(always)]
    unsafe fn extend(&mut self, mut old: usize, mut found: usize) -> Walk {
        // SAFETY: the caller's promise; a frame has at most two checks, whose slots the walk read.
        unsafe {
            let caller = &*(old as *const Frame);
            let (mut hash, mut checks_end) = (caller.step.hash, caller.checks_end);
            let (mut needs_fp, mut is_permanent) = (caller.needs_fp, caller.is_permanent);
            while found != self.found.start {
                found -= FOUND;
                old += FRAME;
                let new = &*(found as *const Found);
                let rule = &*new.rule;
                if new.end != 0 {
                    let slot = new.end - rule.recipe.return_address_depth as usize;
                    *(checks_end as *mut Check) = Check {
                        slot,
                        value: read_slot(slot),
                    };
                    checks_end += CHECK;
                    if needs_fp && rule.recipe.frame_pointer_depth != 0 {
                        let slot = new.end - rule.recipe.frame_pointer_depth as usize;
                        *(checks_end as *mut Check) = Check {
                            slot,
                            value: read_slot(slot),
                        };
                        checks_end += CHECK;
                        needs_fp = false;
                    }
                    needs_fp |= matches!(rule.recipe.kind, Kind::FromFramePointer);
                }
                is_permanent &= rule.is_permanent;
                hash = extend_hash(hash, location_key(new.address, rule.module));
                let frame = &mut *(old as *mut Frame);
                frame.sp = new.sp;
                frame.fp = new.fp;
                frame.checks_end = checks_end;
                frame.step.address = new.address;
                frame.step.hash = hash;
                frame.step.module = rule.module;
                frame.needs_fp = needs_fp;
                frame.is_permanent = is_permanent;
            }
            self.innermost = old;
            if old > self.root + const { DEPTH_LIMIT * FRAME } {
                Walk::TooDeep
            } else {
                Walk::Done(hash)
            }
        }
    }

    /// Empties the trail, or leaves only a gap in it; returns its innermost frame.
    #[cold]
    fn restart(&mut self, with_gap: bool) -> usize {
        self.innermost = self.root;
        if with_gap {
            self.innermost += FRAME;
            // SAFETY: there is room for more than two frames.
            unsafe {
                let mut gap = *(self.root as *const Frame);
                gap.step.hash = extend_hash(ROOT_HASH, location_key(GAP, NO_MODULE));
                *(self.innermost as *mut Frame) = gap;
            }
        }
        self.innermost
    }

    /// Another library can have been loaded in the place of one, with equal frames.
    ///
    /// # Safety
    /// The frames from `old` outward are on the calling thread's stack.
    #[cold]
    unsafe fn has_same_modules(&self, mut old: usize) -> bool {
        let mut modules = ModuleFinder::NEW;
        loop {
            // SAFETY: the loop ends at the root, which is permanent; the caller's promise.
            unsafe {
                let frame = &*(old as *const Frame);
                if frame.is_permanent {
                    return true;
                }
                let module = modules
                    .find(frame.step.address)
                    .map_or(NO_MODULE, |it| it.index);
                if module != frame.step.module {
                    return false;
                }
            }
            old -= FRAME;
        }
    }

    /// # Safety
    /// As for `walk`.
    #[cold]
    #[inline(never)]
    unsafe fn grow_and_walk(&mut self, address: usize, sp: usize, fp: usize) -> Walk {
        // Growing eightfold keeps this recursion, and so our use of the stack, shallow.
        let Some(larger) = Self::with_capacity(self.arrays.0.len() * 8) else {
            return Walk::Foreign;
        };
        *self = Self {
            rules: self.rules,
            stack: self.stack.clone(),
            ..larger
        };
        // SAFETY: the caller's promise.
        unsafe { self.walk(address, sp, fp) }
    }

    fn depth(&self) -> usize {
        (self.innermost - self.root) / FRAME
    }

    fn step(&self, from_root: usize) -> Step {
        self.arrays.0[from_root + 1].step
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
