//! Who refers to which block.
//!
//! A *node* is a block or a root. Block `i` of `HeapState::blocks` is node `i`, and root `j` is
//! node `block_count + j`. Edges lead only to blocks. A block is reachable if edges other than
//! weak ones lead to it from a root; unreachable blocks have their edges too.
//!
//! A path reads as each node's name, followed by the label of the edge that leaves it:
//!
//! ```text
//! static app::CACHE -> HashMap<u64, Session>[].history -> Vec<Event>
//! local `server` in app::main -> Server.requests -> Vec<Request>
//! Rc<RefCell<Node>>.next -> Rc<RefCell<Node>>.next -> (the first again)
//! ```
//!
//! The second line shows a root whose edge has a label: see [`Root::describe`].

use std::borrow::Cow;
use std::sync::Arc;

use heaplens_common::own_code::within_own_crate;

use super::tasks::Tasks;
use super::waste::Waste;

/// The references among the blocks of one `HeapState`, in compressed sparse rows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Graph {
    /// Only those with an edge, in the order of `RootKind`.
    pub roots: Vec<Root>,
    /// Node `n` has `edges[first_edge[n]..first_edge[n + 1]]`, so there is one entry more than
    /// there are nodes.
    pub first_edge: Vec<u32>,
    /// A node can have several edges to one block, and edges to itself.
    pub edges: Vec<Edge>,
    /// Field paths such as `[].history`, indexed by `Edge::label`. Distinct; entry 0 is empty.
    /// The standard library's private fields are left out. Where the holder's layout is unknown
    /// the label is a byte offset, such as `+24`.
    pub labels: Vec<Arc<str>>,
    /// Why roots or edges may be missing, one sentence each. Nothing is called lost unless this
    /// is empty.
    pub incomplete: Vec<String>,
    pub details: Details,
}

/// What a verdict and its message need besides the references.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Details {
    /// The lengths of the collections whose holder was found, in no order.
    pub lengths: Vec<Length>,
    /// For a check: the block of each collection, and a hash of each element. Not saved.
    pub element_hashes: Vec<(u32, ElementHashes)>,
    /// Ascending by block. Not saved.
    pub dead_pointers: Vec<DeadPointer>,
    /// Each field that a label names.
    pub fields: Vec<Field>,
    /// `None` in a file from before tasks were read.
    pub tasks: Option<Tasks>,
    /// `None` if it was not looked for.
    pub waste: Option<Waste>,
}

/// How many elements a collection has in one of its blocks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Length {
    pub block: u32,
    pub element_bytes: u32,
    pub elements: u64,
}

/// A stale copy of an unreachable block's address, in memory that the program no longer uses.
#[derive(Clone, Debug, PartialEq)]
pub struct DeadPointer {
    pub block: u32,
    pub place: Place,
}

/// Where a [`DeadPointer`] is.
#[derive(Clone, Debug, PartialEq)]
pub enum Place<Block = u32> {
    /// Past the length of the collection in this block.
    SpareCapacity(Block),
    /// In a slot of this block of a channel, whose message has been received.
    ConsumedSlot(Block),
    /// In a union of this block, though a strong count shows that it is no owner.
    Union(Block),
    /// In an inactive enum variant of the static or thread-local of this name.
    UnusedVariant(Arc<str>),
    /// In the frame of a call that has returned, on the thread of this name.
    FinishedCall(Arc<str>),
    /// In the thread-local of this name, which has no destructor and ends with its thread.
    EndingThreadLocal(Arc<str>),
}

/// By which a later census recognises the elements of a collection.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ElementHashes {
    /// By their values, and by their first fields, such as a map's keys, which stay when the rest changes.
    /// The second is empty if they have no fields. From [`OCCUPIED`] on, the same two for the occupied
    /// slots of a vector that may have vacant ones.
    pub ways: [Vec<u64>; WAYS],
    /// Its vacant slots form a list, as a slab's do, from which new elements take theirs.
    pub has_free_list: bool,
}

pub const WAYS: usize = 4;
pub const OCCUPIED: usize = 2;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    /// The full path of the type that declares it, without generic arguments.
    pub owner: Arc<str>,
    pub name: Cow<'static, str>,
}

impl Graph {
    pub fn block_count(&self) -> usize {
        self.first_edge.len().saturating_sub(self.roots.len() + 1)
    }

    pub fn edges_of(&self, node: usize) -> &[Edge] {
        &self.edges[self.first_edge[node] as usize..self.first_edge[node + 1] as usize]
    }

    pub fn label(&self, edge: Edge) -> &str {
        &self.labels[edge.label()]
    }
}

/// One reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// Index into `HeapState::blocks`.
    pub target: u32,
    /// The label's index, shifted left over the two bits of the kind.
    pub label_and_kind: u32,
}

impl Edge {
    pub fn new(target: u32, kind: EdgeKind, label: u32) -> Self {
        Self {
            target,
            label_and_kind: label << 2 | kind as u32,
        }
    }

