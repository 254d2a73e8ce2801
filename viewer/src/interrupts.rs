//! Catches Ctrl-C and SIGTERM, so that a loop can poll for them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use anyhow::{Context, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// Once it is dropped, the signals end the program again.
pub struct Interrupts {
    caught: Arc<AtomicUsize>,
    is_over: Arc<AtomicBool>,
}

impl Interrupts {
    pub fn catch() -> Result<Self> {
        let (caught, is_over) = (Arc::default(), Arc::default());
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_default(signal, Arc::clone(&is_over))
                .and_then(|_| flag::register_usize(signal, Arc::clone(&caught), signal as usize))
                .context("cannot handle signals")?;
        }
        Ok(Self { caught, is_over })
    }

    /// The latest signal since the last call.
    pub fn take(&self) -> Option<i32> {
        Some(self.caught.swap(0, Ordering::Relaxed) as i32).filter(|&signal| signal != 0)
    }
}

impl Drop for Interrupts {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Relaxed);
    }
}
