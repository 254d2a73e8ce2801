//! Which frames of a stack are worth showing. Each function takes and gives them innermost first.

use super::frames::{FrameTable, NamedFrame};
use super::origin::Origin;
use crate::model::stacks::StackId;

/// The frame to blame: the innermost of those closest to being the user's own.
pub fn blamed_frame(frames: &[&NamedFrame]) -> Option<usize> {
    let mut blamed = None;
    let mut best = Origin::Gap;
    for (at, frame) in frames.iter().enumerate() {
        if frame.origin > best {
            (blamed, best) = (Some(at), frame.origin);
            if best == Origin::User {
                break;
            }
        }
    }
    blamed
}

impl FrameTable {
    /// The [`blamed_frame`] of one of its stacks.
    pub fn blamed(&self, stack: StackId) -> Option<&NamedFrame> {
        let frames: Vec<_> = self.frames(stack).collect();
        blamed_frame(&frames).map(|at| frames[at])
    }
}

/// The library function through which the frame at `caller` allocated.
pub fn call_made_by<'a>(frames: &[&'a NamedFrame], caller: usize) -> Option<&'a NamedFrame> {
    let callees = frames[..caller].iter().rev();
    let mut contiguous = callees.take_while(|frame| frame.origin != Origin::Gap);
    contiguous
        .find(|frame| frame.origin != Origin::Runtime)
        .copied()
}

/// The innermost frame of a dependency, if the frame at `caller` allocated through one.
pub fn in_dependency<'a>(frames: &[&'a NamedFrame], caller: usize) -> Option<&'a NamedFrame> {
    let mut callees = frames[..caller].iter().copied();
    callees.find(|frame| frame.origin == Origin::Library)
}

/// Leaves out the runtime and the standard library, but for the call into it that allocated. A
/// stack that has nothing else keeps the frames that come closest to the user's.
pub fn without_runtime<'a>(frames: &[&'a NamedFrame]) -> Vec<&'a NamedFrame> {
    let best = blamed_frame(frames).map_or(Origin::Gap, |at| frames[at].origin);
    let min_origin = best.min(Origin::Library);
    let innermost = frames.iter().position(|frame| frame.origin >= min_origin);
    let call = innermost.and_then(|at| call_made_by(frames, at));
    let is_kept = |frame: &&&NamedFrame| frame.origin >= min_origin || frame.origin == Origin::Gap;
    let kept = frames.iter().filter(is_kept).copied();
    call.into_iter().chain(kept).collect()
}

/// The frame to blame and its callers, without the runtime's.
pub fn from_blamed_frame<'a>(frames: &[&'a NamedFrame]) -> Vec<&'a NamedFrame> {
    let mut frames = without_runtime(frames);
    frames.drain(..blamed_frame(&frames).unwrap_or(0));
    frames
}
