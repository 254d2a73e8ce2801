//! A walk of the live table that locks one shard at a time, so that most threads keep running.

use super::layers::LAYER_SHIFT;
use super::region::Region;
use super::{ALL_SHARDS, BUCKETS, DIRECTORY, Record, SHARDS};
use crate::record::intrinsics::load_acquire;
use crate::record::local::ModeGuard;

/// Visits each block that stays live during the walk, and some that do not. Moves, and the marks
/// that are handed out, come with address 0. A mark's stack tells its heap.
///
/// `visit` must not allocate. `None` if the thread was interrupted inside the recorder.
pub fn for_each_block_rolling(mut visit: impl FnMut(usize, Record)) -> Option<()> {
    let _busy = ModeGuard::enter_busy()?;
    let mut bucket = 0;
    while bucket < BUCKETS {
        let shard = &ALL_SHARDS[bucket & const { SHARDS - 1 }];
        let mut next_region = load_acquire(&DIRECTORY[bucket]);
        while next_region != 0 {
            shard.lock.acquire();
            // SAFETY: a published region is never freed, and the lock guards its entries.
            unsafe {
                let region = &*(next_region as *const Region);
                let has_marks = region.key >> LAYER_SHIFT != 0;
                region.for_each(&mut |address, record| {
                    if !has_marks {
                        visit(address, record);
                    } else if record.is_listed() {
                        visit(0, record);
                    }
                });
                next_region = region.next;
                shard.lock.release();
            }
        }
        bucket += 1;
    }
    for shard in &ALL_SHARDS {
        shard.lock.acquire();
        // SAFETY: the shard's lock was just acquired.
        unsafe {
            shard.for_each_move(&mut |_, record| visit(0, record));
            shard.lock.release();
        }
    }
    Some(())
}
