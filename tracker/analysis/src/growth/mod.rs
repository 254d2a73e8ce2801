//! From snapshots to the looks that `analysis::trend` judges, and from its leaks back to findings.
//! Checks and runs share it.

mod dated;
mod loss;
mod places;

pub use self::dated::{DatedHeap, Work};
pub use self::loss::add_rate_of_loss;
pub use self::places::Places;
