//! Pure functions of the model.

pub(crate) mod diff;
pub(crate) mod frames;
pub(crate) mod origin;
pub(crate) mod trend;
pub(crate) mod trim;
pub(crate) mod usage;
