//! Sites and their frames.

use serde::Serialize;

use crate::blame;
use crate::frames::{FrameTable, NamedFrame};
use crate::model::stacks::StackId;
use crate::origin::Origin;

#[derive(Serialize)]
pub(super) struct Site<'a, F> {
    #[serde(flatten)]
    figures: F,
    own_frame: Option<Frame<'a>>,
    stack: Vec<usize>,
    truncated: bool,
}

impl<'a, F> Site<'a, F> {
    /// The frames of `table` start at `first_id` in the document's list of frames.
    pub fn new(figures: F, table: &'a FrameTable, first_id: usize, stack: StackId) -> Self {
        let frames: Vec<_> = table.frames(stack).collect();
        let has_gap = frames.iter().any(|frame| frame.origin == Origin::Gap);
        Self {
            figures,
            own_frame: blame::blamed_frame(&frames).map(|index| frames[index].into()),
            stack: frames.iter().map(|frame| first_id + frame.id).collect(),
            truncated: has_gap || stack == StackId::EMPTY,
        }
    }
}

#[derive(Serialize)]
pub struct Frame<'a> {
    file: Option<&'a str>,
    function: Option<&'a str>,
    line: Option<u32>,
    module: Option<&'a str>,
    offset: Option<String>,
    origin: &'a str,
}

impl<'a> From<&'a NamedFrame> for Frame<'a> {
    fn from(frame: &'a NamedFrame) -> Self {
        Self {
            file: frame.source.file.as_deref(),
            function: frame.source.function.as_deref(),
            line: frame.source.line,
            module: frame.module.as_deref(),
            offset: (frame.origin != Origin::Gap).then(|| format!("{:#x}", frame.offset)),
            origin: frame.origin.key(),
        }
    }
}
