//! Holding back `realloc`s, so that a capture finds a moment when none is under way.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::local::{Mode, local};
use crate::os;

/// 1 while they are held back.
pub(super) static HELD: AtomicUsize = AtomicUsize::new(0);

/// While it lives, the program's threads wait before they begin a `realloc`.
pub struct HeldReallocs(());

impl HeldReallocs {
    pub fn hold() -> Self {
        HELD.store(1, Ordering::SeqCst);
        Self(())
    }
}

impl Drop for HeldReallocs {
    fn drop(&mut self) {
        release();
    }
}

pub(super) fn release() {
    HELD.store(0, Ordering::SeqCst);
}

#[cold]
pub(super) fn wait() {
    // SAFETY: only this thread uses its `Local`.
    let is_user_code = unsafe { matches!((*local()).mode, Mode::Recording | Mode::Unlisted) };
    while is_user_code && HELD.load(Ordering::Relaxed) != 0 {
        os::sleep_micros(100);
    }
}
