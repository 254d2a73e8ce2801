//! Which frames of a stack are worth showing. Each function takes and gives them innermost first.

use super::frames::NamedFrame;
use super::origin::Origin;

/// The frame to blame: the innermost of those closest to being the user's own.
pub(crate) fn own_frame(frames: &[&NamedFrame]) -> Option<usize> {
    let mut own = None;
    let mut best = Origin::Gap;
    for (at, frame) in frames.iter().enumerate() {
        if frame.origin > best {
            (own, best) = (Some(at), frame.origin);
            if best == Origin::User {
                break;
            }
        }
    }
    own
}

/// The library function through which the frame at `caller` allocated.
pub(crate) fn call_made_by<'a>(frames: &[&'a NamedFrame], caller: usize) -> Option<&'a NamedFrame> {
    let callees = frames[..caller].iter().rev();
    let mut contiguous = callees.take_while(|frame| frame.origin != Origin::Gap);
    contiguous
        .find(|frame| frame.origin != Origin::Runtime)
        .copied()
}

/// Leaves out the runtime and the standard library, but for the call into it that allocated. A
/// stack that has nothing else keeps them.
pub(crate) fn without_runtime<'a>(frames: &[&'a NamedFrame]) -> Vec<&'a NamedFrame> {
    let innermost = frames
        .iter()
        .position(|frame| frame.origin >= Origin::Library);
    let (mut kept, least) = match innermost {
        Some(at) => (Vec::from_iter(call_made_by(frames, at)), Origin::Library),
        None => (
            Vec::new(),
            own_frame(frames).map_or(Origin::Gap, |at| frames[at].origin),
        ),
    };
    kept.extend(
        frames
            .iter()
            .filter(|frame| frame.origin >= least || frame.origin == Origin::Gap),
    );
    kept
}
