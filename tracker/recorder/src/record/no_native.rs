//! Only a dynamically linked glibc lets `malloc` be tracked.

pub(super) fn before_fork() {}

pub(super) fn after_fork(_is_child: bool) {}

pub(super) fn is_loader(_span: &std::ops::Range<usize>) -> bool {
    false
}
