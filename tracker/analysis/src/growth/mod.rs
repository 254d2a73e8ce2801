//! Connects snapshots to `trend`: makes the censuses that it judges, and turns the growth that it
//! finds back into findings. Both checks and the diagnosis of a run use it.

mod dated;
mod loss;
mod places;

pub use self::dated::{DatedHeap, Work};
pub use self::loss::add_rate_of_loss;
pub use self::places::Places;
