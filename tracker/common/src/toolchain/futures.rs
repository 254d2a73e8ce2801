//! The state machines of async functions, and the futures of libraries that get special handling.
//!
//! Any other future is searched for these, and is itself what a task waits on if it has none.

use super::fields::Field;
use super::{STD, is_in};

/// <https://github.com/rust-lang/rust/blob/1.95.0/compiler/rustc_codegen_llvm/src/debuginfo/metadata/enums/mod.rs>
pub mod coroutine {
    /// How the last segment starts in the name of an async function's type, or an async block's.
    pub const ANY: &str = "{async_";
    pub const OF_FUNCTION: &str = "{async_fn_env#";
    /// The variants, by index. Each later one is an `.await`.
    pub const NOT_STARTED: usize = 0;
    pub const RETURNED: usize = 1;
    pub const FIRST_AWAIT: usize = 3;
    pub const AWAITED: &str = "__awaitee";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KnownFuture {
    /// It is shown under this name.
    Leaf(&'static str),
    /// It polls so many of its generic arguments, from the first.
    Combinator(usize),
    /// It points to a future.
    Pin,
    /// It has a future if it is awaited as one.
    Optional,
    /// Its closure may be that of a `select!` or a `join!`.
    PollFn,
    JoinSet,
    FuturesUnordered,
}

/// What a task awaits that is meant never to end.
pub const PENDING: &str = "std::future::pending";
pub const POLL_FN: &str = "std::future::poll_fn";
pub const JOIN_SET: &str = "tokio::task::JoinSet";
pub const FUTURES_UNORDERED: &str = "futures::stream::FuturesUnordered";

const TOKIO: &[&str] = &["tokio"];
const UTIL: &[&str] = &["futures_util"];
const LITE: &[&str] = &["futures_lite"];
const ANY: &[&str] = &["core", "tokio", "futures_util", "futures_lite"];

/// Each goes by its crates and the end of its path.
const FUTURES: &[(&[&str], &str, KnownFuture)] = {
    use KnownFuture::*;
    &[
        (STD, "::pin::Pin", Pin),
        (STD, "::option::Option", Optional),
        (ANY, "::Pending", Leaf(PENDING)),
        (ANY, "::PollFn", PollFn),
        (ANY, "::MaybeDone", Combinator(1)),
        // https://docs.rs/crate/tokio/1.55.0/source/src/
        (TOKIO, "::notify::Notified", Leaf("tokio::sync::Notify")),
        (TOKIO, "::OwnedNotified", Leaf("tokio::sync::Notify")),
        (TOKIO, "::Acquire", Leaf("tokio::sync::Semaphore")),
        (
            TOKIO,
            "::oneshot::Receiver",
            Leaf("tokio::sync::oneshot::Receiver"),
        ),
        (TOKIO, "::sleep::Sleep", Leaf("tokio::time::Sleep")),
        (TOKIO, "::join::JoinHandle", Leaf("tokio::task::JoinHandle")),
        (TOKIO, "::timeout::Timeout", Combinator(1)),
        (TOKIO, "::Coop", Combinator(1)),
        (TOKIO, "::IdleNotifiedSet", JoinSet),
        // https://docs.rs/crate/tracing/0.1.45/source/src/instrument.rs
        (&["tracing"], "::Instrumented", Combinator(1)),
        (&["tracing"], "::WithDispatch", Combinator(1)),
        // https://docs.rs/crate/futures-util/0.3.34/source/src/
        (UTIL, "::FuturesUnordered", FuturesUnordered),
        (UTIL, "::future::fuse::Fuse", Combinator(1)),
        (UTIL, "::future::map::Map", Combinator(1)),
        (UTIL, "::Abortable", Combinator(1)),
        (UTIL, "::TryMaybeDone", Combinator(1)),
        (UTIL, "::SelectAll", Combinator(1)),
        (UTIL, "::future::select::Select", Combinator(2)),
        // https://docs.rs/crate/futures-lite/2.7.0/source/src/future.rs
        (LITE, "::future::Or", Combinator(2)),
        (LITE, "::future::Race", Combinator(2)),
        (LITE, "::future::Zip", Combinator(2)),
        (&["async_executor"], "::AsyncCallOnDrop", Combinator(1)),
        (&["async_io"], "::Timer", Leaf("async_io::Timer")),
        (&["async_task"], "::task::Task", Leaf("async_task::Task")),
    ]
};

impl KnownFuture {
    /// `path` has no generic arguments.
    pub fn of(path: &str) -> Option<Self> {
        let mut entries = FUTURES.iter();
        let entry = entries.find(|(crates, end, _)| path.ends_with(end) && is_in(path, crates))?;
        Some(entry.2)
    }
}

/// What the closures of tokio's `select!` and `join!` capture: a tuple, and a bit for each of its
/// futures that is not polled. <https://docs.rs/crate/tokio/1.55.0/source/src/macros/select.rs>
pub const BRANCHES: &str = "futures";
pub const DISABLED_BRANCHES: &str = "disabled";

/// <https://docs.rs/crate/futures-util/0.3.34/source/src/stream/futures_unordered/task.rs>
pub mod unordered {
    use super::Field;

    pub const FIRST: Field = &["head_all"];
    /// Of a node.
    pub const NEXT: Field = &["next_all"];
    pub const FUTURE: Field = &["future"];
}

/// Of `Known::TokioOneshot`. <https://docs.rs/crate/tokio/1.55.0/source/src/sync/oneshot.rs>
pub mod oneshot {
    pub const STATE: &str = "state";
    /// Each field has a waker only while its bit of the state is set.
    pub const WAKERS: [(&str, u64); 2] = [("rx_task", 1), ("tx_task", 1 << 3)];
}

/// <https://docs.rs/crate/tokio/1.55.0/source/src/util/idle_notified_set.rs>
pub mod join_set {
    use super::Field;

    /// An `Arc` that has these two lists somewhere in it.
    pub const LISTS: Field = &["lists", "ptr", "pointer"];
    pub const LIST_NAMES: [&str; 2] = ["idle", "notified"];
    /// Of a list, and somewhere in an entry.
    pub const FIRST: &str = "head";
    pub const NEXT: &str = "next";
    /// Of an entry: a `JoinHandle`, which is the address of its task.
    pub const HANDLE: Field = &["value"];
}
