//! Predicts the next call stack. A prediction is used only if its fingerprint matches, so a wrong
//! one costs time and never correctness.
//!
//! Programs allocate from their stacks in an order that repeats. So a hash table maps a **key**,
//! made of the previous site and the registers, to the site that came next last time. A wrong
//! prediction gives a better key: that site and the innermost return address that differs.
//!
//! A thread with thousands of stacks would miss the CPU cache at each of those steps. Its first
//! prediction is the previous site's **successor**, which is stored in that site and prefetched.

use super::fingerprint::{Fingerprint, Fingerprints};
use crate::record::intrinsics::{deref, prefetch};
use crate::record::memory::PageVec;
use crate::record::sites::{Site, Sites};
use crate::record::stacks::MIXER;

const MIN_SLOTS: usize = 4096;
const SLOT: usize = size_of::<u32>();
/// Unwinding costs about as much as this many wrong predictions.
const MAX_PREDICTIONS: u32 = 6;

/// What the unwinder keeps with each site. All zeros is a hint that does no harm.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Hint {
    /// Offsets of its successor, and of that one's second group of checks.
    successor: u32,
    successors_group: u32,
    pub fingerprint: Fingerprint,
}

const _: () = assert!(size_of::<Site>() == 128, "a site is two cache lines");

pub struct Predictor {
    /// Offset of the site that was found last.
    previous: usize,
    has_many_sites: bool,
    /// The offset of the first prediction, and what its checks found; 0 if they did not run.
    miss: (usize, usize),
    /// Address of the slot that is to name the site which no prediction found.
    open_slot: usize,
    /// By a key, the offset of the site that it led to.
    slots: PageVec<u32>,
    /// `slots.address()`.
    start: usize,
    /// Keeps a byte offset inside `slots`, and on a slot.
    mask: usize,
}

impl Predictor {
    pub fn new() -> Option<Self> {
        Self::with_slots(MIN_SLOTS)
    }

    fn with_slots(count: usize) -> Option<Self> {
        // SAFETY: zeros are valid integers.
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

    /// The slot for the key made of the offset `site` and the word `found`.
    #[inline(always)]
    fn slot_of(&self, site: usize, found: usize) -> *mut u32 {
        (self.start + ((site << 26 ^ found).wrapping_mul(MIXER as usize) >> 42 & self.mask)) as _
    }

    /// The site of the stack with these registers if it is the first prediction; else null.
    ///
    /// # Safety
    /// They are those of a frame on the calling thread's stack, and `sites` is the start of its
    /// sites.
    #[inline(always)]
    pub unsafe fn first(
        &mut self,
        sites: usize,
        fingerprints: &Fingerprints,
        address: usize,
        sp: usize,
        fp: usize,
    ) -> *mut Site {
        // SAFETY: an offset leads to a site, whose hint only this thread touches.
        unsafe {
            let prediction;
            if self.has_many_sites {
                prediction = deref((sites + self.previous) as *const Site).hint.successor as usize;
                fetch_successor(sites, prediction, fingerprints);
            } else {
                prediction = *deref(self.slot_of(self.previous, sp << 12 ^ address)) as usize;
            }
            let site = (sites + prediction) as *mut Site;
            let (fingerprint, mut mismatch) = (&deref(site).hint.fingerprint, 0);
            if fingerprints.fits(fingerprint, address, sp, fp) {
                mismatch = fingerprints.mismatch(fingerprint);
                if mismatch == 0 {
                    self.previous = prediction;
                    return site;
                }
            }
            self.miss = (prediction, mismatch);
        }
        const { std::ptr::null_mut() }
    }

    /// Tries more predictions once `first` has failed. The caller passes a hit to `set_successor`.
    ///
    /// # Safety
    /// The registers are those of a frame on the calling thread's stack, and `sites` is the start
    /// of its sites.
    #[inline(always)]
    pub unsafe fn retry(
        &mut self,
        sites: usize,
        fingerprints: &Fingerprints,
        address: usize,
        sp: usize,
        fp: usize,
    ) -> *mut Site {
        let registers = sp << 12 ^ address;
        let mut slot = match self.miss {
            (_, 0) => self.slot_of(self.previous, registers),
            (prediction, mismatch) => self.slot_of(prediction, mismatch),
        };
        let (mut attempts, mut has_collided) = (1, false);
        // SAFETY: an offset leads to a site, whose hint only this thread touches.
        unsafe {
            while *slot != 0 && attempts < MAX_PREDICTIONS {
                let prediction = *slot as usize;
                prefetch((sites + prediction) | 64);
                let fingerprint = &deref((sites + prediction) as *const Site).hint.fingerprint;
                if fingerprints.fits(fingerprint, address, sp, fp) {
                    match fingerprints.mismatch(fingerprint) {
                        0 => return (sites + prediction) as *mut Site,
                        mismatch => slot = self.slot_of(prediction, mismatch),
                    }
                } else if has_collided {
                    return const { std::ptr::null_mut() };
                } else {
                    // Another key has the slot, and loses it if the next one is taken too.
                    (self.open_slot, has_collided) = (slot as usize, true);
                    slot = self.slot_of(prediction, registers);
                }
                attempts += 1;
            }
        }
        self.open_slot = slot as usize;
        const { std::ptr::null_mut() }
    }

    /// Learns that `site` is the one that `retry` did not find.
    #[inline(always)]
    pub fn learn(&mut self, sites: &Sites, site: *mut Site) {
        // SAFETY: `open_slot` always points into `slots`.
        unsafe { *(self.open_slot as *mut u32) = (site as usize - sites.start) as u32 };
        if self.slots.count() < sites.bound() * 2 {
            self.grow(sites.bound() * 2);
        }
    }

    /// Forgets the keys, but not the successors.
    #[cold]
    fn grow(&mut self, count: usize) {
        if let Some(larger) = Self::with_slots(count) {
            let previous = self.previous;
            *self = Self { previous, ..larger };
        }
    }

    /// Learns that `site` came where the first prediction was wrong.
    ///
    /// # Safety
    /// `site` is one of the calling thread's, which start at `sites`.
    #[inline(always)]
    pub unsafe fn set_successor(
        &mut self,
        sites: usize,
        site: *mut Site,
        fingerprints: &Fingerprints,
    ) {
        let offset = site as usize - sites;
        // SAFETY: an offset leads to a site, whose hint only this thread touches.
        unsafe {
            let group = (*site).hint.fingerprint.second_group();
            let previous = &mut (*((sites + self.previous) as *mut Site)).hint;
            (previous.successor, previous.successors_group) = (offset as u32, group);
            fetch_successor(sites, offset, fingerprints);
        }
        self.previous = offset;
    }
}

/// # Safety
/// `site` is the offset of one of the calling thread's, which start at `sites`.
#[inline(always)]
unsafe fn fetch_successor(sites: usize, site: usize, fingerprints: &Fingerprints) {
    // SAFETY: `site` is the offset of one of this thread's sites.
    let hint = unsafe { &deref((sites + site) as *const Site).hint };
    prefetch(sites + hint.successor as usize);
    prefetch((sites + hint.successor as usize) | 64);
    fingerprints.fetch_group(hint.successors_group);
}
