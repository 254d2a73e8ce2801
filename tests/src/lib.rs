//! The harness of the whole-program tests.

mod cap;
mod child;
mod compile;
pub mod http;
mod isolate;
mod scratch;
mod tiny_disk;

pub use cap::capped;
pub use child::{command, is_emulated, outcome, run};
pub use compile::{Linkage, compile_plugin, compile_program, compiler, compiler_of, fixture};
pub use isolate::{Isolation, isolated};
pub use scratch::{Scratch, target_folder};
pub use tiny_disk::on_tiny_disk;

/// A count that is too slow to reach without optimisation: the release pass runs all of it.
pub const fn dev_or_release(dev: usize, release: usize) -> usize {
    if cfg!(debug_assertions) { dev } else { release }
}

/// Whether `tests/sanitizers` runs the tests.
pub fn is_sanitized() -> bool {
    std::env::var_os("SANITIZER").is_some()
}

/// A tenth of a count under a sanitizer, which is much slower and does not wait for a crash.
pub fn unless_sanitized(count: usize) -> usize {
    if is_sanitized() { count / 10 } else { count }
}

/// How often to repeat a test of a rare failure: `tests/soak` asks for the long count.
pub fn repetitions(short: usize, long: usize) -> usize {
    match std::env::var_os("SOAK") {
        Some(_) => long,
        None => short,
    }
}
