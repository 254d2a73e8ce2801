//! The routes of all blocks, merged into a small tree.
//!
//! A *holder* stands for the blocks of one kind that one field of another holder's blocks leads
//! to. A kind that recurs on a route is *folded* into its first occurrence, so a list or a tree of
//! any depth is one holder. A shared block is under the holder on its own route, which keeps it
//! in one place while other references to it come and go.

use std::collections::HashMap;

use super::{NONE, View};
use crate::model::graph::EdgeKind;
use crate::usage::Usage;

/// Above the roots and `UNREACHABLE`.
pub(crate) const TOP: u32 = 0;
/// Above the leaders of unreachable blocks.
pub(crate) const UNREACHABLE: u32 = 1;
/// Whatever is deeper counts as the holder at this depth.
const MAX_DEPTH: u32 = 64;
const RECENT_KEYS: usize = 1 << 10;

#[derive(Debug)]
pub struct Holder {
    /// Less than its own index, but for `TOP`.
    pub parent: u32,
    /// `static app::CACHE` or `[].history: Vec<Event>`. It identifies it among its siblings.
    pub name: String,
    /// Its block nearest to a root; `NONE` if it has none.
    pub example: u32,
    /// How many blocks or roots it has, and how many of those were not folded into it.
    pub(super) members: u64,
    pub(super) arrivals: u64,
    kind: u32,
    depth: u32,
}

impl Holder {
    pub(super) fn only_block(&self) -> Option<u32> {
        Some(self.example).filter(|&it| it != NONE && self.members == 1)
    }

    fn is_folded(&self) -> bool {
        self.members > self.arrivals
    }
}

pub struct Holders {
    pub all: Vec<Holder>,
    pub of_block: Vec<u32>,
}

impl Holders {
    pub fn find(view: View) -> Self {
        let mut tree = Tree {
            all: Vec::new(),
            known: HashMap::new(),
            recent: vec![((NONE, 0, 0), 0); RECENT_KEYS],
        };
        tree.add(TOP, String::new(), NONE, NONE);
        tree.add(TOP, "no holder found".to_owned(), NONE, NONE);
        let mut by_name = HashMap::new();
        let of_root: Vec<_> = view
            .graph
            .roots
            .iter()
            .map(|root| {
                let holder = by_name.entry(root.describe(""));
                *holder.or_insert_with_key(|name| tree.add(TOP, name.clone(), NONE, NONE))
            })
            .collect();
        for holder in &mut tree.all {
            (holder.members, holder.arrivals) = (1, 1);
        }

        let fields = fields(view);
        let mut of_block = vec![TOP; view.blocks.len()];
        let (holders, routes) = (&mut of_block[..], &view.routes.of_block[..]);
        for &block in &view.routes.order {
            let route = &routes[block as usize];
            let parent = match route.from as usize {
                from if from < holders.len() => holders[from],
                _ if route.from == NONE => UNREACHABLE,
                from => of_root[from - holders.len()],
            };
            let is_guess = matches!(route.edge().kind(), EdgeKind::Maybe);
            let field = fields[route.edge().label()] << 1 | is_guess as u32;
            let index = tree.child(view, (parent, field, view.kind(block)), block);
            let holder = &mut tree.all[index as usize];
            holder.members += 1;
            holder.arrivals += (holder.parent == parent) as u64;
            holders[block as usize] = index;
        }
        let mut holders = Self {
            all: tree.all,
            of_block,
        };
        holders.join(&holders.parts_of_lists(view));
        holders
    }

    /// For a later part of a list, an earlier one. Routes enter a queue from both of its ends.
    fn parts_of_lists(&self, view: View) -> HashMap<u32, u32> {
        let mut parts = HashMap::new();
        let is_folded: Vec<_> = self.all.iter().map(Holder::is_folded).collect();
        let (is_folded, of_block) = (&is_folded[..], &self.of_block[..]);
        for (block, &one) in of_block.iter().enumerate() {
            if !is_folded[one as usize] {
                continue;
            }
            for edge in view.graph.edges_of(block) {
                let other = of_block[edge.target as usize];
                if other != one
                    && is_folded[other as usize]
                    && self.all[other as usize].kind == self.all[one as usize].kind
                    && matches!(edge.kind(), EdgeKind::Owning | EdgeKind::Raw)
                    && view.routes.of_block[block].hold.is_reachable()
                {
                    parts.insert(one.max(other), one.min(other));
                }
            }
        }
        parts
    }

