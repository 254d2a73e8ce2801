//! The blocks that a report lists one by one, and the references among them.

use heaplens_analysis::graph::View;
use heaplens_analysis::indexed::Indexed;
use heaplens_analysis::model::graph::EdgeKind;
use serde::Serialize;

use super::blocks::Blocks;
use super::names::Names;
use super::packed::{Packed, PackedTable, columns, optional};
use super::selection;

/// On average. The references on a best path are kept even past this.
const MAX_EDGES_PER_BLOCK: usize = 4;

columns! {
    BlockColumn: High, Low, Size, Type, TypeByStack, IsGuess, Stack, Owner, Thread, Age, Survived,
    Generation, Hold, IsListed
}
columns! { PathColumn: From, Label, IsGuess, Length, Retained, Referrers, References }
columns! { EdgeColumn: From, To, Label, Kind }
columns! { RootColumn: Label, Type }

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct InstancesData {
    blocks: PackedTable<BlockColumn>,
    graph: Option<GraphData>,
    previews: Option<Packed<Vec<Option<String>>>>,
}

/// A node is the row of a block or, after those, a root.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct GraphData {
    /// One row for each block.
    paths: PackedTable<PathColumn>,
    edges: PackedTable<EdgeColumn>,
    roots: PackedTable<RootColumn>,
}

pub fn instances(
    blocks: &Blocks,
    limit: usize,
    with_previews: bool,
    names: &mut Names,
) -> InstancesData {
    let (heap, chosen) = (blocks.heap, selection::choose(blocks, limit));
    let rows = chosen.iter().map(|&index| {
        let (block, types) = (&heap.blocks[index], blocks.types[index]);
        [
            // JavaScript's numbers have only 53 bits.
            block.address >> 32,
            block.address & u64::from(u32::MAX),
            block.size,
            types.best.into(),
            types.by_stack.into(),
            types.is_guess.into(),
            blocks.stack(block).into(),
            blocks.owner(block).into(),
            heap.owners[block.owner as usize].thread,
            block.age().as_millis() as u64,
            heap.moment.epoch.saturating_sub(block.epoch).into(),
            blocks.thresholds.generation(block) as u64,
            blocks.state(index) as u64,
            blocks.is_listed(index).into(),
        ]
    });
    let types = blocks.snapshot.block_types();
    let previews = (with_previews && !types.previews.is_empty()).then(|| {
        let preview = |&index| types.preview(index).map(str::to_owned);
        Packed::of(&chosen.iter().map(preview).collect::<Vec<_>>())
    });
    let max_edges = limit.saturating_mul(MAX_EDGES_PER_BLOCK);
    let graph = |view| graph_among(&chosen, view, blocks.retained, max_edges, names);
    InstancesData {
        blocks: PackedTable::new(BlockColumn::ALL, rows),
        graph: blocks.view.map(graph),
        previews,
    }
}

fn graph_among(
    chosen: &[usize],
    view: View,
    retained: &[u64],
    max_edges: usize,
    names: &mut Names,
) -> GraphData {
    let (graph, best_paths) = (view.graph, &view.best_paths.of_block);
    let mut row_of = vec![None; best_paths.len()];
    for (row, &block) in (0..).zip(chosen) {
        row_of[block] = Some(row);
    }
    let mut roots = Indexed::<usize>::default();
    let mut node_of = |node: u32| match (node as usize).checked_sub(best_paths.len()) {
        Some(root) => Some(chosen.len() as u32 + roots.intern(&root)),
        None => row_of[node as usize],
    };

    let (mut edges, mut referrers) = (Vec::new(), vec![0; chosen.len()]);
    for source in 0..(best_paths.len() + graph.roots.len()) as u32 {
        for &edge in graph.edges_of(source as usize) {
            let Some(to) = row_of[edge.target as usize] else {
                continue;
            };
            referrers[to as usize] += 1;
            if (edges.len() < max_edges
                || best_paths[edge.target as usize].previous() == Some(source))
                && let Some(from) = node_of(source)
            {
                let label = names.labels.intern(graph.label(edge));
                edges.push([from, to, label, edge.kind() as u32]);
            }
        }
    }

    let paths = chosen.iter().zip(referrers).map(|(&block, referrers)| {
        let path = &best_paths[block];
        // Where the middle of a path is left out, `length` tells how much.
        let from = path.previous();
        let from = from.and_then(|from| node_of(from).or_else(|| node_of(path.head_end)));
        [
            optional(from).into(),
            names.labels.intern(graph.label(path.edge())).into(),
            (path.edge().kind() == EdgeKind::Maybe).into(),
            path.length.into(),
            retained[block],
            referrers,
            graph.edges_of(block).len() as u64,
        ]
    });
    let paths = PackedTable::new(PathColumn::ALL, paths);
    let roots = roots.values.iter().map(|&root| {
        let root = &graph.roots[root];
        let type_name = root.type_name.as_deref().unwrap_or_default();
        [&root.describe(""), type_name].map(|text: &str| names.labels.intern(text))
    });
    GraphData {
        paths,
        edges: PackedTable::new(EdgeColumn::ALL, edges),
        roots: PackedTable::new(RootColumn::ALL, roots),
    }
}
