//! Finding the call stack of an allocation.

mod frame_list;
mod portable;

#[cfg_attr(
    not(all(
        any(
            all(target_arch = "x86_64", any(target_os = "linux", windows)),
            all(target_arch = "aarch64", any(target_os = "linux", target_os = "macos"))
        ),
        not(heaplens_portable)
    )),
    path = "no_fast.rs"
)]
mod fast;

pub(super) use fast::{Hint, RULES, Rules, Unwinder, allocated, allocated_fast, with_stack};