    pub fn kind(self) -> EdgeKind {
        match self.label_and_kind & 3 {
            0 => EdgeKind::Owning,
            1 => EdgeKind::Raw,
            2 => EdgeKind::Maybe,
            _ => EdgeKind::Weak,
        }
    }

    /// Index into `Graph::labels`.
    pub fn label(self) -> usize {
        (self.label_and_kind >> 2) as usize
    }
}

/// In the order in which paths prefer them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum EdgeKind {
    /// A `Box`, `Rc`, `Arc` or a collection's buffer.
    Owning = 0,
    /// A reference or raw pointer, or a `Weak` whose value is gone and which keeps only memory.
    Raw = 1,
    /// A word of unknown type, or an integer, that looks like a pointer. A path through one is a
    /// guess.
    Maybe = 2,
    /// A `Weak` to a live value. Never followed.
    Weak = 3,
}

/// A place outside the tracked heap that refers into it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Root {
    pub kind: RootKind,
    /// A variable's path or name; for memory with no symbol, its module's file name. Empty for
    /// stack words, registers and unlisted blocks.
    pub name: Arc<str>,
    /// The variable's type, without wrappers such as `Mutex`.
    pub type_name: Option<Arc<str>>,
    /// The function whose frame holds a local or a stack word.
    pub function: Option<Arc<str>>,
    /// The name of the thread, or else its kernel id, for all kinds that belong to one.
    pub thread: Option<Arc<str>>,
}

/// In the order in which paths prefer them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RootKind {
    Static,
    ThreadLocal,
    /// A variable in scope. In a dev build its value may have been moved away or forgotten.
    Local,
    /// Live blocks that the snapshot does not list, all as one root.
    UnlistedBlock,
    /// Words of one frame that belong to no known variable, and may be stale. They have edges
    /// only to blocks that nothing better holds.
    StackWord,
    /// As `StackWord`.
    Register,
}

impl RootKind {
    /// Whether it is of a thread's stack or registers.
    pub fn is_on_stack(self) -> bool {
        matches!(self, Self::Local | Self::StackWord | Self::Register)
    }
}

impl Root {
    /// The start of a path that leaves this root by an edge labelled `label`.
    pub fn describe(&self, label: &str) -> String {
        if self.is_in_hook() {
            return "an allocation in progress".to_owned();
        }
        let name = &self.name;
        let mut text = match self.kind {
            RootKind::Static => format!("static {name}"),
            RootKind::ThreadLocal => format!("thread-local {name}"),
            RootKind::Local => format!("local `{name}`"),
            RootKind::UnlistedBlock => "an untracked block".to_owned(),
            RootKind::StackWord => "a stack word".to_owned(),
            RootKind::Register => "a register".to_owned(),
        };
        match (&self.function, &self.thread) {
            (Some(function), _) => text += &format!(" in {function}"),
            (None, Some(thread)) => text += &format!(" of thread {thread}"),
            (None, None) => {}
        }
        match self.type_before(label) {
            Some(type_name) => format!("{text} -> {type_name}{label}"),
            None => text + label,
        }
    }

    /// Its type, if `label` names fields of that and is no mere offset.
    pub fn type_before(&self, label: &str) -> Option<&str> {
        self.type_name
            .as_deref()
            .filter(|_| !label.is_empty() && !label.starts_with('+'))
    }

    /// A block whose allocation triggered the snapshot is held only by the allocator hook, where its
    /// thread waits.
    fn is_in_hook(&self) -> bool {
        let function = self.function.as_deref().unwrap_or_default();
        within_own_crate(function).is_some_and(|path| {
            path.starts_with("record::hook::") || path.starts_with("record::tracker::")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hook_is_not_named_as_a_holder() {
        let local_of = |function: &str| Root {
            kind: RootKind::Local,
            name: "block".into(),
            type_name: None,
            function: Some(function.into()),
            thread: None,
        };
        assert_eq!(
            ["heaplens::record::hook::record", "app::record"]
                .map(|name| local_of(name).describe("")),
            ["an allocation in progress", "local `block` in app::record"]
        );
    }

    #[test]
    fn an_edge_packs_into_eight_bytes() {
        assert_eq!(size_of::<Edge>(), 8);
        for kind in [
            EdgeKind::Owning,
            EdgeKind::Raw,
            EdgeKind::Maybe,
            EdgeKind::Weak,
        ] {
            let edge = Edge::new(7, kind, 1 << 29);
            assert_eq!((edge.target, edge.kind(), edge.label()), (7, kind, 1 << 29));
        }
    }

    #[test]
    fn a_root_shows_its_type_only_before_a_field() {
        let root = Root {
            kind: RootKind::Static,
            name: "app::STATE".into(),
            type_name: Some("State".into()),
            function: None,
            thread: None,
        };
        assert_eq!(root.describe(""), "static app::STATE");
        assert_eq!(root.describe(".log"), "static app::STATE -> State.log");
        assert_eq!(root.describe("+8"), "static app::STATE+8");
    }
}
