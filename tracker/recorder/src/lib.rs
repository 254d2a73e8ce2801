//! What runs inside the allocator.
//!
//! [`record`] has the hook, the unwinder, the table of live blocks and the scopes. [`os`] has what
//! they need of the system.

pub mod os;
pub mod record;
