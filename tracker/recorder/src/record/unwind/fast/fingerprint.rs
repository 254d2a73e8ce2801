//! A **fingerprint** is all the checks (see `check`) of a stack, kept to recognise it without
//! unwinding.
//!
//! Checks lie in **groups** of one cache line. A fingerprint has its innermost group to itself. The
//! outer ones are shared by all stacks with the same callers, which keeps them mostly in the CPU
//! cache.

use std::ops::Range;

use super::arch;
use super::check::{CHECK, GROUP_CHECKS, Group};
use super::last_stack::LastStack;
use crate::record::intrinsics::prefetch;
use crate::record::memory::PageVec;
use crate::record::stacks::MIXER;

const GROUP: usize = size_of::<Group>();
const MIN_GROUPS: usize = 1 << 9;
/// 8 MiB. With more, all fingerprints are invalidated.
const MAX_GROUPS: usize = 1 << 17;

/// All zeros is a fingerprint that never matches.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Fingerprint {
    sp: usize,
    /// The low half of the return address, with the generation in the high half.
    call: u64,
    /// The low half of the frame pointer with its lowest bit set, or 0 if it does not matter.
    needed_fp: u32,
    group_count: u32,
    innermost: Group,
}

impl Fingerprint {
    /// The offset of the first group that it shares.
    #[inline(always)]
    pub fn second_group(&self) -> u32 {
        self.innermost.outer
    }
}

/// What a thread's fingerprints share.
pub struct Fingerprints {
    stack: Range<usize>,
    /// Counts in the high half. A fingerprint of an older generation is for another thread's stack,
    /// or its groups are gone.
    generation: u64,
    groups: PageVec<Group>,
    /// `groups.address()`.
    start: usize,
    used_bytes: usize,
    /// By a hash of its contents, the offset of the last group that had it. Twice as long as
    /// `groups`.
    by_contents: PageVec<u32>,
    /// The offsets of the shared groups of the last fingerprint, outermost first.
    last_groups: PageVec<u32>,
}

impl Fingerprints {
    pub const fn new() -> Self {
        Self {
            stack: 0..0,
            generation: 0,
            groups: PageVec::new(),
            start: 0,
            used_bytes: 0,
            by_contents: PageVec::new(),
            last_groups: PageVec::new(),
        }
    }

    /// Keeps the fingerprints if the thread has the stack of the previous one.
    pub fn start_on(&mut self, stack: Range<usize>) {
        if stack != self.stack {
            self.stack = stack;
            self.invalidate_all();
        }
    }

    fn invalidate_all(&mut self) {
        self.generation = self.generation.wrapping_add(1 << 32);
    }

    #[inline(always)]
    pub fn fetch_group(&self, offset: u32) {
        prefetch(self.start + offset as usize);
    }

    /// Whether `fingerprint` is for these registers.
    #[inline(always)]
    pub fn fits(&self, fingerprint: &Fingerprint, address: usize, sp: usize, fp: usize) -> bool {
        fingerprint.sp == sp
            && fingerprint.call == address as u32 as u64 | self.generation
            && (fingerprint.needed_fp == 0 || fingerprint.needed_fp == fp as u32 | 1)
    }

    /// 0 if the stack is that of `fingerprint`; else a word that tells how it differs.
    ///
    /// # Safety
    /// `fingerprint` fits the registers of a frame on the calling thread's stack.
    #[inline(always)]
    pub unsafe fn mismatch(&self, fingerprint: &Fingerprint) -> usize {
        let group = &raw const fingerprint.innermost as usize;
        let count = fingerprint.group_count as usize;
        // SAFETY: a fingerprint that fits has its groups, and its slots lie between `sp` and the
        // stack's end.
        unsafe { arch::mismatch(self.stack.start, group, self.start, count) }
    }

