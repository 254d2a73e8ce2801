//! Paths, retained sizes, lost blocks and cycles.

use heaplens_analysis::model::graph::EdgeKind::{Maybe, Owning, Raw, Weak};
use heaplens_analysis::model::graph::RootKind::{Local, StackWord, Static};
use proptest::prelude::*;

use super::graphs::{GraphBuilder, Node};
use crate::{Reachability, ReferenceKind, Snapshot};

pub(super) fn paths(heap: &Snapshot) -> Vec<String> {
    let paths = heap.instances().map(|block| block.path_to_root());
    paths
        .map(|path| path.map_or("none".into(), |path| path.to_string()))
        .collect()
}

pub(super) fn retained(heap: &Snapshot) -> Vec<u64> {
    heap.instances()
        .map(|block| block.retained_bytes().unwrap())
        .collect()
}

#[test]
fn paths_prefer_better_edges_and_never_follow_weak_ones() {
    let mut web = GraphBuilder::new();
    let (global, local) = (web.root(Static, "G"), web.root(Local, "x"));
    let word = web.root(StackWord, "");
    let a = web.own(local, "", "Box<A>", 1);
    let b = web.own(a, ".b", "Box<B>?", 2);
    let [raw, guessed, weak, stale] = [("Raw", 4), ("", 8), ("Weak", 16), ("Stale", 32)]
        .map(|(name, size)| web.block(name, size));
    web.link(global, Raw, "", b);
    web.link(global, Maybe, "", raw);
    web.link(b, Raw, ".raw", raw);
    web.link(word, Maybe, "", guessed);
    web.link(raw, Maybe, "+8", guessed);
    web.link(global, Weak, "", weak);
    web.link(word, Maybe, "", stale);
    let heap = web.snapshot();
    assert_eq!(
        paths(&heap),
        [
            "local `x` -> Box<A>",
            "local `x` -> Box<A>.b -> Box<B>?",
            "local `x` -> Box<A>.b -> Box<B>?.raw -> Raw",
            "local `x` -> Box<A>.b -> Box<B>?.raw -> Raw+8 -> <unknown 8 B from app::make> (a guess)",
            "none",
            "a stack word -> Stale (held only by a stack word, which may be stale)",
        ]
    );
    // The borrow of `b` takes nothing from its owner. The stack word is as good as the other guess.
    assert_eq!(retained(&heap), [7, 6, 4, 8, 16, 32]);
    let states: Vec<_> = heap
        .instances()
        .skip(3)
        .map(|block| block.reachability().unwrap())
        .collect();
    assert_eq!(
        states,
        [
            Reachability::Held,
            Reachability::LostDirectly,
            Reachability::HeldByStackWord
        ]
    );
    let reference = heap
        .instances()
        .nth(1)
        .unwrap()
        .references()
        .next()
        .unwrap();
    assert_eq!(
        (
            reference.field(),
            reference.kind(),
            reference.target().size()
        ),
        (".raw", ReferenceKind::Raw, 4)
    );
}

fn lost_ring() -> GraphBuilder {
    let mut web = GraphBuilder::new();
    let children = web.block("Vec<Rc<Child>>", 32);
    let child = web.own(children, "[]", "Rc<Child>", 24);
    let parent = web.own(child, ".parent", "Rc<Parent>", 40);
    web.link(parent, Owning, ".children", children);
    web.own(parent, ".name", "String", 5);
    web
}

#[test]
fn a_lost_cycle_is_printed_as_its_ring() {
    let heap = lost_ring().snapshot();
    let ring = "Rc<Child>.parent -> Rc<Parent>.children -> Vec<Rc<Child>>[] -> (the first again)";
    let cycles = heap.cycles().map(|cycle| {
        (
            cycle.to_string(),
            cycle.is_lost(),
            cycle.count(),
            cycle.bytes(),
        )
    });
    assert_eq!(
        cycles.collect::<Vec<_>>(),
        [(ring.to_owned(), Some(true), 1, 101)]
    );
    let direct = heap
        .instances()
        .filter(|block| block.reachability() == Some(Reachability::LostDirectly));
    assert!(
        direct
            .map(|block| block.type_name())
            .eq([Some("Rc<Child>")])
    );
    let text = heap.to_string();
    assert!(
        text.contains("\nlost: 101 B in 4 blocks\n") && text.contains(ring),
        "{text}"
    );
}

