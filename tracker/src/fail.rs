//! How an assertion of ours fails.

use std::{env, panic};

use heaplens_inspect::capture::memory_needs;
use heaplens_recorder::record::{own_memory, own_stack};

/// What std needs of the stack to print a backtrace, with a margin.
const BACKTRACE_STACK_BYTES: usize = 48 << 10;

/// Panics with `message`. If std runs out of memory while it prints a backtrace, it aborts or
/// deadlocks. So when memory is short, this unwinds without calling the panic hook.
#[cold]
#[track_caller]
pub(crate) fn fail(message: String) -> ! {
    let wants_backtrace = || env::var_os("RUST_BACKTRACE").is_some_and(|value| value != "0");
    let has_stack = own_stack::bytes_left().is_none_or(|bytes| bytes >= BACKTRACE_STACK_BYTES);
    if own_memory(|| !wants_backtrace() || has_stack && memory_needs::for_backtrace().is_ok()) {
        panic!("{message}");
    }
    let place = panic::Location::caller();
    eprintln!("\nfailed at {place}:\n{message}\nnote: not enough memory is left for a backtrace");
    panic::resume_unwind(Box::new(message))
}
