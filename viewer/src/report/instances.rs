//! The blocks that a report lists one by one, and the references among them.
//!
//! A *node* is the row of a block or, after those, a root.

use heaplens::__private::References;
use heaplens::ReferenceKind;
use serde::Serialize;

use super::blocks::Blocks;
use super::names::Names;
use super::packed::{Packed, Table, optional};
use super::pool::Pool;
use super::selection;

/// For each block that may be listed. References on a best path are kept even past this.
const EDGES_PER_BLOCK: usize = 4;

#[derive(Serialize)]
pub struct Instances {
    blocks: Table,
    graph: Option<Graph>,
    previews: Option<Packed>,
}

#[derive(Serialize)]
struct Graph {
    /// Row by row as `Instances::blocks`.
    paths: Table,
    edges: Table,
    roots: Table,
}

/// `EdgeKind` in the page.
pub fn edge_kind(kind: ReferenceKind) -> u32 {
    match kind {
        ReferenceKind::Owning => 0,
        ReferenceKind::Raw => 1,
        ReferenceKind::Weak => 3,
        _ => 2,
    }
}

impl Instances {
    pub fn of(blocks: &Blocks, most: usize, with_previews: bool, names: &mut Names) -> Self {
        let chosen = selection::choose(blocks, most);
        let threads: Vec<_> = blocks.survey.owners().map(|it| it.thread_id).collect();
        let rows = chosen.iter().map(|&index| {
            let block = &blocks.all[index as usize];
            [
                // The page's numbers have 53 bits.
                block.address >> 32,
                block.address & u64::from(u32::MAX),
                block.size,
                block.kind.into(),
                block.kind_by_stack.into(),
                block.is_guess.into(),
                block.stack.into(),
                block.owner.into(),
                threads[blocks.survey.block(index).owner as usize],
                block.age,
                block.survived.into(),
                block.generation.into(),
                blocks.hold(index).into(),
                block.is_listed.into(),
            ]
        });
        let columns = [
            "high",
            "low",
            "size",
            "type",
            "typeByStack",
            "isGuess",
            "stack",
            "owner",
            "thread",
            "age",
            "survived",
            "generation",
            "hold",
            "isListed",
        ];
        let previews = || {
            chosen
                .iter()
                .map(|&it| blocks.survey.preview(it))
                .collect::<Vec<_>>()
        };
        let graph = |references| {
            Graph::among(
                &chosen,
                blocks.all.len(),
                references,
                most.saturating_mul(EDGES_PER_BLOCK),
                names,
            )
        };
        Self {
            blocks: Table::new(columns, rows),
            graph: blocks.references.map(graph),
            previews: (with_previews && blocks.survey.has_previews())
                .then(|| Packed::of(&previews())),
        }
    }
}

impl Graph {
    fn among(
        chosen: &[u32],
        block_count: usize,
        references: References,
        most_edges: usize,
        names: &mut Names,
    ) -> Self {
        let all_roots: Vec<_> = references.roots().collect();
        let labels: Vec<_> = references.labels().map(|(label, _)| label).collect();
        let mut label = |index: u32| u64::from(names.labels.number(labels[index as usize]));

        let mut row_of = vec![None; block_count];
        for (row, &block) in (0..).zip(chosen) {
            row_of[block as usize] = Some(row);
        }
        let mut roots = Pool::<usize>::default();
        let mut node_of = |node: u32| match (node as usize).checked_sub(block_count) {
            Some(root) => Some(chosen.len() as u32 + roots.number(&root)),
            None => row_of[node as usize],
        };

        let (mut edges, mut referrers) = (Vec::new(), vec![0; chosen.len()]);
        for source in 0..(block_count + all_roots.len()) as u32 {
            for (target, field, kind) in references.edges(source) {
                let Some(to) = row_of[target as usize] else {
                    continue;
                };
                referrers[to as usize] += 1;
                if (edges.len() < most_edges || references.link(target).from == Some(source))
                    && let Some(from) = node_of(source)
                {
                    edges.push([from.into(), to.into(), label(field), edge_kind(kind).into()]);
                }
            }
        }

        let paths: Vec<_> = chosen
            .iter()
            .zip(referrers)
            .map(|(&block, referrers)| {
                let link = references.link(block);
                // Where the middle of a path is left out, `length` tells how much.
                let from = link
                    .from
                    .and_then(|from| node_of(from).or_else(|| node_of(link.head_end)));
                let edges = references.edges(block).len() as u64;
                [
                    optional(from),
                    label(link.label),
                    link.is_guess.into(),
                    link.length.into(),
                    link.retained,
                    referrers,
                    edges,
                ]
            })
            .collect();
        let roots = roots.values().iter().map(|&root| {
            let (name, kind) = &all_roots[root];
            [name, kind.unwrap_or_default()].map(|it| names.labels.number(it).into())
        });
        Self {
            paths: Table::new(
                [
                    "from",
                    "label",
                    "isGuess",
                    "length",
                    "retained",
                    "referrers",
                    "references",
                ],
                paths,
            ),
            edges: Table::new(["from", "to", "label", "kind"], edges),
            roots: Table::new(["label", "type"], roots),
        }
    }
}
