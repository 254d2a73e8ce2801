//! tokio's dump leaves out its own outermost frame, and with it any future that is inlined there.

use std::pin::Pin;
use std::task::{Context, Poll};

pub struct OwnFrame<F>(pub F);

impl<F: Future> Future for OwnFrame<F> {
    type Output = F::Output;

    #[inline(never)]
    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<F::Output> {
        // SAFETY: the field is never moved out of a pinned `OwnFrame`, which has no destructor.
        unsafe { self.map_unchecked_mut(|this| &mut this.0) }.poll(context)
    }
}
