//! What the program tells us: its load, its memory limit and its allocator's figures.

use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};
use std::time::Duration;

use heaplens_analysis::model::counters::{Counter, Counters};

/// What an allocator says of itself, for [`set_allocator_figures`].
///
/// ```
/// use heaplens::AllocatorFigures;
///
/// let (compact, fragmented) = (AllocatorFigures::new(900, 1000), AllocatorFigures::new(900, 9000));
/// assert_ne!(compact, fragmented);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AllocatorFigures {
    pub(super) in_use: u64,
    pub(super) free: u64,
}

impl AllocatorFigures {
    /// From the bytes that it has handed out, and the bytes that it keeps in memory, those included.
    ///
    /// ```
    /// use heaplens::AllocatorFigures;
    ///
    /// // A footprint counts as no less than what is in use.
    /// assert_eq!(AllocatorFigures::new(5000, 4096), AllocatorFigures::new(5000, 5000));
    /// ```
    pub fn new(in_use: u64, footprint: u64) -> Self {
        Self {
            in_use,
            free: footprint.saturating_sub(in_use),
        }
    }
}

type Hook = fn() -> Option<AllocatorFigures>;

static HOOK: AtomicPtr<()> = AtomicPtr::new(std::ptr::null_mut());

/// Tells heaplens how to ask the allocator inside the `Tracker` for its figures.
///
/// Over glibc's `malloc` its own figures are used instead. With another allocator and no figures,
/// fragmentation and its own overhead show as unattributed. `read` is called for every snapshot and
/// every sample, on any thread. `docs/counters.md` has the recipe for jemalloc.
///
/// ```standalone_crate
/// # use std::alloc::{GlobalAlloc, Layout};
/// # use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
/// # static mut MEMORY: [u8; 1 << 26] = [0; 1 << 26];
/// # struct Bump(AtomicUsize);
/// # unsafe impl GlobalAlloc for Bump {
/// #     unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
/// #         let start = self.0.fetch_add(layout.size() + layout.align(), Relaxed);
/// #         let block = (&raw mut MEMORY).cast::<u8>().wrapping_add(start);
/// #         let fits = start + layout.size() + layout.align() <= 1 << 26;
/// #         if fits { block.wrapping_add(block.align_offset(layout.align())) } else { 0 as _ }
/// #     }
/// #     unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
/// # }
/// # impl Bump {
/// #     const fn new() -> Self { Self(AtomicUsize::new(0)) }
/// #     fn used(&self) -> u64 { self.0.load(Relaxed) as u64 }
/// # }
/// use heaplens::{AllocatorFigures, Counter, Tracker};
///
/// #[global_allocator]
/// static ALLOC: Tracker<Bump> = Tracker::new(Bump::new());
///
/// heaplens::set_allocator_figures(|| Some(AllocatorFigures::new(ALLOC.inner().used(), 64 << 20)));
/// assert!(heaplens::snapshot().counter(Counter::AllocatorFree) > Some(32 << 20));
/// ```
pub fn set_allocator_figures(read: fn() -> Option<AllocatorFigures>) {
    HOOK.store(read as *mut (), Ordering::Release);
}

pub(super) fn allocator_figures() -> Option<AllocatorFigures> {
    // SAFETY: only `set_allocator_figures` stores here, so it is a `Hook`, or null for `None`.
    let hook =
        unsafe { std::mem::transmute::<*mut (), Option<Hook>>(HOOK.load(Ordering::Acquire)) };
    heaplens_recorder::record::user_memory(hook?)
}

/// 0 for none.
static MEMORY_LIMIT: AtomicU64 = AtomicU64::new(0);

pub fn set_memory_limit(bytes: Option<u64>) {
    MEMORY_LIMIT.store(bytes.unwrap_or(0), Ordering::Relaxed);
}

static REQUESTS: AtomicU64 = AtomicU64::new(0);
static TIMED_REQUESTS: AtomicU64 = AtomicU64::new(0);
static RESPONSE_NANOS: AtomicU64 = AtomicU64::new(0);

pub fn count_requests(count: u64) {
    REQUESTS.fetch_add(count, Ordering::Relaxed);
}

pub fn time_request(response_time: Duration) {
    count_requests(1);
    TIMED_REQUESTS.fetch_add(1, Ordering::Relaxed);
    RESPONSE_NANOS.fetch_add(response_time.as_nanos() as u64, Ordering::Relaxed);
}

/// A program that has reported nothing has no known load, which is not a load of zero.
pub(super) fn add(counters: &mut Counters) {
    let limit = MEMORY_LIMIT.load(Ordering::Relaxed);
    counters.set(Counter::DeclaredLimit, (limit > 0).then_some(limit));
    let [requests, timed, nanos] =
        [&REQUESTS, &TIMED_REQUESTS, &RESPONSE_NANOS].map(|total| total.load(Ordering::Relaxed));
    counters.set(Counter::Requests, (requests > 0).then_some(requests));
    counters.set(Counter::TimedRequests, (timed > 0).then_some(timed));
    counters.set(Counter::ResponseTime, (timed > 0).then_some(nanos));
}
