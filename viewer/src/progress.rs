//! A progress bar on standard error, if that is a terminal and the work is long.

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anstream::{AutoStream, ColorChoice};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// Work that ends sooner shows nothing.
const DELAY: Duration = Duration::from_millis(300);
const TICK: Duration = Duration::from_millis(100);

/// Dropping it clears the bar, so drop it before printing.
pub struct Progress {
    bar: ProgressBar,
    ticker: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Progress {
    /// `verb` is one word, such as `Reading`. Work of one step gets a spinner.
    pub fn new(verb: &'static str, steps: usize) -> Self {
        let template = match steps {
            0 | 1 => "{prefix:>12.cyan.bold} {spinner} {wide_msg}",
            _ => "{prefix:>12.cyan.bold} [{bar:25}] {pos}/{len} {spinner} {wide_msg}",
        };
        let template = match AutoStream::choice(&io::stderr()) {
            ColorChoice::Never => &template.replace(".cyan.bold", ""),
            _ => template,
        };
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let bar = ProgressBar::with_draw_target(Some(steps as u64), ProgressDrawTarget::hidden())
            .with_style(style.progress_chars("=> "))
            .with_prefix(verb);
        let (stop, stopped) = mpsc::channel();
        let shown = bar.clone();
        let ticker = thread::Builder::new().spawn(move || {
            let goes_on = |time| stopped.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
            if goes_on(DELAY) {
                shown.set_draw_target(ProgressDrawTarget::stderr());
                shown.tick();
                while goes_on(TICK) {
                    shown.tick();
                }
            }
        });
        let ticker = ticker.ok().map(|ticker| (stop, ticker));
        Self { bar, ticker }
    }

    /// Does one of the steps. `what` must be printable.
    pub fn step<T>(&self, what: impl Into<String>, work: impl FnOnce() -> T) -> T {
        self.bar.set_message(what.into());
        let result = work();
        self.bar.inc(1);
        result
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((stop, ticker)) = self.ticker.take() {
            drop(stop);
            let _ = ticker.join();
        }
        self.bar.finish_and_clear();
    }
}
