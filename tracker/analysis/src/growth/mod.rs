//! Connects snapshots to `trend`: makes the censuses that it judges, and turns the growth that it
//! finds back into findings. Both checks and the diagnosis of a run use it.

mod by_round;
mod collections;
mod loss;

pub use self::by_round::{HeapByRound, Work};
pub use self::collections::Collections;
pub use self::loss::add_rate_of_loss;
