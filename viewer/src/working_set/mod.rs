//! What makes a program's memory resident: `faults` says who touches which pages, and `order` packs
//! the code that runs. Both watch the program from outside.

mod elf;
mod events;
mod faults;
mod launch;
mod order;
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod processor;

pub use self::faults::faults;
pub use self::launch::launch;
pub use self::order::{check_order, order};
