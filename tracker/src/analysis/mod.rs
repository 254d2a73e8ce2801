//! Pure functions of the model.

pub(crate) mod culprit;
#[cfg(feature = "__viewer")]
pub(crate) mod diagnosis;
pub(crate) mod diff;
pub(crate) mod figures;
pub(crate) mod frames;
pub(crate) mod generations;
pub(crate) mod graph;
pub(crate) mod kinds;
pub(crate) mod memory;
#[cfg(feature = "__viewer")]
pub(crate) mod moved;
pub(crate) mod origin;
pub(crate) mod survivors;
pub(crate) mod trend;
pub(crate) mod trim;
pub(crate) mod types;
pub(crate) mod usage;
