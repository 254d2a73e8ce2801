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
        let contains = |it: &Instance| (it.address()..it.address() + it.size()).contains(&!self.0);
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
    let describe = |it: Instance| {
        let frames: Vec<_> = it
            .frames()
            .filter_map(|it| it.function().map(str::to_owned))
            .collect();
        format!("{} B {:?} {frames:#?}", it.size(), it.type_name())
    };
    let not_held = heap.instances().filter(|it| it.is_lost() != Some(false));
    let not_held: Vec<_> = not_held.take(3).map(describe).collect();
    assert!(not_held.is_empty(), "{}", not_held.join("\n"));
}
