//! The traits that the public types promise. It is enough that this compiles.

#![cfg(feature = "tracking")]

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};

use heaplens::*;

macro_rules! promise {
    ($($type:ty),+: $($bounds:tt)+) => {
        const _: () = {
            const fn has<T: Debug + Unpin + $($bounds)+>() {}
            $(has::<$type>();)+
        };
    };
}

promise!(Snapshot, Diff, Report, RootPath:
    Clone + Display + Send + Sync + UnwindSafe + RefUnwindSafe + 'static);
promise!(Capture, Check, Monitor, Scope:
    Clone + Default + Send + Sync + UnwindSafe + RefUnwindSafe + 'static);
promise!(Tracker, Heap: Send + Sync + UnwindSafe + RefUnwindSafe + 'static);
promise!(Error: std::error::Error + Send + Sync + 'static);
promise!(Gaps, Usage, AllocatorFigures: Copy + Eq + Send + Sync + 'static);
promise!(Counter, MisuseKind, Reachability, ReferenceKind, Resource, TaskState, Verdict:
    Copy + Eq + Hash + Send + Sync + 'static);
promise!(Await, Cycle, Finding, Frame, Generation, HeapUsage, Instance, Misuse, Reference, Site,
    SiteChange, Suspect, TaskChange, TaskGroup, TaskVariable, Thread, Type, TypeChange:
    Copy + Send + Sync + UnwindSafe);

/// A guard puts its own thread back, so it must stay there. With `Send`, both impls would apply
/// and the call would be ambiguous.
const _: fn() = || {
    trait Probe<Which> {
        fn resolves() {}
    }
    impl<T> Probe<()> for T {}
    impl<T: Send> Probe<u8> for T {}
    <ScopeGuard as Probe<_>>::resolves();
};

/// `impl Trait` passes auto traits on without naming them, so they can be lost unnoticed.
const _: fn(&Snapshot, &Diff, &Report, &Scope, &Check) = |heap, diff, report, scope, check| {
    fn send(_: impl Send) {}
    send((
        heap.sites(),
        heap.all_sites(),
        heap.instances(),
        heap.types(),
        heap.generations(),
    ));
    send((
        heap.suspects(),
        heap.cycles(),
        heap.threads(),
        heap.heaps(),
        heap.memory(),
    ));
    send((
        diff.sites(),
        diff.sites_by_blocks(),
        diff.types(),
        diff.suspects(),
        diff.memory(),
    ));
    send((heap.tasks(), diff.tasks()));
    send((report.findings(), report.unattributed()));
    heap.sites()
        .for_each(|site| send((site.frames(), site.paths_to_root())));
    heap.instances()
        .for_each(|block| send((block.frames(), block.references())));
    heap.types()
        .for_each(|ty| send((ty.sites(), ty.instances(), ty.references())));
    send((scope.wrap(async {}), check.run_async(async || {})));
};