    /// Makes `fingerprint` describe `last_stack`, unless a library on it can be unloaded or our
    /// memory ran out.
    pub fn build(
        &mut self,
        fingerprint: &mut Fingerprint,
        last_stack: &mut LastStack,
    ) -> Option<()> {
        let checks = last_stack.stable_checks()?;
        let shared = (checks.check_count - 1) / GROUP_CHECKS;
        let unchanged = checks.unchanged_checks / GROUP_CHECKS;
        self.last_groups.truncate(unchanged);
        self.last_groups.truncate(shared);
        if self.used_bytes + shared * GROUP > self.groups.count() * GROUP {
            self.make_room()?;
        }
        let mut done = self.last_groups.count();
        let mut group = Group::EMPTY;
        if done != 0 {
            group.outer = self.last_groups[done - 1];
        }
        while done < shared {
            let first = checks.first_check + done * const { GROUP_CHECKS * CHECK };
            // SAFETY: `done` is below `shared`, so a whole group of checks starts at `first`.
            let [a, b, c, d, e, f, g] = unsafe { *(first as *const [u64; GROUP_CHECKS]) };
            group.checks = [g, f, e, d, c, b, a];
            group.outer = self.share(&group);
            self.last_groups.push(group.outer)?;
            done += 1;
        }
        // A short innermost group is padded by repeating a check.
        let last = checks.first_check + (checks.check_count - 1) * CHECK;
        let mut index = 0;
        while index < GROUP_CHECKS {
            let behind = if index < checks.check_count { index } else { 0 };
            // SAFETY: `behind` is below `check_count`, so this is one of the checks.
            group.checks[index] = unsafe { *((last - behind * CHECK) as *const _) };
            index += 1;
        }
        *fingerprint = Fingerprint {
            sp: checks.sp,
            call: checks.address as u32 as u64 | self.generation,
            needed_fp: checks.needed_fp as u32 | (checks.needed_fp != 0) as u32,
            group_count: shared as u32 + 1,
            innermost: group,
        };
        Some(())
    }

    /// The offset of a group that equals `group`. There is room for one more.
    fn share(&mut self, group: &Group) -> u32 {
        // SAFETY: the slot is in `by_contents`, and offsets below `used_bytes` are those of groups.
        unsafe {
            let slot = self.slot_of(group);
            let known = *slot as usize;
            if known >= self.used_bytes || !group.equals(&*((self.start + known) as *const Group)) {
                *((self.start + self.used_bytes) as *mut Group) = *group;
                *slot = self.used_bytes as u32;
                self.used_bytes += GROUP;
            }
            *slot
        }
    }

    #[inline(always)]
    fn slot_of(&self, group: &Group) -> *mut u32 {
        let hash = group.fold().wrapping_mul(MIXER) >> 40;
        let index = hash as usize & (self.by_contents.count() - 1);
        (self.by_contents.address() + index * const { size_of::<u32>() }) as *mut u32
    }

    /// Makes room for the groups of any one fingerprint.
    #[cold]
    fn make_room(&mut self) -> Option<()> {
        let count = (self.groups.len() * 4).max(MIN_GROUPS);
        if count > MAX_GROUPS {
            self.invalidate_all();
            self.last_groups.truncate(0);
            self.used_bytes = 0;
            return Some(());
        }
        // SAFETY: both consist of integers, so zeros are valid.
        let (mut groups, by_contents) =
            unsafe { (PageVec::zeroed(count)?, PageVec::zeroed(count * 2)?) };
        groups[..self.groups.len()].copy_from_slice(&self.groups);
        (self.start, self.groups, self.by_contents) = (groups.address(), groups, by_contents);
        let mut offset = 0;
        while offset < self.used_bytes {
            // SAFETY: `offset` is that of a group, and `slot_of` points into `by_contents`.
            unsafe { *self.slot_of(&*((self.start + offset) as *const Group)) = offset as u32 };
            offset += GROUP;
        }
        Some(())
    }
}

const _: () = assert!(
    2 * (crate::record::unwind::frame_list::DEPTH_LIMIT + 1) < MIN_GROUPS * GROUP_CHECKS,
    "a frame has at most two checks, and one step of growth makes room for any fingerprint"
);
