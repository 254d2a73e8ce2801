//! Finding a moment at which the recorder knows where every block is.

use heaplens_recorder::record::{HeldReallocs, LockedRecorder};

use crate::capture::recorder::{Lengths, RecorderCopy};
use crate::capture::{CaptureError, freeze};
use crate::os::sleep_micros;

pub(super) const STAYED_INSIDE: &str = "a thread stayed inside realloc";
/// Each is a little longer than the last: two seconds in all.
const MAX_WAITS_FOR_REALLOC: u32 = 200;

pub(super) fn is_reallocating(frozen: &LockedRecorder) -> bool {
    let mut is_any = false;
    frozen.for_each_moving_block(|_, record| is_any |= !record.is_own());
    is_any
}

/// Inside `realloc`, a block's contents are at an address that the recorder does not know yet.
pub(super) fn freeze_between_reallocs(
    copy: &mut RecorderCopy,
) -> Result<LockedRecorder, CaptureError> {
    let _held = HeldReallocs::hold();
    let mut waits = 0;
    loop {
        let frozen = freeze()?;
        let needed = Lengths::without_blocks(&frozen);
        if !copy.has_capacity(&needed) {
            drop(frozen);
            copy.reserve(&needed)?;
        } else if waits < MAX_WAITS_FOR_REALLOC && is_reallocating(&frozen) {
            drop(frozen);
            waits += 1;
            sleep_micros(waits * 100);
        } else {
            return Ok(frozen);
        }
    }
}
