//! Chooses what is tracked: pauses, untracked code and threads, and sampling.

use std::ffi::{CStr, c_int};
use std::io;
use std::thread::{self, JoinHandle};

use heaplens_inspect::capture::own_threads;
use heaplens_inspect::os;
use heaplens_recorder::record::{self, STATUS};

use crate::Size;
use crate::config::values::{self, InvalidValue};
use crate::config::variables::{Environment, HEAPLENS_SAMPLE};
use crate::error::{Cause, Error};

/// Stops recording new blocks, on every thread, until [`resume`].
///
/// Blocks that are already recorded are still followed through `realloc`, and removed when they
/// are freed. Every later snapshot says that it may lack blocks.
///
/// ```
/// # use with_tracker as _;
/// let before = heaplens::snapshot();
/// heaplens::pause();
/// let table = vec![0u8; 1 << 20];
/// heaplens::resume();
/// assert_eq!(heaplens::snapshot().diff(&before).bytes(), 0);
/// ```
pub fn pause() {
    STATUS.set_paused(true);
}

/// Records new blocks again after [`pause`]. Pauses do not nest: one call ends any number.
///
/// ```
/// # use with_tracker as _;
/// heaplens::pause();
/// heaplens::resume();
/// let (_table, usage) = heaplens::measure(|| vec![0u8; 100]);
/// assert_eq!(usage.live_bytes(), 100);
/// ```
pub fn resume() {
    STATUS.set_paused(false);
}

/// Whether [`pause`] is in force.
///
/// ```
/// # use with_tracker as _;
/// assert!(!heaplens::is_paused());
/// heaplens::pause();
/// assert!(heaplens::is_paused());
/// ```
pub fn is_paused() -> bool {
    STATUS.is_paused()
}

/// Runs `work`, and leaves the blocks that it allocates on this thread out of every snapshot.
///
/// Other threads are tracked as usual. A hidden block that is later grown outside the closure is
/// tracked from then on.
///
/// ```
/// # use with_tracker as _;
/// let before = heaplens::snapshot();
/// let fixture = heaplens::untracked(|| vec![0u8; 1 << 20]);
/// assert_eq!(heaplens::snapshot().diff(&before).bytes(), 0);
/// ```
pub fn untracked<R>(work: impl FnOnce() -> R) -> R {
    record::unlisted(work)
}

/// Starts a thread whose allocations are heaplens's own, and which blocks all of the program's
/// signals but `signal`. Call it inside `own_memory`.
pub(crate) fn spawn_untracked(
    name: &'static CStr,
    signal: Option<c_int>,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let run = move || {
        // `Builder::name` would copy the name on the new thread, as a block of the program's.
        os::name_own_thread(name);
        let _registration = own_threads::enter();
        record::own_memory(work);
    };
    os::handlers::with_signals_blocked(signal, || thread::Builder::new().spawn(run))
}

/// From now on records only about one block for every `interval` allocated, such as `"512 KiB"`,
/// which is cheap enough for production. `HEAPLENS_SAMPLE` does the same from the start.
///
/// Totals, sites and types become unbiased estimates, and reports say so. Instances are the sampled
/// blocks alone. What a [`Scope`](crate::Scope) allocates is still recorded in full. References,
/// leak tests and checks are refused, and the marks of custom allocators are ignored. It lasts
/// until the process ends.
///
/// # Errors
///
/// If `interval` is not a size from 1 B to 1 GiB, or sampling has already started with another.
///
/// ```
/// # use with_tracker as _;
/// heaplens::start_sampling("4 KiB")?;
/// let rows = vec![vec![0u8; 1000]; 10_000];
/// let heap = heaplens::snapshot();
/// assert!((8_000_000..12_000_000).contains(&heap.sites().next().unwrap().bytes()));
/// assert_eq!(heap.gaps().sample_interval(), Some(4096));
/// # Ok::<(), heaplens::Error>(())
/// ```
pub fn start_sampling(interval: impl Size) -> Result<(), Error> {
    record::own_memory(|| {
        let text = interval.to_string();
        values::bytes(&text)
            .and_then(values::check_sample_interval)
            .and_then(sample_every)
            .map_err(|cause| Cause::Sampling(text, cause).into())
    })
}

pub(crate) fn start_sampling_from(environment: &mut Environment) {
    if let Some(Some(bytes)) = environment.get(&HEAPLENS_SAMPLE)
        && let Err(cause) = sample_every(bytes)
    {
        environment.refuse(&HEAPLENS_SAMPLE, cause);
    }
}

fn sample_every(bytes: u64) -> Result<(), InvalidValue> {
    record::start_sampling(bytes).map_err(InvalidValue::AlreadySampled)
}
