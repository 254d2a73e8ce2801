//! Files with types and references.

use heaplens_analysis::model::file::schema::Chunk;
use heaplens_analysis::model::file::*;
use heaplens_analysis::model::graph::{EdgeKind, Field, Length, RootKind};
use heaplens_analysis::model::heap::Scope;
use heaplens_analysis::model::protobuf::Message;
use heaplens_analysis::model::tasks::{
    AwaitPoint, Holding, Link, Task, TaskState, Tasks, Variable,
};
use heaplens_analysis::model::types::{BlockType, Preview};
use heaplens_analysis::model::waste::{Cause, Waste, WasteAmount, WasteKind, Wasted};
use heaplens_analysis::tasks::suspects;

use crate::tests::files::{Damage, assert_refused, chunks_of, from_file, look_at, mutate, to_file};
use crate::tests::graphs::GraphBuilder;

/// Both await `pending()`: the first in the user's code, and the second in a library's.
fn sample_tasks() -> Tasks {
    let point = |name: &str, file: Option<&str>| AwaitPoint {
        name: name.into(),
        is_leaf: file.is_none(),
        file: file.map(Into::into),
        line: file.map(|_| 7),
        object: None,
    };
    let chain = |point| vec![Link { depth: 0, point }, Link { depth: 1, point: 2 }];
    let task = |block, chain| Task {
        block,
        chain,
        state: TaskState::Parked,
        seems_stuck: true,
    };
    let holding = |block| Holding {
        task: 0,
        variable: 0,
        block,
    };
    Tasks {
        all: vec![task(1, 0), task(3, 1)],
        chains: vec![chain(0), chain(1)],
        points: vec![
            point("app::idle\x1b[2J", Some("/app/src/main.rs")),
            point("web::serve", Some("/registry/src/all/web-1.0.0/src/lib.rs")),
            point("std::future::pending", None),
        ],
        holdings: vec![holding(None), holding(Some(2))],
        variables: vec![Variable {
            name: "buffer".into(),
            type_name: "Buffer".into(),
            inline_bytes: 300,
        }],
        notes: vec!["a note".into()],
    }
}

#[test]
fn a_task_that_a_library_parks_for_good_is_listed_but_fails_nothing() {
    assert_eq!(suspects(&sample_tasks(), &[]), [1]);
    let heap = super::snapshot(sample());
    assert_eq!(heap.tasks().len(), 2);
    let text = heap.to_string();
    assert!(
        text.contains("app::idle") && !text.contains('\x1b'),
        "{text}"
    );
}

fn sample_waste() -> Waste {
    let row = |(block, cause)| Wasted {
        block,
        cause,
        amount: WasteAmount {
            bytes: 4,
            part: 1,
            whole: 3,
        },
    };
    let padding = Cause {
        subject: "Node\x1b[2J".into(),
        size: 24,
        smaller_size: 20,
        ..Cause::of(WasteKind::Padding)
    };
    Waste {
        has_all_kinds: true,
        causes: vec![Cause::of(WasteKind::Duplicate), padding],
        rows: [(0, 0), (1, 0), (1, 1)].map(row).into(),
    }
}

#[test]
fn waste_is_of_the_listed_blocks_and_never_more_than_their_size() {
    let heap = super::snapshot(sample());
    let rows: Vec<_> = heap.waste().unwrap().map(|row| row.to_string()).collect();
    assert!(
        rows.len() == 2 && !rows.concat().contains('\x1b'),
        "{rows:?}"
    );

    let mut stored = sample();
    let details = &mut stored.graph.as_mut().unwrap().details;
    details.waste.as_mut().unwrap().rows[1].amount.bytes = u64::MAX;
    let heap = super::snapshot(from_file(&to_file(&stored)).unwrap());
    assert_eq!(
        heap.waste().unwrap().map(|row| row.bytes()).sum::<u64>(),
        24
    );
}

fn sample() -> Stored {
    let mut web = GraphBuilder::new();
    let roots = [RootKind::Static, RootKind::Register].map(|kind| web.root(kind, "R"));
    let map = web.own(roots[0], "", "Map", 100);
    let node = web.own(map, "[].node", "Rc<Node>?", 24);
    let unknown = web.own(node, ".next", "", 8);
    web.link(unknown, EdgeKind::Owning, "+8", node);
    web.link(roots[1], EdgeKind::Maybe, "", unknown);
    let lost = web.block("Rc<Node>", 24);
    web.link(lost, EdgeKind::Weak, ".next", node);
    let mut stored = web.stored();
    stored.graph.as_mut().unwrap().incomplete.push("why".into());
    let details = &mut stored.graph.as_mut().unwrap().details;
    details.lengths = [0, 2]
        .map(|block| Length {
            block,
            element_bytes: 2,
            elements: 3,
        })
        .into();
    details.tasks = Some(sample_tasks());
    details.waste = Some(sample_waste());
    details.fields.push(Field {
        owner: "app::Node".into(),
        name: "next".into(),
    });
    stored.types.by_stack = vec![BlockType::UNKNOWN, BlockType::new(1, true)];
    stored.types.previews = [1, 3]
        .map(|block| Preview {
            block,
            text: "Node { .. }".into(),
        })
        .into();
    stored.types.advice = Some("more debug info".into());
    let scope = |id, parent, name: Option<&str>| Scope {
        id,
        parent,
        name: name.map(Into::into),
    };
    stored.heap.scopes = vec![scope(2, None, Some("outer")), scope(5, Some(2), None)];
    (stored.heap.owners[1].scope, stored.heap.owners[1].inherited) = (5, true);
    (stored.coverage.scope, stored.coverage.family) = (Some(2), Some(1));
    stored.listed = Some(vec![1, 3]);
    stored
}

