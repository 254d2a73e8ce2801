//! What the program tells us: its load, its memory limit and its allocator's figures.

use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};
use std::time::Duration;

use crate::model::counters::{Counter, Counters};

/// What an allocator says of itself, for [`set_allocator_figures`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AllocatorFigures {
    pub(super) in_use: u64,
    pub(super) free: u64,
}

impl AllocatorFigures {
    /// From the bytes that it has handed out, and the bytes that it keeps in memory, those included.
    pub fn new(in_use: u64, footprint: u64) -> Self {
        Self {
            in_use,
            free: footprint.saturating_sub(in_use),
        }
    }
}

type Hook = fn() -> Option<AllocatorFigures>;

static HOOK: AtomicPtr<()> = AtomicPtr::new(std::ptr::null_mut());

/// Tells heaplens how to ask the allocator inside the [`Tracker`](crate::Tracker) for its figures.
///
/// glibc's `malloc` needs none. With another allocator and no figures, fragmentation and its own
/// overhead show as unattributed. `read` is called for every snapshot and every sample, on any
/// thread. `docs/counters.md` has the recipe for jemalloc.
pub fn set_allocator_figures(read: fn() -> Option<AllocatorFigures>) {
    HOOK.store(read as *mut (), Ordering::Release);
}

pub(super) fn allocator_figures() -> Option<AllocatorFigures> {
    // SAFETY: the pointer is null or a `Hook`.
    let hook =
        unsafe { std::mem::transmute::<*mut (), Option<Hook>>(HOOK.load(Ordering::Acquire)) };
    crate::record::users_memory(hook?)
}

/// 0 for none.
static MEMORY_LIMIT: AtomicU64 = AtomicU64::new(0);

pub(crate) fn set_memory_limit(bytes: Option<u64>) {
    MEMORY_LIMIT.store(bytes.unwrap_or(0), Ordering::Relaxed);
}

static REQUESTS: AtomicU64 = AtomicU64::new(0);
static TIMED_REQUESTS: AtomicU64 = AtomicU64::new(0);
static RESPONSE_NANOS: AtomicU64 = AtomicU64::new(0);

pub(crate) fn count_requests(count: u64) {
    REQUESTS.fetch_add(count, Ordering::Relaxed);
}

pub(crate) fn time_request(response_time: Duration) {
    count_requests(1);
    TIMED_REQUESTS.fetch_add(1, Ordering::Relaxed);
    RESPONSE_NANOS.fetch_add(response_time.as_nanos() as u64, Ordering::Relaxed);
}

/// A program that has reported nothing has no known load, which is not a load of zero.
pub(super) fn add(counters: &mut Counters) {
    let limit = MEMORY_LIMIT.load(Ordering::Relaxed);
    counters.set(Counter::DeclaredLimit, (limit > 0).then_some(limit));
    let [requests, timed, nanos] =
        [&REQUESTS, &TIMED_REQUESTS, &RESPONSE_NANOS].map(|it| it.load(Ordering::Relaxed));
    counters.set(Counter::Requests, (requests > 0).then_some(requests));
    counters.set(Counter::TimedRequests, (timed > 0).then_some(timed));
    counters.set(Counter::ResponseTime, (timed > 0).then_some(nanos));
}
