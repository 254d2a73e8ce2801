//! Guesses at the next stack. A guess is taken only if its proof holds, so a wrong one costs time and
//! never correctness.
//!
//! Programs allocate from their stacks in an order that repeats. So the previous site and the
//! registers are a **clue**, and the guess is the site that this clue led to before. A wrong guess
//! leaves a better clue: the innermost return address that differs.
//!
//! A thread with thousands of stacks would miss the cache at each of those steps. Its first guess is
//! the previous site's **successor**, the site that came next last time, which is fetched ahead.

use super::proofs::{Proof, Proofs};
use crate::record::memory::PageVec;
use crate::record::sites::{Site, Sites};
use crate::record::stacks::MIXER;
use crate::record::word::{peek, prefetch};

const MIN_SLOTS: usize = 4096;
const SLOT: usize = size_of::<u32>();
/// Unwinding costs about as much as this many wrong guesses.
const MAX_GUESSES: u32 = 6;

/// What the unwinder keeps with each site. All zeros is a hint that does no harm.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Hint {
    /// Offsets of its successor, and of that one's second group of checks.
    successor: u32,
    successors_group: u32,
    pub proof: Proof,
}

const _: () = assert!(size_of::<Site>() == 128, "a site is two cache lines");

pub struct Guesses {
    /// Offset of the site that was found last.
    previous: usize,
    has_many_sites: bool,
    /// The offset of the first guess, and what its checks found; 0 if they did not run.
    miss: (usize, usize),
    /// Address of the slot that is to name the site which no guess found.
    open_slot: usize,
    /// By a clue, the offset of the site that it led to.
    slots: PageVec<u32>,
    /// `slots.address()`.
    start: usize,
    /// Keeps a byte offset inside `slots`, and on a slot.
    mask: usize,
}

impl Guesses {
    pub fn new() -> Option<Self> {
        Self::with_slots(MIN_SLOTS)
    }

    fn with_slots(count: usize) -> Option<Self> {
        // SAFETY: they are integers.
        let slots = unsafe { PageVec::zeroed(count) }?;
        Some(Self {
            previous: 0,
            has_many_sites: count > MIN_SLOTS,
            miss: (0, 0),
            open_slot: slots.address(),
            start: slots.address(),
            mask: (count - 1) * SLOT,
            slots,
        })
    }

    /// The slot for the clue that is `found` after the site at offset `site`.
    #[inline(always)]
    fn slot_of(&self, site: usize, found: usize) -> *mut u32 {
        (self.start + ((site << 26 ^ found).wrapping_mul(MIXER as usize) >> 42 & self.mask)) as _
    }

    /// The site of the stack with these registers if it is the first guess; else null.
    ///
    /// # Safety
    /// They are those of a frame on the calling thread's stack, and `sites` is the start of its sites.
    #[inline(always)]
    pub unsafe fn first(
        &mut self,
        sites: usize,
        proofs: &Proofs,
        address: usize,
        sp: usize,
        fp: usize,
    ) -> *mut Site {
        // SAFETY: an offset leads to a site, whose hint only this thread touches.
        unsafe {
            let guess;
            if self.has_many_sites {
                guess = peek((sites + self.previous) as *const Site).hint.successor as usize;
                fetch_successor(sites, guess, proofs);
            } else {
                guess = *peek(self.slot_of(self.previous, sp << 12 ^ address)) as usize;
            }
            let site = (sites + guess) as *mut Site;
            let (proof, mut surprise) = (&peek(site).hint.proof, 0);
            if proofs.fits(proof, address, sp, fp) {
                surprise = proofs.surprise(proof);
                if surprise == 0 {
                    self.previous = guess;
                    return site;
                }
            }
            self.miss = (guess, surprise);
        }
        const { std::ptr::null_mut() }
    }

    /// The same for the further guesses, once `first` has failed. Whoever takes one calls `follow`.
    ///
    /// # Safety
    /// As for `first`.
    #[inline(always)]
    pub unsafe fn further(
        &mut self,
        sites: usize,
        proofs: &Proofs,
        address: usize,
        sp: usize,
        fp: usize,
    ) -> *mut Site {
        let registers = sp << 12 ^ address;
        let mut slot = match self.miss {
            (_, 0) => self.slot_of(self.previous, registers),
            (guess, surprise) => self.slot_of(guess, surprise),
        };
        let (mut guesses, mut has_collided) = (1, false);
        // SAFETY: as in `first`.
        unsafe {
            while *slot != 0 && guesses < MAX_GUESSES {
                let guess = *slot as usize;
                prefetch((sites + guess) | 64);
                let proof = &peek((sites + guess) as *const Site).hint.proof;
                if proofs.fits(proof, address, sp, fp) {
                    match proofs.surprise(proof) {
                        0 => return (sites + guess) as *mut Site,
                        surprise => slot = self.slot_of(guess, surprise),
                    }
                } else if has_collided {
                    return const { std::ptr::null_mut() };
                } else {
                    // Another clue has the slot, and loses it if the next one is taken too.
                    (self.open_slot, has_collided) = (slot as usize, true);
                    slot = self.slot_of(guess, registers);
                }
                guesses += 1;
            }
        }
        self.open_slot = slot as usize;
        const { std::ptr::null_mut() }
    }

    /// Learns that `site` is the one that `further` did not find.
    #[inline(always)]
    pub fn solve(&mut self, sites: &Sites, site: *mut Site) {
        // SAFETY: one of `slots`.
        unsafe { *(self.open_slot as *mut u32) = (site as usize - sites.start) as u32 };
        if self.slots.count() < sites.bound() * 2 {
            self.grow(sites.bound() * 2);
        }
    }

    /// Forgets the clues, but not the successors.
    #[cold]
    fn grow(&mut self, count: usize) {
        if let Some(larger) = Self::with_slots(count) {
            let previous = self.previous;
            *self = Self { previous, ..larger };
        }
    }

    /// Learns that `site` came where the first guess was wrong.
    ///
    /// # Safety
    /// `site` is one of the calling thread's, which start at `sites`.
    #[inline(always)]
    pub unsafe fn follow(&mut self, sites: usize, site: *mut Site, proofs: &Proofs) {
        let offset = site as usize - sites;
        // SAFETY: as in `first`.
        unsafe {
            let group = (*site).hint.proof.second_group();
            let previous = &mut (*((sites + self.previous) as *mut Site)).hint;
            (previous.successor, previous.successors_group) = (offset as u32, group);
            fetch_successor(sites, offset, proofs);
        }
        self.previous = offset;
    }
}

/// # Safety
/// `site` is the offset of one of the calling thread's, which start at `sites`.
#[inline(always)]
unsafe fn fetch_successor(sites: usize, site: usize, proofs: &Proofs) {
    // SAFETY: the caller's promise.
    let hint = unsafe { &peek((sites + site) as *const Site).hint };
    prefetch(sites + hint.successor as usize);
    prefetch((sites + hint.successor as usize) | 64);
    proofs.fetch_group(hint.successors_group);
}
