//! One thread's view of the stacks: their ids, and what it has allocated at each. Keeping the
//! totals here spares threads from sharing a counter.
//!
//! A snapshot reads the table while it holds every lock. So its owner changes the totals only
//! under a shard's lock, and anything else only under the lock of `STACKS`.

use super::memory::PageVec;
use super::stacks::{Node, STACKS, Stacks};
use super::unwind::Unwinder;
use super::word::prefetch;

const FEWEST_SLOTS: usize = 128;
/// 4 MiB. A thread with more stacks than fit hands its totals over and starts again.
const MOST_SLOTS: usize = 1 << 17;
/// A table up to this size stays in the processor's cache without being fetched ahead.
const CACHED_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
#[repr(C, align(32))]
pub(super) struct Site {
    /// 0 in an unused slot.
    hash: u64,
    pub bytes: u64,
    pub blocks: u64,
    pub stack: u32,
    /// Byte offset of the site that followed this one last time. Fetching it ahead hides the
    /// cache miss that is otherwise the largest cost in a program with many stacks.
    successor: u32,
}

pub(super) struct Sites {
    /// Open addressing, at most three quarters full.
    slots: PageVec<Site>,
    /// `slots.address()`.
    start: usize,
    /// Keeps a byte offset inside `slots`, and on a slot.
    mask: usize,
    used: usize,
    /// Byte offset of the site that was used last.
    last: usize,
}

impl Sites {
    pub fn new() -> Option<Self> {
        Self::with_slots(FEWEST_SLOTS)
    }

    fn with_slots(count: usize) -> Option<Self> {
        // SAFETY: a site is integers.
        let slots = unsafe { PageVec::<Site>::zeroed(count) }?;
        Some(Self {
            start: slots.address(),
            mask: (count - 1) * size_of::<Site>(),
            slots,
            used: 0,
            last: 0,
        })
    }

    /// The slot that has `hash`, or the unused one where it belongs.
    #[inline(always)]
    fn slot_of(&self, hash: u64) -> *mut Site {
        let mut offset = hash as usize & self.mask;
        loop {
            let site = (self.start + offset) as *mut Site;
            // SAFETY: the mask keeps it inside `slots`.
            let found = unsafe { (*site).hash };
            if found == hash || found == 0 {
                return site;
            }
            offset = (offset + size_of::<Site>()) & self.mask;
        }
    }

    /// The site of the stack that `unwinder` just found to have `hash`; null if our memory ran
    /// out. It stays in place until the next call.
    ///
    /// # Safety
    /// `this` is the calling thread's table, and the thread holds no lock.
    #[inline(always)]
    pub unsafe fn site(this: *mut Self, hash: u64, unwinder: &Unwinder) -> *mut Site {
        // SAFETY: only this thread writes the table, and `slot_of` points into it.
        unsafe {
            let sites = &*this;
            let mut site = sites.slot_of(hash);
            if sites.mask < CACHED_BYTES && (*site).hash != 0 {
                return site;
            }
            if (*site).hash == 0 {
                site = Self::add(this, hash, &|stacks| unwinder.intern(hash, stacks));
                if site as usize == 0 {
                    return site;
                }
            }
            let (start, last) = ((*this).start, (*this).last);
            prefetch(start + (*site).successor as usize);
            (*((start + last) as *mut Site)).successor = (site as usize - start) as u32;
            (*this).last = site as usize - start;
            site
        }
    }

    /// As `site`, but null for a stack that is new to the thread.
    ///
    /// # Safety
    /// As for `site`.
    #[inline(always)]
    pub unsafe fn known(this: *mut Self, hash: u64) -> *mut Site {
        // SAFETY: only this thread writes the table, and `slot_of` points into it.
        unsafe {
            let site = (*this).slot_of(hash);
            if (*site).hash == 0 {
                const { std::ptr::null_mut() }
            } else {
                site
            }
        }
    }

    /// The site of a stack that is new to the thread, whose id `intern` gives.
    ///
    /// # Safety
    /// As for `site`.
    #[cold]
    pub unsafe fn add(
        this: *mut Self,
        hash: u64,
        intern: &dyn Fn(&mut Stacks) -> Option<u32>,
    ) -> *mut Site {
        let mut stacks = STACKS.lock();
        let Some(stack) = intern(&mut stacks) else {
            return std::ptr::null_mut();
        };
        // SAFETY: the lock keeps snapshots out, and the table is this thread's.
        let this = unsafe { &mut *this };
        if this.used * 4 >= this.slots.len() * 3 && this.grow().is_none() {
            this.hand_over(&mut stacks);
        }
        this.used += 1;
        let site = this.slot_of(hash);
        // SAFETY: `slot_of` points into the table. A hash of 0 would look unused.
        unsafe {
            *site = Site {
                hash: hash.max(1),
                bytes: 0,
                blocks: 0,
                stack,
                successor: 0,
            }
        };
        site
    }

    fn grow(&mut self) -> Option<()> {
        let count = Some(self.slots.len() * 4).filter(|&count| count <= MOST_SLOTS)?;
        let larger = Self {
            used: self.used,
            ..Self::with_slots(count)?
        };
        for site in self.slots.iter().filter(|site| site.hash != 0) {
            // SAFETY: `slot_of` points into the new table.
            unsafe { *larger.slot_of(site.hash) = *site };
        }
        *self = larger;
        Some(())
    }

    fn hand_over(&mut self, stacks: &mut Stacks) {
        // SAFETY: only this thread changes the totals, and the lock of `stacks` keeps readers out.
        unsafe { Self::add_totals(self, &mut stacks.nodes) };
        self.slots.iter_mut().for_each(|site| site.hash = 0);
        self.used = 0;
    }

    /// Adds the table's totals to `nodes`. Its thread may be writing `last` and `successor`, so
    /// this makes no reference to the table or a site.
    ///
    /// # Safety
    /// `this` is valid, and the caller holds every lock, or is its thread and holds that of `STACKS`.
    pub unsafe fn add_totals(this: *const Self, nodes: &mut [Node]) {
        // SAFETY: the fields that are read change only under a lock.
        unsafe {
            let mut address = (*this).start;
            while address <= (*this).start + (*this).mask {
                let site = address as *const Site;
                if (*site).hash != 0
                    && let Some(node) = nodes.get_mut((*site).stack as usize)
                {
                    node.bytes = node.bytes.wrapping_add((*site).bytes);
                    node.blocks += (*site).blocks;
                }
                address += const { size_of::<Site>() };
            }
        }
    }
}
