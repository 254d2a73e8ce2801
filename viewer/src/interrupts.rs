//! Catches Ctrl-C, SIGTERM and a terminal's hangup, so that a loop can poll for them.

use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use anyhow::{Result, anyhow};
use heaplens_inspect::os::signal::{hangup_signal, send_signal};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// A handler cannot be taken back, so they are registered once.
static FLAGS: LazyLock<io::Result<Flags>> = LazyLock::new(|| {
    let flags = Flags::default();
    for signal in [SIGINT, SIGTERM].into_iter().chain(hangup_signal()) {
        flag::register_conditional_default(signal, Arc::clone(&flags.is_fatal))?;
        flag::register_usize(signal, Arc::clone(&flags.caught), signal as usize)?;
    }
    Ok(flags)
});

static HAS_TAKEN_ANY: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
struct Flags {
    caught: Arc<AtomicUsize>,
    is_fatal: Arc<AtomicBool>,
}

/// Once it is dropped, the signals end the program again. There is one at a time.
pub struct Interrupts(&'static Flags);

impl Interrupts {
    pub fn catch() -> Result<Self> {
        let flags = FLAGS.as_ref();
        let flags = flags.map_err(|cause| anyhow!("cannot handle signals: {cause}"))?;
        flags.caught.store(0, Ordering::Relaxed);
        flags.is_fatal.store(false, Ordering::Relaxed);
        Ok(Self(flags))
    }

    /// The latest signal since the last call.
    pub fn take(&self) -> Option<i32> {
        let signal = self.0.caught.swap(0, Ordering::Relaxed) as i32;
        HAS_TAKEN_ANY.fetch_or(signal != 0, Ordering::Relaxed);
        Some(signal).filter(|&signal| signal != 0)
    }

    /// Whether an earlier step was interrupted.
    pub fn has_taken_any() -> bool {
        HAS_TAKEN_ANY.load(Ordering::Relaxed)
    }

    /// Takes the latest signal, and sees to it that the child of this id has it too.
    pub fn forward_to(&self, child: u32) -> Option<i32> {
        let signal = self.take()?;
        // A terminal sends Ctrl-C to the child too, and a second one would cut its clean-up short.
        let has_terminal = io::stdin().is_terminal() || io::stderr().is_terminal();
        if signal != SIGINT || !has_terminal {
            send_signal(child, signal);
        }
        Some(signal)
    }
}

impl Drop for Interrupts {
    fn drop(&mut self) {
        self.0.is_fatal.store(true, Ordering::Relaxed);
    }
}
