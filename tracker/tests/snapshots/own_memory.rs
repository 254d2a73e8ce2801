//! What heaplens keeps is in no snapshot; what it hands to the user is.

use std::fmt::Write;
use std::hint::black_box;

use heaplens::{Capture, Diff, Snapshot, snapshot};

/// The sizes of the blocks that this thread has allocated since `before`, and still holds.
fn kept_since(before: &Snapshot) -> Vec<u64> {
    let marker = black_box(Box::new(0u8));
    let survivors = snapshot().diff(before).survivors().unwrap();
    let is_marker = |address| address == &raw const *marker as u64;
    let marked = survivors
        .instances()
        .find(|block| is_marker(block.address()))
        .unwrap();
    let this_thread = marked.thread().map(|thread| thread.id());
    let here = survivors
        .instances()
        .filter(|block| block.thread().map(|t| t.id()) == this_thread);
    here.filter(|block| !is_marker(block.address()))
        .map(|block| block.size())
        .collect()
}

fn use_every_view(heap: &Snapshot, diff: &Diff) {
    black_box((
        format!("{heap} {diff:#}"),
        heap.to_json(),
        diff.to_json(),
        diff.to_folded(),
    ));
    black_box(heap.all_sites().flat_map(|site| site.frames()).count());
    black_box(
        diff.sites_by_blocks()
            .flat_map(|site| site.frames())
            .count(),
    );
}

#[test]
fn nothing_that_we_keep_is_recorded() {
    let folder = crate::empty_folder("own-memory");
    let (file, missing) = (folder.join("heap"), folder.join("missing"));
    let other_build = crate::fixture("shop-v1.heaplens");
    let before = snapshot();

    let capture = Capture::new().label("a label");
    let heap = capture.take().unwrap();
    heap.save(&file).unwrap();
    let loaded = Snapshot::load(&file).unwrap();
    let other_build = Snapshot::load(&other_build).unwrap();
    let diffs = [
        heap.diff(&before),
        loaded.diff(&before),
        heap.diff(&other_build),
    ];
    for diff in &diffs {
        use_every_view(&heap, diff);
        use_every_view(&loaded, diff);
        #[cfg(feature = "flamegraph")]
        diff.write_flamegraph(&file)
            .and(heap.write_flamegraph(&file))
            .unwrap();
    }
    let held = (
        (
            capture.clone(),
            heap.clone(),
            diffs[0].clone(),
            diffs[0].survivors(),
        ),
        (
            heap.sites(),
            heap.instances(),
            diffs[2].sites().next().unwrap().frames(),
        ),
        Snapshot::load(&missing).unwrap_err(),
    );
    assert_eq!(kept_since(&before), [0u64; 0]);
    drop(held);
}

#[test]
fn returned_strings_and_the_users_writers_are_recorded() {
    let before = snapshot();
    let json = before.to_json();
    assert_eq!(kept_since(&before), [json.capacity() as u64]);
    drop(json);

    let mut text = String::new();
    write!(text, "{before}").unwrap();
    assert_eq!(kept_since(&before), [text.capacity() as u64]);
}

#[test]
fn results_can_be_kept_and_shared() {
    fn is_owned<T: Clone + Send + Sync + 'static>(value: &T) -> T {
        value.clone()
    }
    let heap = snapshot();
    let (copy, diff) = (is_owned(&heap), is_owned(&heap.diff(&heap)));
    let elsewhere = std::thread::spawn(move || (copy.bytes(), diff.bytes()));
    assert_eq!(elsewhere.join().unwrap(), (heap.bytes(), 0));
}
