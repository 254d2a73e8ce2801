//! The private fields of the types in [`super::types`], which links to their sources. Each is the
//! names that lead to it from the outside in.

pub type Field = &'static [&'static str];

/// Of a `NonNull`.
pub const POINTER: Field = &["pointer"];
/// Of an `Rc`, an `Arc` or a `Weak`: a `NonNull`.
pub const COUNTED_BLOCK: Field = &["ptr"];
/// Of an owning pointer, and of a `Vec` or `VecDeque`.
pub const ALLOCATORS: [Field; 2] = [&["alloc"], &["buf", "inner", "alloc"]];

/// Of a `Vec` or `VecDeque`.
pub mod buffer {
    use super::Field;

    pub const ADDRESS: Field = &["buf", "inner", "ptr"];
    pub const CAPACITY: Field = &["buf", "inner", "cap"];
    pub const LEN: Field = &["len"];
    pub const HEAD: Field = &["head"];
}

pub mod string {
    use super::Field;

    pub const ADDRESS: Field = &["vec", "buf", "inner", "ptr"];
    pub const LEN: Field = &["vec", "len"];
}

/// Of a `Bytes` or a `BytesMut`.
pub mod bytes {
    use super::Field;

    pub const ADDRESS: Field = &["ptr"];
    pub const LEN: Field = &["len"];
    pub const DATA: Field = &["data"];
    /// A `BytesMut` that shares nothing keeps its offset in `DATA`, above so many bits.
    pub const OFFSET_SHIFT: u32 = 5;
    /// Of what several `BytesMut`s share, which is the largest header.
    pub const SHARED_ADDRESS: Field = &["vec", "buf", "inner", "ptr"];
    pub const MAX_HEADER_BYTES: u64 = 40;
}

pub mod table {
    use super::Field;

    pub const CONTROL_BYTES: Field = &["table", "ctrl"];
    pub const LEN: Field = &["table", "items"];
}

pub mod tree {
    use super::Field;

    pub const ROOT: Field = &["node", "pointer"];
    /// Of a leaf.
    pub const LEN: Field = &["len"];
    pub const KEYS: Field = &["keys"];
    pub const VALUES: Field = &["vals"];
    /// An `Option<NonNull<InternalNode>>`.
    pub const PARENT: Field = &["parent"];
    /// Of a branch.
    pub const LEAF: Field = &["data"];
    pub const CHILDREN: Field = &["edges"];
}

/// A value in a union, and the state that says whether it is there.
pub struct Lazy {
    pub state: Field,
    pub value: Field,
    /// The state in which the value is there.
    pub when_set: u64,
    /// A state in which the union holds nothing. In any other it may hold something else.
    pub when_empty: Option<u64>,
}

/// <https://doc.rust-lang.org/1.95.0/src/std/sys/sync/once/futex.rs.html>
pub const ONCE_LOCK: Lazy = Lazy {
    state: &["once"],
    value: &["value"],
    when_set: 0,
    when_empty: Some(3),
};
pub const LAZY_LOCK: Lazy = Lazy {
    value: &["data"],
    when_empty: None,
    ..ONCE_LOCK
};
/// Of a `KEYED_STORAGE`. It has the key plus one.
/// <https://github.com/rust-lang/rust/blob/1.95.0/library/std/src/sys/thread_local/key/windows.rs>
pub const THREAD_LOCAL_KEY: Field = &["key", "key"];
pub const THREAD_LOCAL: Lazy = Lazy {
    state: &["state"],
    value: &["value"],
    when_set: 1,
    when_empty: None,
};

/// Of std's and crossbeam's channels.
pub mod channel {
    use super::Field;

    /// Of a slot of a list, and the bit that is set there once its message has been taken.
    pub const STATE: Field = &["state"];
    pub const IS_READ: u64 = 2;
    /// Of a ring, and of one of its slots.
    pub const SLOTS: Field = &["buffer", "data_ptr"];
    pub const LEN: Field = &["buffer", "length"];
    pub const STAMP: Field = &["stamp"];
}

pub mod tokio_channel {
    use super::Field;

    /// Of the receiver.
    pub const FIRST_BLOCK: Field = &["free_head", "pointer"];
    pub const INDEX: Field = &["index"];
    /// Of a block.
    pub const VALUES: Field = &["values", "__0"];
    pub const START_INDEX: Field = &["header", "start_index"];
    pub const NEXT: Field = &["header", "next"];
    pub const READY_BITS: Field = &["header", "ready_slots"];
}
