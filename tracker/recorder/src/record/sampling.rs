//! Recording only some blocks: none in a pause, and a sample by bytes in production.
//!
//! What a scope allocates is always recorded, so that its figures stay exact.

use std::sync::atomic::{AtomicUsize, Ordering};

use heaplens_common::sampling::{MAX_INTERVAL, estimate, mix, unit_fraction};

use super::flags::{FLAGS, IS_SAMPLING};
use super::live::{Move, Place};
use super::live_bytes;
use super::local::{Local, Mode, ModeGuard, Phase, local};
use super::owners::{SAMPLED, SCOPED};
use super::sites::Site;
use super::totals::Totals;
use crate::os;

/// The mean number of bytes between two picks; 0 until sampling starts.
static INTERVAL: AtomicUsize = AtomicUsize::new(0);

pub fn sample_interval() -> u64 {
    INTERVAL.load(Ordering::SeqCst) as u64
}

/// The error is the other interval that is in force already.
pub fn start_sampling(interval: u64) -> Result<(), u64> {
    let interval = interval.clamp(1, MAX_INTERVAL) as usize;
    match INTERVAL.compare_exchange(0, interval, Ordering::SeqCst, Ordering::SeqCst) {
        Err(other) if other != interval => Err(other as u64),
        _ => {
            FLAGS.fetch_or(IS_SAMPLING, Ordering::SeqCst);
            Ok(())
        }
    }
}

/// One thread's countdown to its next sampled byte.
pub(super) struct Countdown {
    /// How many bytes may be allocated before it.
    left: usize,
    is_drawn: bool,
    /// 0 before the first draw.
    random: u64,
}

impl Countdown {
    pub const NEW: Self = Self {
        left: 0,
        is_drawn: false,
        random: 0,
    };

    /// Sends the thread's next allocation to [`choose`]. A new draw is as good as the old one.
    pub fn cancel(&mut self) {
        (self.left, self.is_drawn) = (0, false);
    }

    /// During a pause, lets the thread's next 256 KiB of allocations skip the hook.
    pub fn skip_ahead(&mut self) {
        if !self.is_drawn && sample_interval() == 0 {
            self.left = 256 << 10;
        }
    }

    fn draw(&mut self) {
        if self.random == 0 {
            static SEEDS: AtomicUsize = AtomicUsize::new(0);
            let seed =
                SEEDS.fetch_add(1, Ordering::Relaxed) as u64 ^ u64::from(std::process::id()) << 32;
            self.random = mix(seed) ^ &raw const *self as u64 ^ u64::from(os::coarse_tick());
        }
        self.random = self.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let steps = -(1.0 - unit_fraction(mix(self.random))).ln();
        (self.left, self.is_drawn) = ((steps * sample_interval() as f64) as usize, true);
    }
}

/// Whether a new block needs no call of the hook, in a pause or while sampling. The countdown is 0
/// unless the thread is running, in no scope and in the mode `Recording`.
#[inline(always)]
pub(super) fn skips_hook(block: usize, size: usize) -> bool {
    let local = local();
    // SAFETY: only this thread uses its `Local`. A signal handler that allocates in between can
    // only move a pick.
    unsafe {
        let is_passed = size <= (*local).countdown.left && block != 0;
        if is_passed {
            (*local).countdown.left -= size;
        }
        is_passed
    }
}

/// Whether a block may have a record, or its free is the one that names the thread's parent.
#[inline(always)]
pub(super) fn needs_hook_to_free(address: usize) -> bool {
    // SAFETY: only this thread uses its `Local`.
    Place::of(address).may_be_recorded() || matches!(unsafe { (*local()).phase }, Phase::New)
}

/// A bound three standard deviations below an estimate of the live bytes. The peak of the estimates
/// themselves would rise on their noise alone.
pub(super) fn lower_bound(live: isize) -> isize {
    live - (3.0 * (live.max(0) as f64 * sample_interval() as f64).sqrt()) as isize
}

pub(super) enum Choice {
    Skip,
    Exact,
    Sample,
}

/// What becomes of a block while sampling. A move that leads to a skipped block is ended.
///
/// # Safety
/// `local` is the calling thread's, which is `Recording`.
#[cold]
pub(super) unsafe fn choose(local: *mut Local, size: usize, moving: Option<&Move>) -> Choice {
    let _busy = ModeGuard::enter(Mode::Busy);
    // SAFETY: only this thread uses its `Local`, and the move ends under its shard's lock.
    unsafe {
        if (*local).phase == Phase::New {
            (*local).phase = Phase::Running;
        }
        let countdown = &mut (*local).countdown;
        if (*local).identity.owner >= SCOPED {
            countdown.cancel();
            return Choice::Exact;
        }
        if !countdown.is_drawn {
            countdown.draw();
        }
        if size > countdown.left {
            countdown.draw();
            return Choice::Sample;
        }
        countdown.left -= size;
        if let Some(moving) = moving {
            let old = Place::of(moving.origin().0);
            old.shard.lock.acquire();
            old.end_move(moving);
            old.shard.lock.release();
        }
        Choice::Skip
    }
}

/// Adds the unsampled blocks that a sample represents to its site's totals, and returns its owner.
///
/// # Safety
/// `local` and `site` are the calling thread's, which is `Busy`, attached and holds no lock.
#[cold]
pub(super) unsafe fn as_sample(
    local: *mut Local,
    site: *mut Site,
    address: usize,
    size: usize,
) -> u32 {
    // SAFETY: `local` and `site` are this thread's, and the totals change under a shard's lock.
    unsafe {
        let (bytes, blocks) = estimate(size as u64, sample_interval(), !(*local).countdown.random);
        let shard = Place::of(address).shard;
        shard.lock.acquire();
        let mut unsampled = Totals::new((*site).stack);
        (unsampled.bytes, unsampled.blocks) = (bytes - size as u64, blocks - 1);
        let totals = &mut (*(*local).workspace).totals;
        if totals.has_row(&*site) || totals.give_row(&mut *site) {
            totals.change(&unsampled);
        }
        shard.lock.release();
        (*local).identity.owner | SCOPED | SAMPLED
    }
}

/// Adds (`sign` 1) or subtracts (-1) the unsampled bytes that a sampled block represents, in the
/// process's live bytes.
#[cold]
pub(super) fn count_unsampled(size: u64, sign: isize) {
    live_bytes::add(sign * (estimate(size, sample_interval(), 0).0 - size) as isize);
}
