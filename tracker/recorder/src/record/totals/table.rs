//! Rows by stack.

use super::{NO_STACK, Totals};
use crate::record::intrinsics::{deref, deref_mut, prefetch};
use crate::record::memory::PageVec;

const ROW: usize = size_of::<Totals>();
const SLOT: usize = size_of::<u32>();
const MIN_SLOTS: usize = 1024;

/// A row's *offset* is its distance in bytes from the first, which is no stack's. An offset always
/// leads to some row, so whoever keeps one need only check the stack that it finds.
pub(super) struct Table {
    /// In the order of their first use, which programs tend to repeat. Never shrinks.
    rows: PageVec<Totals>,
    used: usize,
    /// `rows.address()`.
    pub start: usize,
    /// The offsets of the rows, by open addressing and at most half full.
    slots: PageVec<u32>,
    /// `slots.address()`.
    first_slot: usize,
    /// Keeps a byte offset inside `slots`, and on a slot.
    mask: usize,
}

impl Table {
    /// Has no memory yet, so `start` and `find` cannot be used.
    #[allow(clippy::declare_interior_mutable_const)] // Each use is meant to be a new one.
    pub const EMPTY: Self = Self {
        rows: PageVec::new(),
        used: 0,
        start: 0,
        slots: PageVec::new(),
        first_slot: 0,
        mask: 0,
    };

    pub fn new() -> Option<Self> {
        let mut table = Self::EMPTY;
        table.add(NO_STACK).map(|_| table)
    }

    /// Without the first row.
    pub fn len(&self) -> usize {
        self.used.saturating_sub(1)
    }

    /// The slot that has the offset of the stack's row, or the unused one where that belongs.
    ///
    /// # Safety
    /// The table has memory.
    #[inline(always)]
    unsafe fn slot_of(&self, stack: u32) -> *mut u32 {
        let mut at = hash(stack);
        loop {
            at &= self.mask;
            // SAFETY: the mask keeps it inside `slots`, and an offset leads to a row.
            unsafe {
                let offset = *deref((self.first_slot + at) as *const u32) as usize;
                if deref((self.start + offset) as *const Totals).stack == stack || offset == 0 {
                    return (self.first_slot + at) as *mut u32;
                }
            }
            at += SLOT;
        }
    }

    /// Starts loading what is most likely the stack's row.
    ///
    /// # Safety
    /// The table has memory.
    #[inline(always)]
    pub unsafe fn prefetch_row(&self, stack: u32) {
        let slot = (self.first_slot + (hash(stack) & self.mask)) as *const u32;
        // SAFETY: the mask keeps it inside `slots`.
        prefetch(self.start + unsafe { *deref(slot) } as usize);
    }

    /// The offset of the stack's row, or 0.
    ///
    /// # Safety
    /// The table has memory.
    #[inline(always)]
    pub unsafe fn find(&self, stack: u32) -> usize {
        // SAFETY: the table has memory, and the slot is one of its.
        unsafe { *deref(self.slot_of(stack)) as usize }
    }

    /// The offset of the stack's row, which is added if it is new. 0 if our memory ran out.
    pub fn offset(&mut self, stack: u32) -> usize {
        if self.used == 0 && self.add(NO_STACK).is_none() || stack == NO_STACK {
            return 0;
        }
        // SAFETY: a table with a row has memory.
        match unsafe { self.find(stack) } {
            0 => self.add(stack).unwrap_or(0),
            offset => offset,
        }
    }

    /// Adds what has just happened. Returns false if there is no memory for its row.
    pub fn change(&mut self, change: &Totals, peak: usize) -> bool {
        let offset = self.offset(change.stack);
        if offset != 0 {
            // SAFETY: an offset leads to a row, which the table's borrow covers.
            unsafe { deref_mut((self.start + offset) as *mut Totals) }.change(change, peak);
        }
        offset != 0 || change.stack == NO_STACK
    }

    fn add(&mut self, stack: u32) -> Option<usize> {
        self.reserve(self.used)?;
        let offset = self.used * ROW;
        if self.used == self.rows.count() {
            self.rows.push(Totals::new(stack))?;
        } else {
            self.rows[self.used].stack = stack;
        }
        // SAFETY: the table has memory.
        unsafe { *self.slot_of(stack) = offset as u32 };
        self.used += 1;
        Some(offset)
    }

    /// Maps what this many rows need besides the first, and touches none of it.
    #[inline(always)]
    pub fn reserve(&mut self, len: usize) -> Option<()> {
        if len > const { u32::MAX as usize / ROW } {
            return None;
        }
        self.rows.reserve(len + 1)?;
        self.start = self.rows.address();
        while len * 2 >= self.slots.count() {
            self.grow()?;
        }
        Some(())
    }

    #[cold]
    fn grow(&mut self) -> Option<()> {
        let count = MIN_SLOTS.max(self.slots.count() * 4);
        // SAFETY: 0 is an unused slot.
        self.slots = unsafe { PageVec::zeroed(count)? };
        (self.first_slot, self.mask) = (self.slots.address(), (count - 1) * SLOT);
        let mut offset = ROW;
        while offset < self.used * ROW {
            // SAFETY: the table has memory, and the offset is that of a row in use.
            unsafe {
                let stack = (*((self.start + offset) as *const Totals)).stack;
                *self.slot_of(stack) = offset as u32;
            }
            offset += ROW;
        }
        Some(())
    }

    /// Keeps its memory.
    pub fn clear(&mut self) {
        let used = self.used;
        self.rows[..used].fill(Totals::new(NO_STACK));
        // SAFETY: this many slots are the table's, and 0 is an unused one.
        unsafe { self.slots.as_mut_ptr().write_bytes(0, self.slots.count()) };
        self.used = used.min(1);
    }

    pub fn has_grown(&self) -> bool {
        self.slots.count() > MIN_SLOTS
    }

    /// Visits each row as it would be after catching up with `peak`.
    pub fn for_each(&self, peak: usize, visit: &mut dyn FnMut(&Totals)) {
        let (rows, mut at) = (&*self.rows, 1);
        while at < self.used {
            let mut row = rows[at];
            row.catch_up(peak);
            visit(&row);
            at += 1;
        }
    }
}

#[inline(always)]
fn hash(stack: u32) -> usize {
    ((stack as u64 * 0x9e37_79b9) >> 8) as usize
}
