//! Finding the call stack of an allocation.

mod path;
mod portable;

#[cfg_attr(
    all(
        target_os = "linux",
        any(target_arch = "x86_64", target_arch = "aarch64"),
        not(heaplens_portable)
    ),
    path = "fast/mod.rs"
)]
#[cfg_attr(
    not(all(
        target_os = "linux",
        any(target_arch = "x86_64", target_arch = "aarch64"),
        not(heaplens_portable)
    )),
    path = "elsewhere.rs"
)]
mod platform;

pub(super) use platform::{
    Hint, RulesGuard, Unwinder, allocated, allocated_usually, lock_rules, rules_come_free,
    with_stack,
};
