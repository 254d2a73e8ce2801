//! What code addresses are called in the source.

use std::collections::HashMap;
use std::sync::Arc;

use super::stacks::Location;

/// The source frames of some locations of one `Stacks`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Names {
    /// Innermost first, inlined calls included, without the tracker's own frames (so a list can
    /// be empty). An address with no name has one frame that is all `None`. Gaps have no entry.
    pub frames: HashMap<Location, Arc<[SourceFrame]>>,
    /// One line that says why names or lines are missing and how to get them.
    pub advice: Option<String>,
}

/// One call in the source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct SourceFrame {
    /// Demangled, without hashes.
    pub function: Option<Arc<str>>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
}