#[test]
fn nothing_is_lost_where_a_holder_may_have_been_missed() {
    let (mut paused, mut incomplete) = (lost_ring().stored(), lost_ring().stored());
    paused.heap.gaps.pauses = 1;
    incomplete
        .graph
        .as_mut()
        .unwrap()
        .incomplete
        .push("a thread did not stop".into());
    for heap in [paused, incomplete].map(super::snapshot) {
        assert!(heap.instances().all(|block| block.is_lost().is_none()));
        assert_eq!(heap.cycles().next().unwrap().is_lost(), None);
        let text = heap.to_string();
        assert!(
            text.contains("\nincomplete: ") && !text.contains("\nlost"),
            "{text}"
        );
        assert!(heap.to_json().contains(r#""lost_directly":null"#));
    }
}

#[test]
fn a_list_of_a_million_nodes_needs_little_stack() {
    const LENGTH: u64 = 1_000_000;
    let mut web = GraphBuilder::new();
    let root = web.root(Static, "LIST");
    let first = web.own(root, "", "Rc<Node>", 8);
    let last = (1..LENGTH).fold(first, |last, _| web.own(last, ".next", "Rc<Node>", 8));
    web.link(last, Owning, ".next", first);
    let heap = web.snapshot();
    let analyse = move || {
        assert_eq!(
            heap.types().next().unwrap().retained_bytes(),
            Some(8 * LENGTH)
        );
        assert_eq!(
            heap.instances()
                .last()
                .unwrap()
                .path_to_root()
                .unwrap()
                .to_string(),
            "static LIST -> Rc<Node>.next (11 times) -> (999976 more) -> Rc<Node>.next (12 times) -> Rc<Node>"
        );
        assert!(
            heap.suspects()
                .map(|suspect| (suspect.collection(), suspect.blocks()))
                .eq([("Rc<Node>", LENGTH)])
        );
        assert!(
            heap.cycles()
                .map(|cycle| (cycle.is_lost(), cycle.bytes()))
                .eq([(Some(false), 8 * LENGTH)])
        );
    };
    let small = std::thread::Builder::new().stack_size(128 << 10);
    small.spawn(analyse).unwrap().join().unwrap();
}

/// Which of the blocks `starts` lead to without passing `removed`.
fn reached(count: u32, edges: &[(u32, u32)], starts: &[u32], removed: Option<u32>) -> Vec<bool> {
    let (mut is_reached, mut open) = (vec![false; count as usize], starts.to_vec());
    while let Some(node) = open.pop() {
        if Some(node) != removed && !std::mem::replace(&mut is_reached[node as usize], true) {
            let targets = edges.iter().filter(|&&(from, _)| from == node);
            open.extend(targets.map(|&(_, to)| to));
        }
    }
    is_reached
}

#[test]
fn retained_sizes_losses_and_cycles_match_their_definitions() {
    const COUNT: u32 = 14;
    let edges = prop::collection::vec((0..COUNT, 0..COUNT), 0..26);
    let starts = prop::collection::vec(0..COUNT, 0..3);
    let config = heaplens_simulation::repeatable(300, 5);
    proptest!(config, |(edges in edges, starts in starts)| {
        let mut web = GraphBuilder::new();
        for node in 0..COUNT {
            web.block(["Rc<A>", "Rc<B>"][node as usize % 2], 1 << node);
        }
        for &(from, to) in &edges {
            web.link(Node::Block(from), Owning, "", Node::Block(to));
        }
        for &start in &starts {
            let root = web.root(Static, "S");
            web.link(root, Owning, "", Node::Block(start));
        }
        let heap = web.snapshot();
        let sum = |set: Vec<bool>| (0..COUNT).map(|node| u64::from(set[node as usize]) << node).sum::<u64>();
        let from = |starts: &[u32], removed| sum(reached(COUNT, &edges, starts, removed));
        let (live, mut components, mut unions) = (from(&starts, None), Vec::new(), [0; 2]);
        for (node, block) in (0..).zip(heap.instances()) {
            let is_live = live >> node & 1 == 1;
            prop_assert_eq!(block.is_lost(), Some(!is_live));
            let retained = block.retained_bytes().unwrap();
            unions[node as usize % 2] |= retained;
            let sources = sum((0..COUNT).map(|start| from(&[start], None) >> node & 1 == 1).collect::<Vec<_>>());
            let component = sources & from(&[node], None);
            if is_live {
                prop_assert_eq!(retained, live - from(&starts, Some(node)));
            } else {
                let leaders = heap.instances().filter(|block| {
                    block.size() & component != 0 && block.reachability() == Some(Reachability::LostDirectly)
                });
                prop_assert_eq!(leaders.count(), usize::from(sources == component));
            }
            if (component != 1 << node || edges.contains(&(node, node))) && !components.contains(&component) {
                components.push(component);
            }
        }
        prop_assert_eq!(heap.cycles().map(|cycle| cycle.count()).sum::<u64>(), components.len() as u64);
        for ty in heap.types() {
            prop_assert_eq!(ty.retained_bytes(), Some(unions[usize::from(ty.name() == "Rc<B>")]));
        }
    });
}

#[test]
fn generations_split_at_their_stated_thresholds() {
    for (uptime, middle_aged, old) in [(0, 10, 50), (20, 200, 1000), (86_400, 1000, 30_000)] {
        let mut web = GraphBuilder::new();
        let known_heap = [
            ("A", 1, middle_aged - 1),
            ("B", 2, middle_aged),
            ("A", 4, old - 1),
            ("A", 84_999, old),
            ("C", 85_000, old),
        ];
        for (at, (name, size, age)) in known_heap.into_iter().enumerate() {
            web.block(name, size);
            web.run.stored.heap.blocks[at].age_ticks = age;
        }
        web.run.stored.heap.moment.uptime = std::time::Duration::from_secs(uptime);
        let heap = web.snapshot();
        let found = heap.generations().map(|generation| {
            let types = generation.types().map(|ty| {
                (
                    ty.name(),
                    ty.instances().map(|block| block.size()).sum::<u64>(),
                )
            });
            (
                generation.name(),
                generation.bytes(),
                generation.ages().start.as_millis() as u32 / 10,
                types.collect::<Vec<_>>(),
            )
        });
        assert_eq!(
            found.collect::<Vec<_>>(),
            [
                ("young", 1, 0, vec![("A", 1)]),
                ("middle-aged", 6, middle_aged, vec![("A", 4), ("B", 2)]),
                ("old", 84_999, old, vec![("A", 84_999)]),
                ("large", 85_000, 0, vec![("C", 85_000)]),
            ]
        );
    }
}

#[test]
fn unknown_and_guessed_types_are_marked_and_stay_text() {
    let mut web = GraphBuilder::new();
    let root = web.root(Static, "\x1b[2J");
    for (name, size) in [("", 16), ("", 48), ("Vec<\x07>?", 30), ("Vec<\x07>", 1)] {
        web.own(root, ".\n", name, size);
    }
    let heap = web.snapshot();
    let types = heap
        .types()
        .map(|ty| (ty.name(), ty.is_known(), ty.guessed_blocks()));
    assert!(types.eq([
        ("<unknown 16 to 48 B from app::make>", false, 0),
        ("Vec<\x07>", true, 1)
    ]));
    let text = heap.to_string() + &paths(&heap).concat();
    assert!(text.contains(r"31 B  2 blocks  Vec<\u{7}>?"), "{text}");
    assert!(
        text.chars().all(|c| c == '\n' || !c.is_control()),
        "{text:?}"
    );
}
