//! A walk of the live table that holds up only the threads in 64 KiB of the heap at a time.

use super::layers::LAYER_SHIFT;
use super::region::Region;
use super::{ALL_SHARDS, BUCKETS, DIRECTORY, Record, SHARDS};
use crate::record::local::ModeGuard;
use crate::record::word::load_acquire;

/// Visits each block that stays live meanwhile, and some that do not. One inside `realloc` comes
/// with address 0, as does what named heaps have handed out, whose stack is tagged with the heap.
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
        // SAFETY: the lock guards the list, whose members stay in place while they are on it.
        unsafe {
            let mut next = (*shard.state.get()).moves;
            while next as usize != 0 {
                visit(0, (*next).origin().1);
                next = (*(*next).0.get()).next;
            }
            shard.lock.release();
        }
    }
    Some(())
}
