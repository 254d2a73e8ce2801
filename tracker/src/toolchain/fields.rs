//! The private fields of the types in [`super::types`], which links to their sources. Each is the
//! names that lead to it from the outside in.

pub(crate) type Field = &'static [&'static str];

/// Of a `NonNull`.
pub(crate) const POINTER: Field = &["pointer"];
/// Of an `Rc`, an `Arc` or a `Weak`: a `NonNull`.
pub(crate) const COUNTED_BLOCK: Field = &["ptr"];
/// Of an owning pointer, and of a `Vec` or `VecDeque`.
pub(crate) const ALLOCATORS: [Field; 2] = [&["alloc"], &["buf", "inner", "alloc"]];

/// Of a `Vec` or `VecDeque`.
pub(crate) mod buffer {
    use super::Field;

    pub(crate) const ADDRESS: Field = &["buf", "inner", "ptr"];
    pub(crate) const CAPACITY: Field = &["buf", "inner", "cap"];
    pub(crate) const LEN: Field = &["len"];
    pub(crate) const HEAD: Field = &["head"];
}

pub(crate) mod string {
    use super::Field;

    pub(crate) const ADDRESS: Field = &["vec", "buf", "inner", "ptr"];
    pub(crate) const LEN: Field = &["vec", "len"];
}

pub(crate) mod table {
    use super::Field;

    pub(crate) const CONTROL_BYTES: Field = &["table", "ctrl"];
    pub(crate) const LEN: Field = &["table", "items"];
}

pub(crate) mod tree {
    use super::Field;

    pub(crate) const ROOT: Field = &["node", "pointer"];
    /// Of a leaf.
    pub(crate) const LEN: Field = &["len"];
    pub(crate) const KEYS: Field = &["keys"];
    pub(crate) const VALUES: Field = &["vals"];
    /// An `Option<NonNull<InternalNode>>`.
    pub(crate) const PARENT: Field = &["parent"];
    /// Of a branch.
    pub(crate) const LEAF: Field = &["data"];
    pub(crate) const CHILDREN: Field = &["edges"];
}

/// A value in a union, and the state that says whether it is there.
pub(crate) struct Lazy {
    pub state: Field,
    pub value: Field,
    pub when_set: u64,
    /// In other states the union may hold something else.
    pub when_empty: Option<u64>,
}

/// <https://doc.rust-lang.org/1.95.0/src/std/sys/sync/once/futex.rs.html>
pub(crate) const ONCE_LOCK: Lazy = Lazy {
    state: &["once"],
    value: &["value"],
    when_set: 0,
    when_empty: Some(3),
};
pub(crate) const LAZY_LOCK: Lazy = Lazy {
    value: &["data"],
    when_empty: None,
    ..ONCE_LOCK
};
pub(crate) const THREAD_LOCAL: Lazy = Lazy {
    state: &["state"],
    value: &["value"],
    when_set: 1,
    when_empty: None,
};

/// Of std's and crossbeam's channels.
pub(crate) mod channel {
    use super::Field;

    /// Of a slot of a list, and the bit that is set there once its message has been taken.
    pub(crate) const STATE: Field = &["state"];
    pub(crate) const IS_READ: u64 = 2;
    /// Of a ring, and of one of its slots.
    pub(crate) const SLOTS: Field = &["buffer", "data_ptr"];
    pub(crate) const LEN: Field = &["buffer", "length"];
    pub(crate) const STAMP: Field = &["stamp"];
}

pub(crate) mod tokio_channel {
    use super::Field;

    /// Of the receiver.
    pub(crate) const FIRST_BLOCK: Field = &["free_head", "pointer"];
    pub(crate) const INDEX: Field = &["index"];
    /// Of a block.
    pub(crate) const VALUES: Field = &["values", "__0"];
    pub(crate) const START_INDEX: Field = &["header", "start_index"];
    pub(crate) const NEXT: Field = &["header", "next"];
    pub(crate) const READY_BITS: Field = &["header", "ready_slots"];
}