fn sample_chunk() -> Chunk {
    Chunk::decode(&chunks_of(&to_file(&sample())).concat()).unwrap()
}

#[test]
fn references_and_scopes_survive_a_round_trip() {
    let mut long = GraphBuilder::new();
    let root = long.root(RootKind::Static, "LIST");
    (0..40_000).fold(root, |last, _| long.own(last, ".next", "Node", 8));
    let mut long = long.stored();
    long.listed = Some((0..40_000).step_by(2).collect());
    let empty_part = Stored {
        listed: Some(Vec::new()),
        ..sample()
    };
    for stored in [sample(), empty_part, GraphBuilder::new().stored(), long] {
        assert!(from_file(&to_file(&stored)).unwrap() == stored);
    }
    look_at(sample());
    let heap = super::snapshot(sample());
    assert!(
        heap.instances()
            .map(|block| block.scope_name())
            .eq([Some("outer"); 2])
    );
    assert!(
        heap.to_string()
            .contains("covers only blocks of scope \"outer\", from thread 1 and")
    );
}

#[test]
fn each_broken_invariant_of_references_is_named() {
    let cases: &[(&str, Damage)] = &[
        ("scopes are out of order", |chunk| {
            chunk.scopes[1].parent = Some(5)
        }),
        ("states none", |chunk| {
            chunk.summary.as_mut().unwrap().has_references = false
        }),
        ("do not add up", |chunk| {
            chunk.summary.as_mut().unwrap().outside_blocks = 3
        }),
        ("live bytes", |chunk| {
            chunk.outside_blocks.as_mut().unwrap().sizes[0] = 1 << 62
        }),
        ("no place in the graph", |chunk| {
            chunk.outside_before[1] = u32::MAX
        }),
        ("blocks are out of order", |chunk| {
            chunk.outside_before[0] = 0
        }),
        ("a type is missing", |chunk| chunk.block_types[0] = 99),
        ("types for missing blocks", |chunk| {
            chunk.block_types.push(0)
        }),
        ("not all there", |chunk| chunk.block_types.truncate(3)),
        ("previews are out of order", |chunk| {
            chunk.previews.reverse()
        }),
        ("bytes in a preview", |chunk| {
            chunk.previews[0].text = "x".repeat(1025)
        }),
        ("unknown kind", |chunk| chunk.roots[0].kind = 6),
        ("roots are out of order", |chunk| chunk.roots.reverse()),
        ("edges of missing nodes", |chunk| chunk.edge_counts.push(0)),
        ("500000000 references", |chunk| {
            chunk.edge_counts[0] = u32::MAX
        }),
        ("more edges than stated", |chunk| chunk.edge_counts[0] = 0),
        ("not all there", |chunk| chunk.edge_counts[0] += 1),
        ("block or label is missing", |chunk| {
            chunk.edges.as_mut().unwrap().target_steps[0] = -1
        }),
        ("block or label is missing", |chunk| {
            chunk.labels.truncate(1)
        }),
        ("in no chain", |chunk| _ = chunk.await_links.remove(0)),
        ("point or caller", |chunk| chunk.await_links[1].point = 9),
        ("point or caller", |chunk| chunk.await_links[2].depth = 2),
        ("task's block", |chunk| {
            chunk.tasks.as_mut().unwrap().block_steps[1] = 0
        }),
        ("task's chain", |chunk| {
            chunk.tasks.as_mut().unwrap().chains[0] = 2
        }),
        ("unknown state", |chunk| {
            chunk.tasks.as_mut().unwrap().states[0] = 8
        }),
        ("waste is of an unknown kind", |chunk| {
            chunk.waste_causes[0].kind = 6
        }),
        ("of some waste", |chunk| chunk.waste_causes.truncate(1)),
        ("of some waste", |chunk| {
            chunk.wasted.as_mut().unwrap().block_steps[2] = 9
        }),
        ("a variable, its task", |chunk| chunk.variables.clear()),
    ];
    assert_refused(&sample_chunk(), cases);
}

#[test]
fn no_mutation_of_references_panics_the_reader_or_a_view() {
    mutate(&sample_chunk());
}
