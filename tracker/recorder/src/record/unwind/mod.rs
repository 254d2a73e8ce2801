//! Finding the call stack of an allocation.

mod frame_list;
mod portable;

#[cfg_attr(
    not(all(
        target_os = "linux",
        any(target_arch = "x86_64", target_arch = "aarch64"),
        not(heaplens_portable)
    )),
    path = "no_fast.rs"
)]
mod fast;

pub(super) use fast::{Hint, RULES, Rules, Unwinder, allocated, allocated_fast, with_stack};
