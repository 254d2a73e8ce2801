//! Snapshots and diffs as text, JSON, folded stacks and flamegraphs.

mod checked;
pub mod churn;
pub mod escape;
#[cfg(feature = "flamegraph")]
pub mod flamegraph;
pub mod folded;
pub mod heaps;
pub mod json;
pub mod listing;
pub mod memory;
pub mod memory_estimate;
#[cfg(feature = "remote")]
pub mod metrics;
pub mod out_of_memory;
pub mod outcome;
pub mod peak;
#[cfg(feature = "remote")]
pub mod pprof;
pub mod sections;
pub mod style;
pub mod table;
pub mod tasks;
pub mod text;
pub mod waste;
pub mod wording;

pub use self::checked::ExportError;
pub use self::escape::{printable, shortened};
