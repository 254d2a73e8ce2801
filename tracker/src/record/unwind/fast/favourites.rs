//! The thread's most frequent stacks, recognised without unwinding.
//!
//! Most programs allocate from a few hundred stacks, in an order that repeats. A **favourite** is
//! a copy of all the checks of one stack (see `check`). The previous stack and the registers
//! suggest a favourite; if its registers and checks hold, it is the stack. So a wrong guess costs
//! time and never correctness.

use super::arch::first_failed_check;
use super::check::{CHECK, Check, terminate};
use super::trail::Trail;
use crate::record::memory::PageVec;

const SLOTS: usize = 1024;
/// Room for about 500 stacks of a release build, or 200 of a dev build.
const STORE_WORDS: usize = 16 << 10;
/// A thread that allocates less than this maps nothing.
const FIRST_REST: u32 = 1000;
/// After this many misses, guessing is judged. If most guesses were wrong, it rests.
const TRIAL_MISSES: u32 = 8 << 10;
const REST: u32 = 128 << 10;
/// One in this many unwound stacks is admitted, which favours the frequent.
const ADMISSION_INTERVAL: u32 = 8;

/// Followed in the store by its checks, innermost first since those differ most often.
#[repr(C)]
struct Favourite {
    sp: usize,
    address: usize,
    needed_fp: usize,
    checks_end: usize,
    hash: u64,
}

/// Addresses of favourites, or 0.
#[derive(Clone, Copy)]
#[repr(C)]
struct Tables {
    guesses: [usize; SLOTS],
    by_hash: [usize; SLOTS],
    store: [usize; STORE_WORDS],
}

pub struct Favourites {
    /// Address of the tables, which exist unless it is resting.
    tables: usize,
    memory: PageVec<Tables>,
    used_words: usize,
    /// How many more stacks are unwound without a guess.
    resting: u32,
    hits: u64,
    misses: u32,
    previous_hash: u64,
    /// The slot of `guesses` that the last guess came from.
    guess: usize,
}

impl Favourites {
    pub const fn new() -> Self {
        Self {
            tables: 0,
            memory: PageVec::new(),
            used_words: 0,
            resting: FIRST_REST,
            hits: 0,
            misses: 0,
            previous_hash: 0,
            guess: 0,
        }
    }

    /// The hash of the stack with these registers if it is the favourite that was expected; else 0.
    ///
    /// # Safety
    /// Every favourite was admitted on the calling thread, whose stack pointer is at most `sp`.
    #[inline(always)]
    pub unsafe fn recognise(&mut self, address: usize, sp: usize, fp: usize, trail: &Trail) -> u64 {
        if self.resting != 0 {
            return 0;
        }
        self.guess = (self.previous_hash as usize ^ sp >> 4 ^ address) & const { SLOTS - 1 };
        // SAFETY: a slot holds 0 or a favourite, whose checks lie between its stack pointer and
        // the end of the thread's stack.
        unsafe {
            let start = (*(self.tables as *const Tables)).guesses[self.guess];
            if start == 0 {
                return 0;
            }
            let it = &*(start as *const Favourite);
            if it.sp != sp
                || it.address != address
                || (it.needed_fp != 0 && it.needed_fp != fp)
                || first_failed_check(trail.stack_base(), start + const { size_of::<Favourite>() })
                    != it.checks_end
            {
                return 0;
            }
            self.previous_hash = it.hash;
            self.hits += 1;
            it.hash
        }
    }

    /// Notes the stack that was unwound after `recognise` failed.
    #[inline(always)]
    pub fn learn(&mut self, hash: u64, trail: &Trail) {
        if self.resting != 0 {
            self.resting -= 1;
            if self.resting == 0 {
                self.start_afresh();
            }
            return;
        }
        self.previous_hash = hash;
        self.misses += 1;
        // SAFETY: the tables are ours, and a slot holds 0 or a favourite.
        unsafe {
            let tables = &mut *(self.tables as *mut Tables);
            let known = tables.by_hash[hash as usize & const { SLOTS - 1 }];
            if known != 0 && (*(known as *const Favourite)).hash == hash {
                tables.guesses[self.guess] = known;
            } else if self.misses & const { ADMISSION_INTERVAL - 1 } == 0 {
                self.admit(hash, trail);
            }
        }
        if self.misses == TRIAL_MISSES {
            if self.hits < TRIAL_MISSES as u64 / 2 {
                self.resting = REST;
            } else if self.used_words == STORE_WORDS {
                // The program may have moved on.
                self.start_afresh();
            }
            (self.hits, self.misses) = (0, 0);
        }
    }

    #[cold]
    fn start_afresh(&mut self) {
        self.used_words = 0;
        if let Some(tables) = self.memory.first_mut() {
            tables.guesses.fill(0);
            tables.by_hash.fill(0);
            return;
        }
        // SAFETY: the tables are integers.
        match unsafe { PageVec::zeroed(1) } {
            Some(memory) => (self.tables, self.memory) = (memory.address(), memory),
            None => self.resting = REST,
        }
    }

    #[cold]
    fn admit(&mut self, hash: u64, trail: &Trail) -> Option<()> {
        let (sp, address, needed_fp, checks) = trail.lasting_proof()?;
        let tables = self.memory.first_mut()?;
        let words = (size_of::<Favourite>() + size_of_val(checks) + CHECK) / size_of::<usize>();
        let Some(room) = tables
            .store
            .get_mut(self.used_words..self.used_words + words)
        else {
            self.used_words = STORE_WORDS;
            return None;
        };
        let start = room.as_mut_ptr() as usize;
        let mut checks_end = start + size_of::<Favourite>();
        // SAFETY: `room` is aligned, and as long as what is written.
        unsafe {
            for check in checks.iter().rev() {
                *(checks_end as *mut Check) = *check;
                checks_end += CHECK;
            }
            terminate(start + size_of::<Favourite>(), checks_end);
            *(start as *mut Favourite) = Favourite {
                sp,
                address,
                needed_fp,
                checks_end,
                hash,
            };
        }
        tables.by_hash[hash as usize % SLOTS] = start;
        self.used_words += words;
        Some(())
    }
}
