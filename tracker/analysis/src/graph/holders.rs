//! All blocks of a heap, merged into a small tree of who holds whom.
//!
//! A *holder* stands for the blocks of one kind that one field of another holder's blocks leads
//! to. A kind that recurs is *folded* into its first occurrence, so a list or a tree of any depth
//! is one holder.

use std::collections::HashMap;
use std::sync::Arc;

use super::retention::Retention;
use super::{NONE, View};
use crate::model::graph::EdgeKind;
use crate::usage::Usage;

/// The index of the holder above all others.
pub const TOP: u32 = 0;
/// The index of the holder above the unreachable blocks.
pub(crate) const UNREACHABLE: u32 = 1;
/// Whatever is deeper counts as the holder at this depth.
const MAX_DEPTH: u32 = 64;
const CACHE_SLOTS: usize = 1 << 10;

/// What a holder stands for.
#[derive(Clone, Debug)]
pub enum Role {
    Top,
    Unreachable,
    /// The parent of blocks that no single root dominates.
    Shared,
    /// The roots that have one description. `type_name` is `None` unless they agree on it.
    Root {
        type_name: Option<Arc<str>>,
    },
    Blocks(Reference),
}

/// How the blocks of a holder hang from those of its parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    /// An index into `Graph::labels`. Only its [`field`] is common to all the blocks.
    pub label: u32,
    /// Whether the reference only looks like a pointer.
    pub is_guess: bool,
    /// The kind of the blocks.
    pub kind: u32,
}

#[derive(Debug)]
pub struct Holder {
    /// Less than its own index, except for `TOP`.
    pub parent: u32,
    /// `static app::CACHE` or `[].history: Vec<Event>`. Unique among its siblings.
    pub name: String,
    pub role: Role,
    /// Its block nearest to a root; `NONE` if it has no blocks.
    pub example: u32,
    /// How many blocks it has, or 1 if it stands for something else.
    pub(super) members: u64,
    /// How many of those the parent refers to. The others were folded into it.
    pub(super) direct_members: u64,
}

impl Holder {
    pub(super) fn only_block(&self) -> Option<u32> {
        (self.example != NONE && self.members == 1).then_some(self.example)
    }

    fn kind(&self) -> Option<u32> {
        match self.role {
            Role::Blocks(reference) => Some(reference.kind),
            _ => None,
        }
    }
}

pub struct Holders {
    pub all: Vec<Holder>,
    pub of_block: Vec<u32>,
}

impl Holders {
    /// Puts each block under the one before it on its best path. A shared block thus stays in one
    /// place while other references to it come and go.
    pub fn by_path(view: View) -> Self {
        let mut holders = Self::build(view, None);
        holders.join(&holders.parts_of_lists(view));
        holders
    }

    /// Puts each block under its dominator, so that a holder retains all that is below it.
    pub fn by_dominator(view: View, retention: &Retention) -> Self {
        Self::build(view, Some(&retention.dominators.of_node))
    }

    fn build(view: View, dominators: Option<&[u32]>) -> Self {
        let mut tree = Tree::new();
        let of_root = tree.add_roots(view);
        let shared = dominators.map_or(TOP, |_| tree.add(TOP, "shared".into(), Role::Shared, NONE));
        let fields = fields(view);
        let mut of_block = vec![TOP; view.blocks.len()];
        let (holders, best_paths) = (&mut of_block[..], &view.best_paths.of_block[..]);
        // A block's dominator is on its best path, so either kind of parent is placed before it.
        for &block in &view.best_paths.order {
            let best_path = &best_paths[block as usize];
            let above = match dominators {
                Some(dominators) => dominators[block as usize],
                None => best_path.from,
            };
            let parent = match above {
                NONE if best_path.reachability.is_reachable() => shared,
                NONE => UNREACHABLE,
                node if (node as usize) < holders.len() => holders[node as usize],
                node => of_root[node as usize - holders.len()],
            };
            // A dominator further up the path has no field that leads to the block.
            let (is_direct, edge) = (above == best_path.from, best_path.edge());
            let reference = Reference {
                label: if is_direct { fields[edge.label()] } else { 0 },
                is_guess: is_direct && matches!(edge.kind(), EdgeKind::Maybe),
                kind: view.kind(block),
            };
            let index = tree.child(view, parent, reference, block);
            let holder = &mut tree.all[index as usize];
            holder.members += 1;
            holder.direct_members += (holder.parent == parent) as u64;
            holders[block as usize] = index;
        }
        let all = tree.all;
        Self { all, of_block }
    }

    /// Pairs of holders that are parts of one list, as a map from the later to the earlier. A
    /// queue has two parts, because paths enter it from both ends.
    fn parts_of_lists(&self, view: View) -> HashMap<u32, u32> {
        let mut parts = HashMap::new();
        let is_folded = |holder: &Holder| holder.members > holder.direct_members;
        let is_folded: Vec<_> = self.all.iter().map(is_folded).collect();
        let (is_folded, of_block) = (&is_folded[..], &self.of_block[..]);
        for (block, &one) in of_block.iter().enumerate() {
            if !is_folded[one as usize] {
                continue;
            }
            for edge in view.graph.edges_of(block) {
                let other = of_block[edge.target as usize];
                if other != one
                    && is_folded[other as usize]
                    && self.all[other as usize].kind() == self.all[one as usize].kind()
                    && matches!(edge.kind(), EdgeKind::Owning | EdgeKind::Raw)
                    && view.best_paths.of_block[block].reachability.is_reachable()
                {
                    parts.insert(one.max(other), one.min(other));
                }
            }
        }
        parts
    }

