//! One thread's view of the stacks: their ids, and where it counts each. No other thread reads it.

use super::heaps::Tag;
use super::intrinsics::deref;
use super::memory::PageVec;
use super::stacks::{STACKS, Stacks};
use super::unwind::Hint;

const MIN_KEYS: usize = 128;
/// For 98,303 sites. A thread with more stacks starts again.
const MAX_KEYS: usize = 1 << 17;
const SITE: usize = size_of::<Site>();
const KEY: usize = size_of::<Key>();

/// All zeros is a site that is no stack's.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(super) struct Site {
    hash: u64,
    /// Where its thread last found its totals: see `ThreadTotals::has_row`.
    pub row: usize,
    pub stack: u32,
    /// Offset of the tagged site that was last looked up from this one.
    last_tagged: u32,
    pub hint: Hint,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Key {
    high_hash: u32,
    /// Of the site; 0 in an unused key.
    offset: u32,
}

/// A site's *offset* is its distance in bytes from the first, which is never used. An offset always
/// leads to some site, so whoever keeps one as a prediction need only check what it finds.
pub(super) struct Sites {
    /// In the order of their first use, which programs tend to repeat.
    sites: PageVec<Site>,
    /// `sites.address()`.
    pub start: usize,
    used_bytes: usize,
    /// Open addressing, at most three quarters full.
    keys: PageVec<Key>,
    /// `keys.address()`.
    first_key: usize,
    /// Keeps a byte offset inside `keys`, and on a key.
    mask: usize,
}

impl Sites {
    pub fn new() -> Option<Self> {
        Self::with_keys(MIN_KEYS)
    }

    fn with_keys(count: usize) -> Option<Self> {
        // SAFETY: sites and keys consist of integers, so zeros are valid.
        let (sites, keys) = unsafe { (PageVec::zeroed(count / 4 * 3)?, PageVec::zeroed(count)?) };
        Some(Self {
            start: sites.address(),
            sites,
            used_bytes: SITE,
            first_key: keys.address(),
            keys,
            mask: (count - 1) * KEY,
        })
    }

    /// A power of two above the number of sites.
    #[inline(always)]
    #[allow(dead_code)] // Where there is a fast unwinder.
    pub fn bound(&self) -> usize {
        self.mask / KEY + 1
    }

    /// The key that has `hash`, or the unused one where it belongs.
    #[inline(always)]
    fn key_of(&self, hash: u64) -> *mut Key {
        let mut at = hash as usize & self.mask;
        loop {
            let key = (self.first_key + at) as *mut Key;
            // SAFETY: the mask keeps it inside `keys`, and an offset leads to a site.
            unsafe {
                let Key { high_hash, offset } = *key;
                if offset == 0
                    || high_hash == (hash >> 32) as u32
                        && (*((self.start + offset as usize) as *const Site)).hash == hash
                {
                    return key;
                }
            }
            at = (at + KEY) & self.mask;
        }
    }

    /// The site that has `hash`. If it is new to the thread, `intern` gives its stack's id. Null if
    /// our memory ran out. It stays in place until the next call.
    ///
    /// # Safety
    /// `this` is the calling thread's table, and the thread holds no lock.
    #[inline(always)]
    pub unsafe fn site(
        this: *mut Self,
        hash: u64,
        intern: &mut dyn FnMut(&mut Stacks) -> Option<u32>,
    ) -> *mut Site {
        // SAFETY: only this thread writes the table, and `key_of` points into it.
        unsafe {
            let sites = &*this;
            match (*sites.key_of(hash)).offset {
                0 => Self::add(this, hash, intern),
                offset => (sites.start + offset as usize) as *mut Site,
            }
        }
    }

    /// The site of the stack of `site` under `tag`, as `site` gives it.
    ///
    /// # Safety
    /// `this` is the calling thread's table, `site` is its latest result, and no lock is held.
    #[inline(always)]
    pub unsafe fn tagged(this: *mut Self, site: *mut Site, tag: &Tag) -> *mut Site {
        // SAFETY: only this thread writes the table, and an offset leads to a site.
        unsafe {
            let (sites, hash) = (deref(this), tag.hash_with(deref(site).hash));
            let last = (sites.start + deref(site).last_tagged as usize) as *mut Site;
            if deref(last).hash == hash {
                return last;
            }
            let stack = (*site).stack;
            (*site).last_tagged = (*sites.key_of(hash)).offset;
            Self::site(this, hash, &mut |stacks| stacks.tagged(stack, *tag))
        }
    }

    /// # Safety
    /// `this` is the calling thread's table, and the thread holds no lock.
    #[cold]
    unsafe fn add(
        this: *mut Self,
        hash: u64,
        intern: &mut dyn FnMut(&mut Stacks) -> Option<u32>,
    ) -> *mut Site {
        let Some(stack) = intern(&mut STACKS.lock()) else {
            return std::ptr::null_mut();
        };
        // SAFETY: the table is this thread's.
        let this = unsafe { &mut *this };
        if this.used_bytes == this.bound() / 4 * 3 * SITE && this.grow().is_none() {
            this.clear();
        }
        let site = (this.start + this.used_bytes) as *mut Site;
        // SAFETY: there is room for it, and it is all zeros.
        unsafe { ((*site).hash, (*site).stack) = (hash, stack) };
        this.index_next();
        site
    }

    /// Makes the site after the used ones a used one.
    #[inline(always)]
    fn index_next(&mut self) {
        // SAFETY: callers have written that site, and `key_of` points into the table.
        unsafe {
            let hash = (*((self.start + self.used_bytes) as *const Site)).hash;
            *self.key_of(hash) = Key {
                high_hash: (hash >> 32) as u32,
                offset: self.used_bytes as u32,
            };
        }
        self.used_bytes += SITE;
    }

    fn grow(&mut self) -> Option<()> {
        let count = Some(self.keys.len() * 4).filter(|&count| count <= MAX_KEYS)?;
        let mut larger = Self::with_keys(count)?;
        larger.sites[..self.sites.len()].copy_from_slice(&self.sites);
        while larger.used_bytes < self.used_bytes {
            larger.index_next();
        }
        *self = larger;
        Some(())
    }

    fn clear(&mut self) {
        // SAFETY: zeros are an unused site and an unused key.
        unsafe {
            self.sites.as_mut_ptr().write_bytes(0, self.sites.len());
            self.keys.as_mut_ptr().write_bytes(0, self.keys.len());
        }
        self.used_bytes = SITE;
    }
}
