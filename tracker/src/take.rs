//! Taking a snapshot.

use crate::record::own_memory;
use crate::{Error, Snapshot, capture};

/// Takes a snapshot of the live heap of the whole process.
///
/// Other threads may allocate meanwhile. No debug info is read until a name is needed.
///
/// # Panics
///
/// Where [`Capture::take`] would return an error: above all, if no [`Tracker`](crate::Tracker) is
/// the global allocator.
///
/// # Examples
///
/// ```standalone_crate
/// #[global_allocator]
/// static ALLOC: heaplens::Tracker = heaplens::Tracker::system();
///
/// let before = heaplens::snapshot();
/// let kept = vec![0u8; 4096];
/// let diff = heaplens::snapshot().diff(&before);
/// assert_eq!((diff.bytes(), diff.blocks()), (4096, 1));
/// # drop(kept);
/// ```
#[must_use]
#[track_caller]
pub fn snapshot() -> Snapshot {
    match Capture::new().take() {
        Ok(snapshot) => snapshot,
        Err(error) => panic!("{error}"),
    }
}

/// Takes a snapshot with options, and without panicking.
///
/// ```standalone_crate
/// # #[global_allocator]
/// # static ALLOC: heaplens::Tracker = heaplens::Tracker::system();
/// let heap = heaplens::Capture::new().label("after login").take()?;
/// assert_eq!(heap.label(), Some("after login"));
/// # Ok::<(), heaplens::Error>(())
/// ```
#[derive(Debug, Default)]
#[must_use]
pub struct Capture {
    label: Option<String>,
}

impl Capture {
    /// The options that [`snapshot`] uses.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the snapshot in reports and in its file.
    pub fn label(mut self, label: impl AsRef<str>) -> Self {
        let label = label.as_ref();
        self.label = Some(own_memory(|| label.to_owned()));
        self
    }

    /// Takes the snapshot.
    ///
    /// # Errors
    ///
    /// If no [`Tracker`](crate::Tracker) is the global allocator, with the line to add; or if its
    /// records cannot be read at this moment.
    pub fn take(&self) -> Result<Snapshot, Error> {
        own_memory(|| {
            let mut heap = capture::heap_state().map_err(Error::capture)?;
            heap.label.clone_from(&self.label);
            Ok(Snapshot::of_this_process(heap))
        })
    }
}

impl Clone for Capture {
    fn clone(&self) -> Self {
        own_memory(|| Self {
            label: self.label.clone(),
        })
    }
}