    /// Makes one holder of each pair of `parts`, and of their children that have one name.
    fn join(&mut self, parts: &HashMap<u32, u32>) {
        if parts.is_empty() {
            return;
        }
        let (mut new_indexes, mut by_name) = (Vec::<u32>::new(), HashMap::new());
        for (old, mut holder) in (0..).zip(std::mem::take(&mut self.all)) {
            holder.parent = *new_indexes.get(holder.parent as usize).unwrap_or(&TOP);
            let (unused, key) = (self.all.len() as u32, (holder.parent, holder.name.clone()));
            let index = match parts.get(&old) {
                Some(&earlier) => {
                    holder.direct_members = 0;
                    new_indexes[earlier as usize]
                }
                None => *by_name.entry(key).or_insert(unused),
            };
            if let Some(joined) = self.all.get_mut(index as usize) {
                joined.members += holder.members;
                joined.direct_members += holder.direct_members;
            } else {
                self.all.push(holder);
            }
            new_indexes.push(index);
        }
        for holder in &mut self.of_block {
            *holder = new_indexes[*holder as usize];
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

/// For each label, the index of the first one with the same [`field`].
pub(super) fn fields(view: View) -> Vec<u32> {
    let mut first = HashMap::new();
    let labels = (0..).zip(&view.graph.labels);
    labels
        .map(|(index, label)| *first.entry(field(label)).or_insert(index))
        .collect()
}

/// A label without its byte offset, which would set each element of an untyped array apart.
pub fn field(label: &str) -> &str {
    label.split_once('+').map_or(label, |(field, _)| field)
}

/// The holders while they are being found.
struct Tree {
    all: Vec<Holder>,
    children: HashMap<(u32, Reference), u32>,
    /// A direct-mapped cache in front of `children`, whose hashing would take most of the time.
    cache: Vec<Option<(u32, Reference, u32)>>,
}

impl Tree {
    fn new() -> Self {
        let mut tree = Self {
            all: Vec::new(),
            children: HashMap::new(),
            cache: vec![None; CACHE_SLOTS],
        };
        tree.add(TOP, String::new(), Role::Top, NONE);
        tree.add(TOP, "no holder found".into(), Role::Unreachable, NONE);
        tree
    }

    /// Returns the holder of each root.
    fn add_roots(&mut self, view: View) -> Vec<u32> {
        let mut by_name = HashMap::new();
        let holders = view.graph.roots.iter().map(|root| {
            let index = *by_name.entry(root.describe("")).or_insert_with_key(|name| {
                let type_name = root.type_name.clone();
                self.add(TOP, name.clone(), Role::Root { type_name }, NONE)
            });
            if let Role::Root { type_name } = &mut self.all[index as usize].role {
                type_name.take_if(|name| Some(&*name) != root.type_name.as_ref());
            }
            index
        });
        holders.collect()
    }

    fn child(&mut self, view: View, parent: u32, reference: Reference, block: u32) -> u32 {
        let hash = parent as u64 * 7919 + reference.label as u64 * 131 + reference.kind as u64;
        let slot = (hash * 2 + reference.is_guess as u64) as usize % CACHE_SLOTS;
        if let Some((cached_parent, cached, index)) = self.cache[slot]
            && cached_parent == parent
            && cached == reference
        {
            return index;
        }
        let known = self.children.get(&(parent, reference)).copied();
        let index = known.unwrap_or_else(|| {
            let index = self.fold_or_add(view, parent, reference, block);
            self.children.insert((parent, reference), index);
            index
        });
        self.cache[slot] = Some((parent, reference, index));
        index
    }

    fn fold_or_add(&mut self, view: View, parent: u32, reference: Reference, block: u32) -> u32 {
        let (mut ancestor, mut depth) = (parent, 0);
        while ancestor != TOP {
            if self.all[ancestor as usize].kind() == Some(reference.kind) {
                return ancestor;
            }
            (ancestor, depth) = (self.all[ancestor as usize].parent, depth + 1);
        }
        if depth == MAX_DEPTH {
            return parent;
        }
        let kind = view.kinds.name(reference.kind);
        let caveat = if reference.is_guess { " (a guess)" } else { "" };
        let name = match field(&view.graph.labels[reference.label as usize]) {
            "" => format!("{kind}{caveat}"),
            field => format!("{field}: {kind}{caveat}"),
        };
        self.add(parent, name, Role::Blocks(reference), block)
    }

    fn add(&mut self, parent: u32, name: String, role: Role, example: u32) -> u32 {
        let members = u64::from(example == NONE);
        self.all.push(Holder {
            parent,
            name,
            role,
            example,
            members,
            direct_members: members,
        });
        self.all.len() as u32 - 1
    }
}
