//! Custom allocators are tracked at their origin.

mod arenas;
mod attributes;
mod misuse;
mod model;
mod other_macros;
mod pools;

use heaplens::{Site, Snapshot};

/// The used, cached and reserved bytes of a heap, which must have no misuse.
#[track_caller]
fn figures(name: &str) -> [u64; 3] {
    let snapshot = heaplens::snapshot();
    let heap = snapshot
        .heaps()
        .find(|heap| heap.name() == name)
        .expect(name);
    assert_eq!(heap.misuses().count(), 0, "{snapshot}");
    assert_eq!(heap.used_bytes(), snapshot.heap(name).bytes());
    [
        heap.used_bytes(),
        heap.cached_bytes(),
        heap.reserved_bytes(),
    ]
}

/// The bytes of each site, and the last part of the name of its innermost function.
fn blame(snapshot: &Snapshot) -> Vec<(u64, &str)> {
    snapshot
        .sites()
        .map(|site| (site.bytes(), innermost(&site)))
        .collect::<Vec<_>>()
}

fn innermost<'a>(site: &Site<'a>) -> &'a str {
    let function = site.frames().next().and_then(|frame| frame.function());
    let mut parts = function.unwrap_or_default().rsplit("::");
    parts.find(|part| !part.starts_with('{')).unwrap()
}

/// Defines functions that call `work`, and that the optimiser can neither inline nor merge.
macro_rules! callers {
    ($($name:ident),*; |$argument:ident: $type:ty| -> $output:ty $work:block) => {$(
        #[inline(never)]
        fn $name($argument: $type) -> $output {
            let result = $work;
            std::hint::black_box(stringify!($name));
            result
        }
    )*};
}
use callers;
