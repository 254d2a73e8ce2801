//! `leaky_app` over jemalloc, with the recipe that gives heaplens jemalloc's own figures.
//! `LEAKY_APP_FIGURES=off` shows what a diagnosis can say without them.

mod driver;
mod service;

use heaplens::{AllocatorFigures, Tracker};
use tikv_jemalloc_ctl::{epoch, stats};
use tikv_jemallocator::Jemalloc;

#[global_allocator]
static ALLOC: Tracker<Jemalloc> = Tracker::new(Jemalloc);

fn jemalloc_figures() -> Option<AllocatorFigures> {
    // jemalloc refreshes its statistics only when asked to.
    epoch::advance().ok()?;
    let in_use = stats::allocated::read().ok()?;
    let footprint = stats::resident::read().ok()?;
    Some(AllocatorFigures::new(in_use as u64, footprint as u64))
}

fn main() -> std::process::ExitCode {
    if std::env::var_os("LEAKY_APP_FIGURES").is_none_or(|value| value != "off") {
        heaplens::set_allocator_figures(jemalloc_figures);
    }
    driver::run()
}
