use heaplens::{Capture, Instance, Snapshot};

/// An address inside a block, kept in a form that does not look like a pointer to it.
#[derive(Clone, Copy)]
pub struct Mark(u64);

impl Mark {
    #[inline(never)]
    pub fn of<T: ?Sized>(inside: *const T) -> Self {
        std::hint::black_box(Self(!(inside.addr() as u64)))
    }

    #[track_caller]
    pub fn find(self, heap: &Snapshot) -> Instance<'_> {
        let contains =
            |block: &Instance| (block.address()..block.address() + block.size()).contains(&!self.0);
        heap.instances().find(contains).expect("the block is live")
    }

    #[track_caller]
    pub fn path(self, heap: &Snapshot) -> String {
        self.find(heap)
            .path_to_root()
            .expect("the block is held")
            .to_string()
    }
}

/// Inlined, because a new frame of the test's would lie over the stale words of earlier calls.
#[inline(always)]
pub fn capture() -> Snapshot {
    Capture::new().references(true).take().unwrap()
}

/// Runs `work` in frames of its own, which are gone when it returns.
#[inline(never)]
pub fn apart<R>(work: impl FnOnce() -> R) -> R {
    std::hint::black_box(work())
}

#[track_caller]
pub fn assert_nothing_lost(heap: &Snapshot) {
    let describe = |block: Instance| {
        let frames: Vec<_> = block
            .frames()
            .filter_map(|frame| frame.function().map(str::to_owned))
            .collect();
        format!("{} B {:?} {frames:#?}", block.size(), block.type_name())
    };
    let not_held = heap
        .instances()
        .filter(|block| block.is_lost() != Some(false));
    let not_held: Vec<_> = not_held.take(3).map(describe).collect();
    assert!(not_held.is_empty(), "{}", not_held.join("\n"));
}
