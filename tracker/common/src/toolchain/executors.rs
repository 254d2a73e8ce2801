//! How executors keep their tasks. Offsets come from the debug info, and
//! `debuginfo::typing::trace::tasks::spawned` checks each entry against the tasks that it finds.

use std::ops::RangeInclusive;

use super::fields::Field;

#[derive(Debug, PartialEq, Eq)]
pub struct Executor {
    pub package: &'static str,
    /// The major and minor versions whose `StateBits` have been compared with their source.
    pub versions: RangeInclusive<(u32, u32)>,
    /// How the path starts of the function that allocates a task.
    pub allocator: &'static str,
    /// If not, what that function puts in a `Box` is no task.
    pub is_boxed: bool,
    /// How the path starts, and the name, of a function in a task's vtable...
    pub poll: (&'static str, &'static str),
    /// ...and the module and name of the type that has the same generic arguments.
    pub task_type: (&'static str, &'static str),
    pub bits: StateBits,
}

/// The parts of a task's state word.
#[derive(Debug, PartialEq, Eq)]
pub struct StateBits {
    pub running: u64,
    /// It will be polled or dropped without being woken again.
    pub scheduled: u64,
    pub complete: u64,
    /// Its output has been taken, or is not wanted.
    pub closed: u64,
    pub has_handle: u64,
    /// The count of references starts at this bit.
    pub count_shift: u32,
    pub counts_handle: bool,
    /// One of the references is that of the runtime's list, and is no waker.
    pub counts_list: bool,
}

/// <https://docs.rs/crate/tokio/1.55.0/source/src/runtime/task/>
pub static TOKIO: Executor = Executor {
    package: "tokio",
    versions: (1, 42)..=(1, 55),
    allocator: "tokio::runtime::task::core::Cell<",
    is_boxed: true,
    // That of `raw`, or that of `Harness`, which is all that it calls.
    poll: ("tokio::runtime::task::", "poll"),
    task_type: ("tokio::runtime::task::core", "Cell"),
    bits: StateBits {
        running: 1,
        scheduled: 1 << 2 | 1 << 5,
        complete: 1 << 1,
        closed: 0,
        has_handle: 1 << 3,
        count_shift: 6,
        counts_handle: true,
        counts_list: true,
    },
};

/// <https://docs.rs/crate/async-task/4.8.0/source/src/raw.rs>
pub static ASYNC_TASK: Executor = Executor {
    package: "async-task",
    versions: (4, 7)..=(4, 8),
    allocator: "async_task::",
    is_boxed: false,
    poll: ("async_task::raw::RawTask<", "run"),
    task_type: ("async_task::raw", "RawTask"),
    bits: StateBits {
        running: 1 << 1,
        scheduled: 1,
        complete: 1 << 2,
        closed: 1 << 3,
        has_handle: 1 << 4,
        count_shift: 8,
        counts_handle: false,
        counts_list: false,
    },
};

pub static EXECUTORS: [&Executor; 2] = [&TOKIO, &ASYNC_TASK];

/// Of tokio's `Cell`.
pub mod tokio {
    use super::Field;

    pub const STATE: Field = &["header", "state"];
    pub const VTABLE: Field = &["header", "vtable"];
    /// The links of the run queue and of the list of all tasks.
    pub const LINKS: [Field; 2] = [&["header", "queue_next"], &["trailer", "owned"]];
    /// An enum, in some wrappers, with these two variants.
    pub const STAGE: Field = &["core", "stage"];
    pub const FUTURE: &str = "Running";
    pub const OUTPUT: &str = "Finished";
    /// The scheduler of `spawn_blocking`, whose tasks are no futures.
    pub const BLOCKING: &str = "::BlockingSchedule>";
}

pub mod async_task {
    /// Of `RawTask`: pointers to the parts of a task, which lie in this order. The last two
    /// overlap.
    pub const PARTS: [&str; 4] = ["header", "schedule", "future", "output"];
    /// Of the header, or from 4.8 on of its field `header`.
    pub const STATE: &str = "state";
    pub const VTABLE: &str = "vtable";
}

/// Code whose blocks keep the bare addresses of tasks, in lists and in queues whose slots are not
/// cleared. Such an address wakes nothing.
pub const SCHEDULERS: [&str; 4] = [
    "tokio::runtime::",
    "tokio::task::local::",
    "tokio::util::sharded_list::",
    "concurrent_queue::",
];

/// A container and its caller, whose block is an executor's list of all tasks. Its wakers are used
/// only to cancel them. <https://docs.rs/crate/async-executor/1.14.1/source/src/lib.rs>
pub const WAKER_LIST: (&str, &str) = ("slab::", "async_executor::");

/// Where a thread of tokio's waits when it has no work.
/// <https://docs.rs/crate/tokio/1.55.0/source/src/runtime/scheduler/multi_thread/park.rs>
pub mod idle {
    pub const RUNTIME: &str = "tokio::runtime::";
    pub const FUNCTIONS: [&str; 4] = ["::park", "::park_condvar", "::park_timeout", "::turn"];
    /// What those wait through, besides std.
    pub const CALLEES: [&str; 3] = ["tokio::loom::", "mio::", "parking_lot"];
    /// The runtime's functions that have a future of the program's in their frame.
    pub const WITH_FUTURE: &str = "block_on";
}

impl Executor {
    /// Its version, if the path of one of its source files has that, as in a registry's folder.
    pub fn version_in<'a>(&self, file: &'a str) -> Option<&'a str> {
        file.split('/').rev().find_map(|folder| {
            let version = folder.strip_prefix(self.package)?.strip_prefix('-')?;
            version
                .starts_with(|c: char| c.is_ascii_digit())
                .then_some(version)
        })
    }

    pub fn knows(&self, version: &str) -> bool {
        let mut numbers = version.split('.').map(|number| number.parse().ok());
        let pair = numbers.next().flatten().zip(numbers.next().flatten());
        pair.is_some_and(|pair| self.versions.contains(&pair))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_read_from_the_folder_of_its_own_package() {
        let version = |file| TOKIO.version_in(file);
        assert_eq!(version("/r/tokio-1.47.1/src/lib.rs"), Some("1.47.1"));
        assert_eq!(version("/r/tokio-util-0.7.1/src/lib.rs"), None);
        assert_eq!(version("/vendor/tokio/src/lib.rs"), None);
        let known = ["1.41.9", "1.42.0", "1.55.7", "1.56.0", "2.50.0", "1"];
        let expected = [false, true, true, false, false, false];
        assert_eq!(known.map(|version| TOKIO.knows(version)), expected);
    }
}
