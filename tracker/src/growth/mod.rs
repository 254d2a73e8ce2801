//! From snapshots to the looks that `analysis::trend` judges, and from its leaks back to findings.
//! Checks and runs share it.
//!
//! Everything here allocates, so call it inside `own_memory`.

mod dated;
mod loss;
mod places;

pub(crate) use self::dated::{DatedHeap, Work};
pub(crate) use self::loss::add_rate_of_loss;
pub(crate) use self::places::Places;
