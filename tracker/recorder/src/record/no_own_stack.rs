//! Where stacks cannot be switched, heaplens works on its caller's.

pub(super) fn has_room() -> bool {
    true
}

pub fn bytes_left() -> Option<usize> {
    None
}

pub(super) fn switch(work: &mut dyn FnMut()) {
    work();
}
