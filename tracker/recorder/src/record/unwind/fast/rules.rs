//! The cache of unwind rules, shared by all threads and read without a lock.
//!
//! A rule of a permanent module is listed under its return address. One of a library that can be
//! unloaded is listed under the address and the module, so finding it means asking the loader
//! which library is there now, and a rule can never be stale.

use std::sync::atomic::AtomicUsize;

use super::recipe::Recipe;
use super::tables;
use crate::record::intrinsics::{load_acquire, store_release};
use crate::record::lock::Lock;
use crate::record::memory;
use crate::record::modules::{ModuleFinder, NO_MODULE};
use crate::record::stacks::location_key;

/// How to get from a frame to its caller's. Never changed once it is listed.
#[repr(C, align(32))]
pub struct Rule {
    /// 0 in an unused slot.
    key: AtomicUsize,
    /// `location_key` of the return address and its module.
    pub location: u64,
    pub recipe: Recipe,
    pub is_permanent: bool,
}

impl Rule {
    #[inline(always)]
    pub fn module(&self) -> u32 {
        match self.location >> 48 {
            0xffff => NO_MODULE,
            module => module as u32,
        }
    }
}

/// For code outside every module, and for a gap.
pub static UNKNOWN: Rule = Rule {
    key: AtomicUsize::new(0),
    location: u64::MAX,
    recipe: Recipe::UNKNOWN,
    is_permanent: false,
};

/// Open addressing, at most half full. Outgrown tables are never freed, so a thread keeps
/// using its copy of this until it misses.
#[derive(Clone, Copy)]
pub struct RuleTable {
    start: usize,
    /// Keeps a byte offset inside the table, and on a slot.
    mask: usize,
}

pub struct Rules {
    table: Option<RuleTable>,
    used: usize,
}

pub(in crate::record) static RULES: Lock<Rules> = Lock::new(Rules {
    table: None,
    used: 0,
});

impl RuleTable {
    pub fn empty() -> Self {
        Self {
            start: &raw const UNKNOWN as usize,
            mask: 0,
        }
    }

    /// The slot that has `key`, or the unused one where it belongs; and which it is. The key 0
    /// is found in an unused slot.
    #[inline(always)]
    pub fn slot_of(self, key: usize) -> (*mut Rule, bool) {
        let mut offset = key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32 & self.mask;
        loop {
            let slot = (self.start + offset) as *mut Rule;
            // SAFETY: the mask keeps it inside the table, which is never freed.
            let found = load_acquire(unsafe { &(*slot).key });
            if found == key {
                return (slot, true);
            }
            if found == 0 {
                return (slot, false);
            }
            offset = (offset + const { size_of::<Rule>() }) & self.mask;
        }
    }

    /// # Safety
    /// `address` (not 0) is a return address on the calling thread's stack, and the thread holds
    /// no lock.
    #[cold]
    pub unsafe fn find_or_add(
        &mut self,
        address: usize,
        modules: &mut ModuleFinder,
    ) -> &'static Rule {
        // SAFETY: `address` is a return address on this thread's stack.
        let Some(module) = (unsafe { modules.find(address) }) else {
            return &UNKNOWN;
        };
        let tag = if module.is_permanent {
            0
        } else {
            module.index as usize + 1
        };
        let key = address ^ tag << 48;
        if let (rule, true) = self.slot_of(key) {
            // SAFETY: a listed rule never changes.
            return unsafe { &*rule };
        }
        // SAFETY: the module is loaded, since it has a frame on this stack.
        let recipe = unsafe { tables::recipe_in(module, address - 1) };
        let mut rules = RULES.lock();
        let Some(table) = rules.table_with_room() else {
            return &UNKNOWN;
        };
        *self = table;
        let (slot, is_listed) = table.slot_of(key);
        // SAFETY: readers touch only the key of an unused slot, and we are the only writer.
        unsafe {
            if !is_listed {
                let location = location_key(address, module.index);
                publish(slot, key, location, recipe, module.is_permanent);
                rules.used += 1;
            }
            &*slot
        }
    }
}

/// # Safety
/// `slot` is unused, and the caller holds the lock.
unsafe fn publish(slot: *mut Rule, key: usize, location: u64, recipe: Recipe, is_permanent: bool) {
    // SAFETY: no reader looks past the key of an unused slot, and the lock excludes other writers.
    // Storing the key last publishes the rest.
    unsafe {
        (*slot).recipe = recipe;
        (*slot).location = location;
        (*slot).is_permanent = is_permanent;
        store_release(&(*slot).key, key);
    }
}

impl Rules {
    fn table_with_room(&mut self) -> Option<RuleTable> {
        let old = self.table.unwrap_or_else(RuleTable::empty);
        let slots = old.mask / size_of::<Rule>() + 1;
        if (self.used + 1) * 2 > slots {
            let bytes = (slots * 2).max(1024) * size_of::<Rule>();
            let start = memory::map(bytes)?.as_ptr() as usize;
            let new = RuleTable {
                start,
                mask: bytes - size_of::<Rule>(),
            };
            // SAFETY: that is the old table; zeros are an unused slot, and no one else writes.
            for rule in unsafe { std::slice::from_raw_parts(old.start as *const Rule, slots) } {
                let key = load_acquire(&rule.key);
                if key != 0 {
                    let slot = new.slot_of(key).0;
                    // SAFETY: keys are distinct, so the slot is unused.
                    unsafe { publish(slot, key, rule.location, rule.recipe, rule.is_permanent) };
                }
            }
            self.table = Some(new);
        }
        self.table
    }
}

const _: () = assert!(size_of::<Rule>() == 32, "two rules share a cache line");
