//! The types that get special handling. Each goes by its crate and the end of its path, so that it
//! can move between modules, as `Rc` and `Arc` did to `alloc::rcs`.

use super::{STD, is_in};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Known {
    Box,
    /// `Rc` or `Arc`. The type that it points to tells which.
    Strong,
    Weak,
    RcBlock,
    ArcBlock,
    Vec,
    VecDeque,
    /// A wrapper around one buffer, whose block is shown under this name.
    Buffer(&'static str),
    /// An unsized string type other than `str`.
    Text,
    Table,
    TreeRoot,
    TreeLeaf,
    TreeBranch,
    ListNode,
    OnceLock,
    LazyLock,
    LazyThreadLocal,
    ManuallyDrop,
    MaybeUninit,
    /// The enums of std whose variants a program can box.
    OptionOrResult,
    Waker,
    Channel,
    ChannelBlock,
    /// One slot of an unbounded channel.
    ListedSlot,
    /// A bounded channel or queue.
    Ring,
    TokioReceiver,
    /// What the two ends of a `oneshot` channel share.
    TokioOneshot,
    TokioTask,
    Bytes,
    BytesMut,
    /// What several `BytesMut`s share.
    SharedBytes,
}

/// The one `Known::Buffer` that does not hold text.
pub const BINARY_HEAP: &str = "BinaryHeap";

/// The type shown for the block behind a `Bytes` or a `BytesMut`.
pub const BYTES_BUFFER: &str = "Bytes buffer";

const BYTES: &[&str] = &["bytes"];
const TOKIO: &[&str] = &["tokio"];
const QUEUES: &[&str] = &["crossbeam_channel", "crossbeam_queue", "crossbeam_deque"];

const TYPES: &[(&[&str], &str, Known)] = &[
    // https://doc.rust-lang.org/1.95.0/src/alloc/boxed.rs.html
    (STD, "::Box", Known::Box),
    // https://doc.rust-lang.org/1.95.0/src/alloc/rc.rs.html
    (STD, "::Rc", Known::Strong),
    (STD, "::RcInner", Known::RcBlock),
    // https://doc.rust-lang.org/1.95.0/src/alloc/sync.rs.html
    (STD, "::Arc", Known::Strong),
    (STD, "::ArcInner", Known::ArcBlock),
    (STD, "::Weak", Known::Weak),
    // https://doc.rust-lang.org/1.95.0/src/alloc/vec/mod.rs.html
    (STD, "::Vec", Known::Vec),
    // https://doc.rust-lang.org/1.95.0/src/alloc/collections/vec_deque/mod.rs.html
    (STD, "::VecDeque", Known::VecDeque),
    // https://doc.rust-lang.org/1.95.0/src/alloc/collections/binary_heap/mod.rs.html
    (STD, "::BinaryHeap", Known::Buffer(BINARY_HEAP)),
    // https://doc.rust-lang.org/1.95.0/src/alloc/string.rs.html
    (STD, "::String", Known::Buffer("String")),
    // https://doc.rust-lang.org/1.95.0/src/std/path.rs.html
    (STD, "::PathBuf", Known::Buffer("PathBuf")),
    (STD, "::Path", Known::Text),
    // https://doc.rust-lang.org/1.95.0/src/std/ffi/os_str.rs.html
    (STD, "::OsString", Known::Buffer("OsString")),
    (STD, "::OsStr", Known::Text),
    // https://doc.rust-lang.org/1.95.0/src/alloc/ffi/c_str.rs.html
    (STD, "::CString", Known::Buffer("CString")),
    (STD, "::CStr", Known::Text),
    // https://docs.rs/crate/hashbrown/0.16.1/source/src/raw/mod.rs
    (&["hashbrown"], "::RawTable", Known::Table),
    // https://doc.rust-lang.org/1.95.0/src/alloc/collections/btree/node.rs.html
    (STD, "::NodeRef", Known::TreeRoot),
    (STD, "::LeafNode", Known::TreeLeaf),
    (STD, "::InternalNode", Known::TreeBranch),
    // https://doc.rust-lang.org/1.95.0/src/alloc/collections/linked_list.rs.html
    (STD, "::linked_list::Node", Known::ListNode),
    // https://doc.rust-lang.org/1.95.0/src/std/sync/once_lock.rs.html
    (STD, "::OnceLock", Known::OnceLock),
    // https://doc.rust-lang.org/1.95.0/src/std/sync/lazy_lock.rs.html
    (STD, "::LazyLock", Known::LazyLock),
    // https://doc.rust-lang.org/1.95.0/src/std/sys/thread_local/native/lazy.rs.html
    (STD, "::native::lazy::Storage", Known::LazyThreadLocal),
    // https://doc.rust-lang.org/1.95.0/src/core/mem/manually_drop.rs.html
    (STD, "::ManuallyDrop", Known::ManuallyDrop),
    // https://doc.rust-lang.org/1.95.0/src/core/mem/maybe_uninit.rs.html
    (STD, "::MaybeUninit", Known::MaybeUninit),
    (STD, "::Option", Known::OptionOrResult),
    (STD, "::Result", Known::OptionOrResult),
    // https://doc.rust-lang.org/1.95.0/src/core/task/wake.rs.html
    (STD, "::wake::Waker", Known::Waker),
    // https://github.com/rust-lang/rust/tree/1.95.0/library/std/src/sync/mpmc
    (STD, "::counter::Counter", Known::Channel),
    (STD, "::list::Block", Known::ChannelBlock),
    (STD, "::list::Slot", Known::ListedSlot),
    (STD, "::array::Channel", Known::Ring),
    // https://github.com/crossbeam-rs/crossbeam/tree/crossbeam-0.8.4
    (QUEUES, "::list::Slot", Known::ListedSlot),
    (QUEUES, "::seg_queue::Slot", Known::ListedSlot),
    (QUEUES, "::deque::Slot", Known::ListedSlot),
    (QUEUES, "::array::Channel", Known::Ring),
    (QUEUES, "::ArrayQueue", Known::Ring),
    // https://docs.rs/crate/tokio/1.48.0/source/src/sync/mpsc/
    (TOKIO, "::block::Block", Known::ChannelBlock),
    (TOKIO, "::list::Rx", Known::TokioReceiver),
    // https://docs.rs/crate/tokio/1.55.0/source/src/sync/oneshot.rs
    (TOKIO, "::oneshot::Inner", Known::TokioOneshot),
    // https://docs.rs/crate/tokio/1.48.0/source/src/runtime/task/core.rs
    (TOKIO, "::task::core::Cell", Known::TokioTask),
    // https://docs.rs/crate/bytes/1.10.1/source/src/
    (BYTES, "::Bytes", Known::Bytes),
    (BYTES, "::BytesMut", Known::BytesMut),
    (BYTES, "::bytes_mut::Shared", Known::SharedBytes),
];

impl Known {
    /// `name` may have generic arguments.
    pub fn of(name: &str) -> Option<Self> {
        let path = name.split('<').next()?;
        let mut entries = TYPES.iter();
        let entry = entries.find(|(crates, end, _)| path.ends_with(end) && is_in(path, crates))?;
        Some(entry.2)
    }
}

/// Part of the name that the compiler gives the type of a closure or a future: `{closure_env#0}`.
pub const GENERATED: &str = "_env#";
pub const MAYBE_UNINIT: &str = "MaybeUninit";

/// The default generic arguments, which people do not write.
pub const DEFAULT_ARGUMENTS: [&str; 4] = [
    ", alloc::alloc::Global",
    ", std::hash::random::RandomState",
    ", allocator_api2::stable::alloc::global::Global",
    ", hashbrown::raw::alloc::inner::Global",
];

/// Libraries whose fields are an implementation detail of a container or a lock.
pub const WITH_HIDDEN_FIELDS: [&str; 10] = [
    "core::",
    "alloc::",
    "std::",
    "hashbrown::",
    "lock_api::",
    "once_cell::",
    "tokio::loom::",
    "tokio::runtime::task::core::Cell<",
    "tokio::runtime::task::core::Core",
    "tokio::runtime::task::core::Stage<",
];

/// What `thread_local!` wraps a value in. Its second argument is `!` if it has no destructor.
/// <https://doc.rust-lang.org/1.95.0/src/std/sys/thread_local/native/mod.rs.html>
pub const THREAD_LOCAL_STORAGE: &str = "std::sys::thread_local::";

/// The wrapper where a thread-local is behind a key of the system's, followed by that key.
/// <https://github.com/rust-lang/rust/blob/1.95.0/library/std/src/sys/thread_local/os.rs>
pub const KEYED_STORAGE: &str = "std::sys::thread_local::os::Storage<";
/// What follows the name of the thread-local in the path of that static.
pub const KEYED_STORAGE_PATH: &str = "::{closure#0}::__RUST_STD_INTERNAL_VAL";
/// Types that have a destructor only if their first argument has.
pub const PLAIN_WRAPPERS: [&str; 4] = [
    "core::cell::Cell<",
    "core::cell::RefCell<",
    "core::cell::UnsafeCell<",
    "core::option::Option<",
];

/// Modules of locks and cells. A root of such a type is shown as its first argument.
pub const CELLS: [&str; 7] = [
    "core::cell::",
    "core::option::",
    "std::sync::poison::",
    "std::sync::lazy_lock::",
    "std::sync::once_lock::",
    THREAD_LOCAL_STORAGE,
    "core::mem::",
];

/// Modules of types that a preview shows as their value, and the field that has it.
pub const SHOWN_AS_A_FIELD: [(&str, &str); 7] = [
    ("core::cell::", "value"),
    ("core::sync::atomic::", "v"),
    ("core::mem::", "value"),
    ("std::sync::poison::", "data"),
    ("core::pin::", "pointer"),
    ("core::num::", "__0"),
    ("lock_api::", "data"),
];

/// While one of these lives, its collection's length leaves elements out.
/// <https://doc.rust-lang.org/1.95.0/src/alloc/vec/drain.rs.html>
pub const DRAINING: [&str; 3] = ["::Drain<", "::Splice<", "::ExtractIf<"];

/// The first argument of the `NodeRef` that owns a B-tree, and the value in a set's.
pub const TREE_OWNER: &str = "::Owned";
pub const SET_VALUE: &str = "SetValZST";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_is_known_in_any_module_of_its_crate_and_in_no_other_crate() {
        for (name, expected) in [
            ("alloc::sync::Arc<u8>", Some(Known::Strong)),
            ("alloc::rcs::arc::Arc<u8>", Some(Known::Strong)),
            ("alloc::rcs::rc::RcInner<a::B>", Some(Known::RcBlock)),
            ("triomphe::arc::Arc<u8>", None),
            ("app::alloc::Arc<u8>", None),
            ("core::cell::Cell<alloc::rc::Rc<u8>>", None),
            ("&alloc::string::String", None),
        ] {
            assert_eq!(Known::of(name), expected, "{name}");
        }
    }
}
