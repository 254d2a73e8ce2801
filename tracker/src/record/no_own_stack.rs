//! Where stacks cannot be switched, heaplens works on its caller's.

pub(super) fn has_room() -> bool {
    true
}

pub(super) fn switch(work: &mut dyn FnMut()) {
    work();
}
