//! The thread's previous stack, kept so that the next walk unwinds only what is new.
//!
//! A walk goes outward until it meets a frame of the trail with the same stack pointer and return
//! address, and whose checks (see `check`) hold from there to the root.

use std::ops::Range;

use super::arch::{ADDRESS_BITS, first_failed_check, read_slot};
use super::cfi::Kind;
use super::check::{CHECK, Check, terminate};
use super::rules::{Rule, RuleTable, UNKNOWN};
use crate::record::memory::PageVec;
use crate::record::modules::{ModuleFinder, NO_MODULE};
use crate::record::stacks::{GAP, ROOT_HASH, Stacks, Step, extend_hash, location_key};
use crate::record::unwind::path::{DEPTH_LIMIT, INNER_FRAMES, OUTER_FRAMES, Path};

const FEWEST_FRAMES: usize = 128;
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

/// A walk in progress.
struct Cursor {
    /// The registers of the next frame to unwind.
    address: usize,
    sp: usize,
    fp: usize,
    /// The innermost frame of the trail that is not known to be gone.
    old: usize,
    /// Where the next found frame goes.
    found: usize,
    /// The checks hold up to here; 0 until they have been run.
    checks_hold: usize,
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
            arrays: (frames, checks, found),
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
        sp.saturating_sub(self.stack.start)
    }

    /// # Safety
    /// The registers are those of a frame on the calling thread's stack, at a call.
    #[inline(always)]
    pub unsafe fn walk(&mut self, address: usize, sp: usize, fp: usize) -> Walk {
        if sp < self.stack.start || sp >= self.stack.end {
            return Walk::Foreign;
        }
        let (old, found) = (self.innermost, self.found.start);
        let mut cursor = Cursor {
            address,
            sp,
            fp,
            old,
            found,
            checks_hold: 0,
        };
        // SAFETY: the cursor is at the start of a walk of the thread's own stack.
        unsafe {
            if (!self.advance(&mut cursor) || self.may_be_stale)
                && let Err(stop) = self.finish_slowly(&mut cursor)
            {
                return match stop {
                    Some(walk) => walk,
                    None => self.grow_and_walk(address, sp, fp),
                };
            }
            if cursor.old + (cursor.found - found) >= self.frames_end {
                return self.grow_and_walk(address, sp, fp);
            }
            self.extend(cursor.old, cursor.found)
        }
    }

    /// Unwinds until it meets the trail, and then returns true; or until anything unusual. It
    /// calls nothing, so that its loop stays in registers.
    ///
    /// # Safety
    /// `cursor` is of a walk of the thread's own stack.
    #[inline(never)]
    unsafe fn advance(&self, cursor: &mut Cursor) -> bool {
        let Cursor {
            mut address,
            mut sp,
            mut fp,
            mut old,
            mut found,
            ..
        } = *cursor;
        // SAFETY: `old` stops at the root, whose stack pointer is above all, and `found` at its
        // array's end. Every slot that is read, now or as a check of a frame at or above `sp`,
        // lies between `sp` and the stack's end.
        let has_met = unsafe {
            let mut frame = &*(old as *const Frame);
            loop {
                while frame.sp < sp {
                    old -= FRAME;
                    frame = &*(old as *const Frame);
                }
                if frame.address == address
                    && frame.sp == sp
                    && (frame.needed_fp == 0 || frame.needed_fp == fp)
                {
                    if frame.checks_end == self.first_check {
                        break true;
                    }
                    if cursor.checks_hold == 0 {
                        // This overwrites a check of a frame that is gone.
                        terminate(self.first_check, frame.checks_end);
                        cursor.checks_hold = first_failed_check(self.stack.start, self.first_check);
                    }
                    if frame.checks_end <= cursor.checks_hold {
                        break true;
                    }
                }
                let (rule, is_listed) = self.rules.slot_of(address);
                if !is_listed
                    || address == 0
                    || !self.unwind(&*rule, found, &mut address, &mut sp, &mut fp)
                {
                    break false;
                }
                found += FOUND;
            }
        };
        cursor.address = address;
        cursor.sp = sp;
        cursor.fp = fp;
        cursor.old = old;
        cursor.found = found;
        has_met
    }

    /// Notes a frame at `found` and moves the registers to its caller's. False, with nothing
    /// changed, if there is no room or the rule does not lead to a place on the stack.
    ///
    /// # Safety
    /// `found` is in its array or at its end, and `sp` is on the thread's own stack.
    #[inline(always)]
    unsafe fn unwind(
        &self,
        rule: &Rule,
        found: usize,
        address: &mut usize,
        sp: &mut usize,
        fp: &mut usize,
    ) -> bool {
        let mut end = *sp + rule.recipe.size as usize;
        if rule.recipe.kind as u8 != Kind::FromStackPointer as u8 {
            end = fp.wrapping_add(rule.recipe.size as usize);
            if rule.recipe.kind as u8 != Kind::FromFramePointer as u8
                || end < *sp + rule.recipe.reach()
            {
                return false;
            }
        }
        if end > self.stack.end || found == self.found.end {
            return false;
        }
        // SAFETY: there is room, and both slots lie between `sp` and `end`.
        unsafe {
            let new = &mut *(found as *mut Found);
            new.sp = *sp;
            new.address = *address;
            new.fp = *fp;
            new.rule = rule;
            new.slot = end - rule.recipe.return_address_depth as usize;
            new.saved_address = read_slot(new.slot);
            *address = new.saved_address & ADDRESS_BITS;
            if rule.recipe.frame_pointer_depth != 0 {
                *fp = read_slot(end - rule.recipe.frame_pointer_depth as usize);
            }
        }
        *sp = end;
        true
    }

    /// Ends a walk that needs new rules, passes through libraries or reaches the root. `Err(None)`
    /// asks for more room.
    ///
    /// # Safety
    /// As for `advance`.
    #[cold]
    #[inline(never)]
    unsafe fn finish_slowly(&mut self, cursor: &mut Cursor) -> Result<(), Option<Walk>> {
        let mut modules = ModuleFinder::NEW;
        let mut has_replaceable = false;
        // SAFETY: the caller's promise; each address comes from the thread's stack.
        unsafe {
            loop {
                if self.advance(cursor) {
                    match self.replaceable_frames(cursor.old, &mut modules) {
                        Some(in_trail) => break has_replaceable |= in_trail,
                        None => cursor.old = self.root,
                    }
                }
                if cursor.address == 0 {
                    break cursor.old = self.root;
                }
                let rule = self.rules.find_or_add(cursor.address, &mut modules);
                has_replaceable |= !rule.is_permanent;
                let Cursor {
                    address,
                    sp,
                    fp,
                    found,
                    ..
                } = cursor;
                match rule.recipe.kind {
                    _ if self.unwind(rule, *found, address, sp, fp) => *found += FOUND,
                    _ if *found == self.found.end => return Err(None),
                    Kind::Outermost | Kind::Unknown => {
                        break cursor.old = self.restart(rule, *address, *sp);
                    }
                    Kind::Complex => return Err(Some(Walk::ComplexRule)),
                    _ => return Err(Some(Walk::Foreign)),
                }
            }
        }
        self.may_be_stale = has_replaceable;
        Ok(())
    }

    /// Makes the trail the frames up to `old`, then the found ones up to `found`.
    ///
    /// # Safety
    /// Those are frames of the present walk, and there is room for them.
    #[inline(always)]
    unsafe fn extend(&mut self, mut old: usize, mut found: usize) -> Walk {
        // SAFETY: the caller's promise; a frame has at most two checks, whose slots the walk read.
        unsafe {
            let Frame {
                mut hash,
                mut checks_end,
                mut needed_fp,
                ..
            } = *(old as *const Frame);
            let (first_found, base) = (self.found.start, self.stack.start);
            while found != first_found {
                found -= FOUND;
                old += FRAME;
                let new = &*(found as *const Found);
                let rule = &*new.rule;
                let check = &mut *(checks_end as *mut Check);
                check.slot = (new.slot - base) as u32;
                check.value = new.saved_address as u32;
                checks_end += CHECK;
                if needed_fp != 0 && rule.recipe.frame_pointer_depth != 0 {
                    let end = new.slot + rule.recipe.return_address_depth as usize;
                    let check = &mut *(checks_end as *mut Check);
                    check.slot = (end - rule.recipe.frame_pointer_depth as usize - base) as u32;
                    check.value = needed_fp as u32;
                    checks_end += CHECK;
                    needed_fp = 0;
                }
                if rule.recipe.kind as u8 == Kind::FromFramePointer as u8 {
                    needed_fp = new.fp;
                }
                hash = extend_hash(hash, rule.location);
                let frame = &mut *(old as *mut Frame);
                frame.sp = new.sp;
                frame.address = new.address;
                frame.needed_fp = needed_fp;
                frame.checks_end = checks_end;
                frame.hash = hash;
                frame.rule = rule;
            }
            self.innermost = old;
            if old > self.root + const { DEPTH_LIMIT * FRAME } {
                Walk::TooDeep
            } else {
                Walk::Done(hash)
            }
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
        Step {
            address,
            hash,
            module: unsafe { &*rule }.module(),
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