    /// Makes one holder of each pair of `parts`, and of their children of one name.
    fn join(&mut self, parts: &HashMap<u32, u32>) {
        if parts.is_empty() {
            return;
        }
        let (mut indices, mut by_name) = (Vec::<u32>::new(), HashMap::new());
        for (old, mut holder) in (0..).zip(std::mem::take(&mut self.all)) {
            holder.parent = indices.get(holder.parent as usize).map_or(TOP, |&it| it);
            let (unused, key) = (self.all.len() as u32, (holder.parent, holder.name.clone()));
            let index = match parts.get(&old) {
                Some(&earlier) => indices[earlier as usize],
                None => *by_name.entry(key).or_insert(unused),
            };
            match self.all.get_mut(index as usize) {
                Some(joined) => {
                    joined.members += holder.members;
                    joined.arrivals += if parts.contains_key(&old) {
                        0
                    } else {
                        holder.arrivals
                    };
                }
                None => self.all.push(holder),
            }
            indices.push(index);
        }
        for holder in &mut self.of_block {
            *holder = indices[*holder as usize];
        }
    }

    /// Each holder's own listed blocks.
    pub fn usage(&self, view: View) -> Vec<Usage> {
        let mut usage = vec![Usage::default(); self.all.len()];
        for (index, (block, &holder)) in view.blocks.iter().zip(&self.of_block).enumerate() {
            if view.is_listed(index as u32) {
                usage[holder as usize] += Usage::of_block(block.size);
            }
        }
        usage
    }
}

/// For each label, the first that is equal but for a byte offset. Offsets would give each element
/// of an untyped array a holder of its own.
pub(super) fn fields(view: View) -> Vec<u32> {
    let mut first = HashMap::new();
    let labels = (0..).zip(&view.graph.labels);
    labels
        .map(|(index, label)| *first.entry(field(label)).or_insert(index))
        .collect()
}

pub(super) fn field(label: &str) -> &str {
    label.split_once('+').map_or(label, |parts| parts.0)
}

/// The parent, a label shifted left over a bit that is set for a guessed edge, and the kind.
type Key = (u32, u32, u32);

struct Tree {
    all: Vec<Holder>,
    known: HashMap<Key, u32>,
    /// In front of `known`, whose hashing would take most of the time.
    recent: Vec<(Key, u32)>,
}

impl Tree {
    fn child(&mut self, view: View, key: Key, block: u32) -> u32 {
        let mixed = key.0 as u64 * 7919 + key.1 as u64 * 131 + key.2 as u64;
        let slot = mixed as usize % RECENT_KEYS;
        let (recent, index) = self.recent[slot];
        if recent.0 == key.0 && recent.1 == key.1 && recent.2 == key.2 {
            return index;
        }
        let index = match self.known.get(&key) {
            Some(&index) => index,
            None => {
                let index = self.fold_or_add(view, key, block);
                self.known.insert(key, index);
                index
            }
        };
        self.recent[slot] = (key, index);
        index
    }

    fn fold_or_add(&mut self, view: View, (parent, label, kind): Key, block: u32) -> u32 {
        let mut ancestor = parent;
        while ancestor != TOP {
            if self.all[ancestor as usize].kind == kind {
                return ancestor;
            }
            ancestor = self.all[ancestor as usize].parent;
        }
        if self.all[parent as usize].depth == MAX_DEPTH {
            return parent;
        }
        let mut name = match field(&view.graph.labels[label as usize >> 1]) {
            "" => view.kinds.name(kind).to_string(),
            field => format!("{field}: {}", view.kinds.name(kind)),
        };
        if label & 1 == 1 {
            name += " (a guess)";
        }
        self.add(parent, name, kind, block)
    }

    fn add(&mut self, parent: u32, name: String, kind: u32, example: u32) -> u32 {
        let depth = self.all.get(parent as usize).map_or(0, |it| it.depth + 1);
        self.all.push(Holder {
            parent,
            name,
            example,
            members: 0,
            arrivals: 0,
            kind,
            depth,
        });
        self.all.len() as u32 - 1
    }
}
