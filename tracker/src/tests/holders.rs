//! Paths, retained sizes, lost blocks, cycles and suspects.

use heaplens_analysis::graph::holders::{Holders, Role};
use heaplens_analysis::model::coverage::Coverage;
use heaplens_analysis::model::graph::EdgeKind::{Maybe, Owning, Raw, Weak};
use heaplens_analysis::model::graph::RootKind::{Local, StackWord, Static};
use proptest::prelude::*;

use super::graphs::{GraphBuilder, Node};
use crate::{Reachability, ReferenceKind, Snapshot};

fn paths(heap: &Snapshot) -> Vec<String> {
    let paths = heap.instances().map(|block| block.path_to_root());
    paths
        .map(|path| path.map_or("none".into(), |path| path.to_string()))
        .collect()
}

fn retained(heap: &Snapshot) -> Vec<u64> {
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

fn add_sessions(web: &mut GraphBuilder, map: Node, count: usize) {
    for _ in 0..count {
        web.own(map, "[].user", "String", 10);
        let history = web.own(map, "[].history", "Vec<Event>", 400);
        web.own(history, "[].text", "String", 20);
    }
}

#[test]
fn suspects_name_the_collection_and_follow_growth() {
    let mut web = GraphBuilder::new();
    let (state, other) = (web.root(Static, "STATE"), web.root(Local, "view"));
    let server = web.own(state, "", "Arc<Server>", 64);
    let table = web.own(server, ".table", "Vec<u64>", 100_000);
    let map = web.own(server, ".sessions", "HashMap<u64, Session>", 1000);
    add_sessions(&mut web, map, 100);
    let before = web.snapshot();
    add_sessions(&mut web, map, 10);
    // Sharing moves nothing in a diff.
    web.link(other, Owning, "", server);
    web.link(other, Owning, "", table);
    let after = web.snapshot();

    let sessions =
        "static STATE -> Arc<Server>.sessions -> HashMap<u64, Session>[].history -> Vec<Event>";
    let found = before.suspects().map(|suspect| {
        (
            suspect.collection(),
            suspect.retained_bytes(),
            suspect.path_to_root().to_string(),
        )
    });
    assert_eq!(
        found.collect::<Vec<_>>(),
        [
            (
                "Vec<u64>",
                100_000,
                "static STATE -> Arc<Server>.table -> Vec<u64>".to_owned()
            ),
            ("HashMap<u64, Session>", 44_000, sessions.to_owned()),
        ]
    );
    let diff = after.diff(&before);
    let grown = diff.suspects().map(|suspect| {
        (
            suspect.collection(),
            suspect.growth(),
            suspect.path_to_root().to_string(),
        )
    });
    assert_eq!(
        grown.collect::<Vec<_>>(),
        [("HashMap<u64, Session>", Some(4300), sessions.to_owned())]
    );
    let lead = format!(
        "suspects:\n  +4,300 B  +30 blocks  piling up in HashMap<u64, Session>\n{:26}{sessions}",
        ""
    );
    assert_eq!(diff.to_string().split("\n\n").nth(1), Some(&*lead));
    assert!(
        diff.types()
            .map(|ty| (ty.name(), ty.bytes()))
            .eq([("Vec<Event>", 4000), ("String", 300)])
    );
    assert!(
        diff.types()
            .all(|ty| ty.sites().map(|site| site.bytes()).eq([ty.bytes()]))
    );

    let text = after.types().find(|ty| ty.name() == "String").unwrap();
    assert!(
        text.paths_to_root()
            .map(|path| (path.bytes(), path.blocks()))
            .eq([(2200, 110), (1100, 110)])
    );
    assert_eq!(text.sites().next().unwrap().paths_to_root().len(), 2);
    let map = after
        .types()
        .find(|ty| ty.name().starts_with("HashMap"))
        .unwrap();
    assert!(
        map.references()
            .map(|reference| (reference.field(), reference.bytes()))
            .eq([("[].history", 44_000), ("[].user", 1100)])
    );

    // A part keeps the paths through the blocks that it leaves out, and weighs only its own.
    let survivors = diff.survivors().unwrap();
    assert_eq!(paths(&survivors)[1], sessions);
    assert!(
        survivors
            .suspects()
            .map(|suspect| suspect.bytes())
            .eq([4300])
    );
    let histories = Snapshot(
        survivors
            .0
            .subset(Coverage::default(), |block| block.size == 400),
    );
    assert_eq!(
        (paths(&histories), retained(&histories)),
        (vec![sessions.to_owned(); 10], vec![420; 10])
    );
}

#[test]
fn blocks_that_gain_a_better_root_are_no_growth() {
    let mut web = GraphBuilder::new();
    let (global, local) = (web.root(Static, "ALSO"), web.root(Local, "data"));
    let shared = web.own(local, "", "Arc<Vec<String>>", 40);
    let list = web.own(shared, "", "Vec<String>", 24_000);
    (0..1000).for_each(|_| _ = web.own(list, "[]", "String", 100));
    let before = web.snapshot();
    web.link(global, Owning, "", shared);
    (0..10).for_each(|_| _ = web.own(list, "[]", "String", 100));
    let after = web.snapshot();
    let growth: Vec<_> = after
        .diff(&before)
        .suspects()
        .map(|suspect| suspect.growth())
        .collect();
    assert_eq!(growth, [Some(1000)]);

    // So a length at that path can be followed from one census to the next.
    let mut numbering = heaplens_analysis::graph::groups::Numbering::default();
    let numbers = [before, after].map(|heap| {
        let holders = heap.0.holders().unwrap();
        numbering.of(holders, &heap.0.state().blocks)[holders.of_block[1] as usize]
    });
    assert_eq!(numbers[0], numbers[1]);
}

#[test]
fn a_queue_that_is_held_at_both_ends_is_one_suspect() {
    let mut web = GraphBuilder::new();
    let root = web.root(Static, "QUEUE");
    let before = web.snapshot();
    let nodes: Vec<_> = (0..100).map(|_| web.block("Node", 32)).collect();
    for pair in nodes.windows(2) {
        web.link(pair[0], Raw, ".next", pair[1]);
        web.link(pair[1], Raw, ".prev", pair[0]);
    }
    nodes
        .iter()
        .for_each(|&node| _ = web.own(node, ".text", "String", 100));
    web.link(root, Raw, ".head", nodes[0]);
    web.link(root, Raw, ".tail", nodes[99]);
    let growth: Vec<_> = web
        .snapshot()
        .diff(&before)
        .suspects()
        .map(|suspect| suspect.growth())
        .collect();
    assert_eq!(growth, [Some(13_200)]);
}

#[test]
fn a_shared_block_is_under_its_best_path_or_its_dominator() {
    let mut web = GraphBuilder::new();
    let [first, second] = ["A", "B"].map(|name| web.root(Static, name));
    let state = web.own(first, "", "State", 1);
    let [left, right] = [".left", ".right"].map(|field| web.own(state, field, "Side", 2));
    let inner = web.own(left, ".inner", "Rc<Inner>", 4);
    web.link(right, Owning, ".inner", inner);
    let outer = web.own(state, ".outer", "Rc<Outer>", 8);
    web.link(second, Maybe, "", inner);
    web.link(second, Owning, "", outer);
    let heap = web.snapshot().0;
    let view = heap.view().unwrap();
    let under = |holders: &Holders| {
        [3, 4].map(|block| {
            let holder = &holders.all[holders.of_block[block] as usize];
            format!(
                "{} > {}",
                holders.all[holder.parent as usize].name, holder.name
            )
        })
    };
    assert_eq!(
        under(&Holders::by_path(view)),
        [".left: Side > .inner: Rc<Inner>", "static B > Rc<Outer>"]
    );
    assert_eq!(
        under(&Holders::by_dominator(view, heap.retention().unwrap())),
        ["State > Rc<Inner>", "shared > Rc<Outer>"]
    );
}

#[test]
fn roots_that_read_the_same_have_a_type_only_if_they_agree() {
    let mut web = GraphBuilder::new();
    for name in ["same", "same", "shadowed", "shadowed"] {
        let root = web.root(Local, name);
        web.own(root, ".text", "String", 1);
    }
    let mut stored = web.stored();
    let roots = &mut stored.graph.as_mut().unwrap().roots;
    for (root, type_name) in roots.iter_mut().zip(["A", "A", "A", "B"]) {
        root.type_name = Some(type_name.into());
    }
    let heap = super::snapshot(stored).0;
    let holders = heap.holders().unwrap().all.iter();
    let types = holders.filter_map(|holder| match &holder.role {
        Role::Root { type_name } => Some(type_name.as_deref()),
        _ => None,
    });
    assert!(types.eq([Some("A"), None]));
}

#[test]
fn a_suspect_says_how_much_of_it_is_shared() {
    let mut web = GraphBuilder::new();
    let roots = ["BY_ID", "BY_NAME"].map(|name| web.root(Static, name));
    let [by_id, by_name] = roots.map(|root| web.own(root, "", "Vec<Arc<User>>", 80));
    for _ in 0..10 {
        let user = web.own(by_id, "[]", "Arc<User>", 500);
        web.link(by_name, Owning, "[]", user);
    }
    let heap = web.snapshot();
    assert!(
        heap.suspects()
            .map(|suspect| (suspect.bytes(), suspect.retained_bytes()))
            .eq([(5080, 80)])
    );
    assert!(
        heap.to_string()
            .contains("retains 80 B of its 5,080 B alone")
    );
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
