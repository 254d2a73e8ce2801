//! Unwinding the thread's own stack until it meets the last stack.

use super::{BY_SP_MASK, FOUND, FRAME, Found, Frame, LastStack, Walk};
use crate::record::intrinsics::{deref, deref_mut};
use crate::record::modules::ModuleFinder;
use crate::record::stacks::extend_hash;
use crate::record::unwind::fast::ENDS_AT_NULL_FRAME_POINTER;
use crate::record::unwind::fast::arch::{ADDRESS_BITS, first_failed_check, read_slot};
use crate::record::unwind::fast::check::{CHECK, Check, terminate};
use crate::record::unwind::fast::recipe::Kind;
use crate::record::unwind::fast::rules::Rule;
use crate::record::unwind::frame_list::DEPTH_LIMIT;

/// A walk in progress.
struct Cursor {
    /// The registers of the next frame to unwind.
    address: usize,
    sp: usize,
    fp: usize,
    /// The innermost frame of the last stack that can still be met.
    old: usize,
    /// Where the next found frame goes.
    found: usize,
    /// The checks hold up to here; 0 until they have been run.
    checks_hold: usize,
}

impl LastStack {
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

    /// Unwinds until it meets the last stack, and then returns true; or until anything unusual. It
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
        // SAFETY: `by_sp` holds offsets of frames, and `found` stops at its array's end. Every slot
        // that is read, now or as a check of a frame at `sp`, lies between `sp` and the stack's
        // end.
        let has_met = unsafe {
            loop {
                let candidate =
                    self.root + *((self.by_sp + (sp >> 2 & BY_SP_MASK)) as *const u32) as usize;
                let frame = deref(candidate as *const Frame);
                // One branch, since a mispredicted one costs as much as unwinding a frame.
                if (frame.sp ^ sp) | (frame.address ^ address) == 0
                    && candidate <= old
                    && (frame.needed_fp == 0 || frame.needed_fp == fp)
                {
                    old = candidate;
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
                    || !self.unwind(deref(rule), found, &mut address, &mut sp, &mut fp)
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
            let new = deref_mut(found as *mut Found);
            new.sp = *sp;
            new.address = *address;
            new.fp = *fp;
            new.rule = rule;
            new.slot = end - rule.recipe.return_address_depth as usize;
            new.saved_address = read_slot(new.slot);
            *address = new.saved_address & ADDRESS_BITS;
            // Without a branch: where it was not saved, any slot is read and then masked out.
            let depth = rule.recipe.frame_pointer_depth as usize;
            let keep = ((depth == 0) as usize).wrapping_neg();
            *fp = *fp & keep | read_slot(end - (depth | keep & 8)) & !keep;
        }
        *sp = end;
        true
    }

    /// Ends a walk that needs new rules, passes through libraries or reaches the root. `Err(None)`
    /// asks for more room.
    ///
    /// # Safety
    /// `cursor` is of a walk of the thread's own stack.
    #[cold]
    #[inline(never)]
    unsafe fn finish_slowly(&mut self, cursor: &mut Cursor) -> Result<(), Option<Walk>> {
        let mut modules = ModuleFinder::NEW;
        let mut has_replaceable = false;
        // SAFETY: the cursor is of a walk of this thread's stack, and each address comes from that
        // stack.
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
                    Kind::FromFramePointer if ENDS_AT_NULL_FRAME_POINTER && *fp == 0 => {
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

    /// Keeps the frames up to `old`, and appends the newly found ones up to `found`.
    ///
    /// # Safety
    /// Those are frames of the present walk, and there is room for them.
    #[inline(always)]
    unsafe fn extend(&mut self, mut old: usize, mut found: usize) -> Walk {
        // SAFETY: there is room for the frames, and for two checks each, whose slots the walk has
        // read.
        unsafe {
            let Frame {
                mut hash,
                mut checks_end,
                mut needed_fp,
                ..
            } = *(old as *const Frame);
            if old < self.interned {
                self.interned = old;
            }
            if old < self.fingerprinted {
                self.fingerprinted = old;
            }
            let (first_found, base) = (self.found.start, self.stack.start);
            let (root, by_sp) = (self.root, self.by_sp);
            while found != first_found {
                found -= FOUND;
                old += FRAME;
                let new = deref(found as *const Found);
                let rule = deref(new.rule);
                let check = deref_mut(checks_end as *mut Check);
                check.slot = (new.slot - base) as u32;
                check.value = new.saved_address as u32;
                checks_end += CHECK;
                if needed_fp != 0 && rule.recipe.frame_pointer_depth != 0 {
                    let end = new.slot + rule.recipe.return_address_depth as usize;
                    let check = deref_mut(checks_end as *mut Check);
                    check.slot = (end - rule.recipe.frame_pointer_depth as usize - base) as u32;
                    check.value = needed_fp as u32;
                    checks_end += CHECK;
                    needed_fp = 0;
                }
                if rule.recipe.kind as u8 == Kind::FromFramePointer as u8 {
                    needed_fp = new.fp;
                }
                hash = extend_hash(hash, rule.location);
                let frame = deref_mut(old as *mut Frame);
                frame.sp = new.sp;
                frame.address = new.address;
                frame.needed_fp = needed_fp;
                frame.checks_end = checks_end;
                frame.hash = hash;
                frame.rule = rule;
                *((by_sp + (new.sp >> 2 & BY_SP_MASK)) as *mut u32) = (old - root) as u32;
            }
            self.innermost = old;
            if old > self.root + const { DEPTH_LIMIT * FRAME } {
                Walk::TooDeep
            } else {
                Walk::Done(hash)
            }
        }
    }

    /// # Safety
    /// The registers are those of a frame on the calling thread's stack, at a call.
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
        // SAFETY: the registers are those of a frame on this thread's stack, at a call.
        unsafe { self.walk(address, sp, fp) }
    }
}
