//! What users write to set heaplens up: sizes, and small text files.

pub(crate) mod size;
pub(crate) mod size_argument;
pub(crate) mod text_file;
