//! Which of a process's live blocks a snapshot lists.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Coverage {
    #[default]
    Process,
    /// Only the blocks born after the snapshot with this `Moment::epoch`.
    BornAfter(u32),
}
