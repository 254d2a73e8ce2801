//! The threads on which only heaplens runs. Their stacks hold nothing, and their work is not the
//! program's.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

/// Enough for the threads of two monitors and two endpoints, since stopped ones may linger. There
/// is no lock, which a fork or a capture could find held.
static THREADS: [AtomicU64; 12] = [const { AtomicU64::new(0) }; 12];

/// The calling thread is one of them until this is dropped.
pub struct OwnThread(Option<&'static AtomicU64>);

pub fn enter() -> OwnThread {
    let own = key(crate::os::thread_id());
    // A forked child inherits its parent's entries.
    let is_free = |entry: u64| entry >> 32 != own >> 32;
    let take = |slot: &&AtomicU64| {
        let taken = slot.fetch_update(SeqCst, SeqCst, |entry| is_free(entry).then_some(own));
        taken.is_ok()
    };
    OwnThread(THREADS.iter().find(take))
}

impl Drop for OwnThread {
    fn drop(&mut self) {
        self.0.inspect(|slot| slot.store(0, SeqCst));
    }
}

pub fn contains(os_id: u64) -> bool {
    let wanted = key(os_id);
    THREADS.iter().any(|slot| slot.load(SeqCst) == wanted)
}

fn key(os_id: u64) -> u64 {
    u64::from(std::process::id()) << 32 | u64::from(os_id as u32)
}
