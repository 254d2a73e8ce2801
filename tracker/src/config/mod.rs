//! What users write to set heaplens up: environment variables, their values, and small text files.

pub(crate) mod size;
pub(crate) mod size_argument;
pub(crate) mod text_file;
pub(crate) mod values;
pub(crate) mod variables;
