//! Suspects, and the tree of holders.

use heaplens_analysis::graph::holders::{Holders, Role};
use heaplens_analysis::model::coverage::Coverage;
use heaplens_analysis::model::graph::EdgeKind::{Maybe, Owning, Raw};
use heaplens_analysis::model::graph::RootKind::{Local, Static};

use super::graphs::{GraphBuilder, Node};
use super::holders::{paths, retained};
use crate::Snapshot;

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
