//! Files of format version 1, which every later heaplens must open. Never record them again.

use heaplens::{Frame, Snapshot, TaskState};

fn load(name: &str) -> Snapshot {
    Snapshot::load(crate::fixture(name)).unwrap()
}

fn shop_frames<'a>(frames: impl Iterator<Item = Frame<'a>>) -> Vec<String> {
    let in_shop = |frame: &Frame| {
        frame
            .function()
            .is_some_and(|name| name.starts_with("shop::"))
    };
    frames
        .filter(in_shop)
        .map(|frame| frame.to_string())
        .collect()
}

#[test]
fn version_1_has_tasks_only_if_they_were_read() {
    assert_eq!(load("club-v1.heaplens").tasks().len(), 0);
    let heap = load("relay-v1.heaplens");
    let groups = heap
        .tasks()
        .map(|group| (group.count(), group.state(), group.can_never_wake()));
    assert!(groups.eq([
        (10, TaskState::Parked, true),
        (2, TaskState::Finished, false),
        (3, TaskState::Parked, false)
    ]));
}

#[test]
fn version_1_has_its_recorded_contents() {
    let heap = load("shop-v1.heaplens");
    assert_eq!(heap.label(), Some("after 100 requests"));
    assert_eq!((heap.bytes(), heap.blocks()), (20_548, 102));
    let gaps = heap.gaps();
    assert_eq!(
        (
            gaps.is_paused(),
            gaps.pauses(),
            gaps.missed_allocations(),
            gaps.missed_frees()
        ),
        (false, 1, 0, 0)
    );

    let threads = heap
        .threads()
        .map(|t| (t.id(), t.name(), t.parent().map(|parent| parent.id())));
    assert!(threads.eq([(1, Some("shop"), None), (2, Some("worker"), Some(1))]));

    assert!(heap.sites().map(|site| (site.bytes(), site.blocks())).eq([
        (20_000, 100),
        (544, 1),
        (4, 1)
    ]));
    let leak = heap.sites().next().unwrap();
    assert_eq!((leak.frames().count(), leak.is_truncated()), (23, false));
    assert_eq!(
        shop_frames(leak.frames()),
        [
            "shop::open_session  /shop/src/main.rs:11",
            "shop::serve  /shop/src/main.rs:17",
            "shop::main::{{closure}}  /shop/src/main.rs:26",
        ]
    );

    let scratch = heap.all_sites().next().unwrap();
    assert_eq!(
        (
            scratch.bytes(),
            scratch.allocated_bytes(),
            scratch.allocations()
        ),
        (0, 100_000, 100)
    );
    assert_eq!(
        shop_frames(scratch.frames())[0],
        "shop::serve  /shop/src/main.rs:16"
    );

    let sessions: Vec<_> = heap
        .instances()
        .filter(|block| block.size() == 200)
        .collect();
    assert_eq!(sessions.len(), 100);
    assert!(
        sessions
            .iter()
            .all(|block| block.thread().unwrap().name() == Some("worker"))
    );
    assert!(
        sessions
            .windows(2)
            .all(|pair| pair[0].address() + 200 <= pair[1].address())
    );
    assert_eq!(
        (sessions[0].address(), sessions[99].address()),
        (0x7f41_e800_1130, 0x7f41_e800_61a0)
    );
}

#[test]
fn two_files_of_one_run_diff_by_stack() {
    let diff = load("shop-v1.heaplens").diff(&load("shop-v1-before.heaplens"));
    assert!(
        diff.sites()
            .map(|site| (site.bytes(), site.blocks()))
            .eq([(20_000, 100), (-50_000, -1)])
    );
    let freed = diff.sites().last().unwrap();
    assert_eq!(
        shop_frames(freed.frames())[0],
        "shop::load_catalog  /shop/src/main.rs:7"
    );
    let survivors = diff.survivors().unwrap();
    assert_eq!((survivors.bytes(), survivors.blocks()), (20_000, 100));
    assert!(
        survivors
            .to_string()
            .contains("covers only blocks allocated after snapshot 1;")
    );
}

#[test]
fn version_1_with_references_has_its_recorded_contents() {
    let heap = load("club-v1.heaplens");
    assert!(
        heap.types()
            .map(|ty| (ty.name(), ty.bytes(), ty.blocks()))
            .eq([
                ("Vec<u64>", 24_000, 30),
                ("HashMap<u64, Session>", 3664, 1),
                ("String", 300, 30),
                ("Rc<Member>", 64, 2),
            ])
    );
    assert!(
        heap.instances()
            .all(|block| block.scope_name() == Some("evening"))
    );
    assert!(
        heap.instances()
            .any(|block| block.preview() == Some("\"user 49\""))
    );
    assert_eq!(
        heap.suspects().next().unwrap().path_to_root().to_string(),
        "static club::SESSIONS -> HashMap<u64, Session>[].history -> Vec<u64>"
    );
    let cycles = heap.cycles().map(|cycle| (cycle.is_lost(), cycle.bytes()));
    assert!(cycles.eq([(Some(true), 64)]));

    // Twenty of the fifty sessions are from outside the scope.
    let map = heap.instances().find(|block| block.size() == 3664).unwrap();
    assert_eq!(map.retained_bytes(), Some(3664 + 50 * 810));
    let outside = map
        .references()
        .filter(|reference| reference.target().scope_name().is_none());
    assert_eq!(outside.count(), 40);
}

#[test]
fn a_file_from_before_types_has_only_unknown_ones() {
    let heap = load("shop-v1.heaplens");
    assert_eq!(
        heap.types().next().unwrap().name(),
        "<unknown 200 B from shop::open_session>"
    );
    assert!(!heap.has_references() && heap.suspects().len() == 0);
}

#[test]
fn version_1_with_named_heaps_has_its_recorded_contents() {
    let heap = load("pantry-v1.heaplens");
    let figures = heap.heaps().filter(|usage| usage.name() != "native");
    let figures = figures.map(|usage| (usage.name(), usage.used_bytes(), usage.cached_bytes()));
    assert!(figures.eq([("pages", 1000, 3000), ("jars", 30, 970)]));
    assert_eq!(
        [heap.heap("pages").bytes(), heap.heap("jars").bytes()],
        [1000, 30]
    );
    assert!(
        heap.heap("native")
            .instances()
            .any(|block| block.size() == 55)
    );
    let misuses = heap.heaps().flat_map(|usage| usage.misuses());
    assert!(
        misuses
            .map(|misuse| (misuse.kind(), misuse.count()))
            .eq([(heaplens::MisuseKind::UnknownBlock, 1)])
    );
}

#[test]
fn version_1_of_a_sampled_heap_has_its_recorded_estimates() {
    let heap = load("pantry-v1-sampled.heaplens");
    assert_eq!(heap.gaps().sample_interval(), Some(1024));
    assert_eq!(
        (heap.bytes(), heap.blocks(), heap.instances().len()),
        (131_028, 1071, 103)
    );
}
