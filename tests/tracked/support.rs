//! Ways to allocate, and to look blocks up, that the tests share.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use heaplens::{Instance, Site, Snapshot};

/// Defines functions that allocate `size` bytes, and that the optimiser can neither inline nor merge.
macro_rules! allocation_sites {
    ($($name:ident),*) => {$(
        #[inline(never)]
        fn $name(size: usize) -> Vec<u8> {
            std::hint::black_box(stringify!($name));
            std::hint::black_box(Vec::with_capacity(size))
        }
    )*};
}

pub fn instance_at(snapshot: &Snapshot, block: *const u8) -> Option<Instance<'_>> {
    snapshot
        .instances()
        .find(|instance| instance.address() == block.addr() as u64)
}

/// The size that a new snapshot gives for the block, if it lists it.
pub fn recorded_size(block: *const u8) -> Option<u64> {
    instance_at(&heaplens::snapshot(), block).map(|instance| instance.size())
}

pub fn was_allocated_in(instance: &Instance<'_>, function: &str) -> bool {
    instance
        .frames()
        .any(|frame| is_named(frame.function(), function))
}

pub fn passes_through(site: &Site<'_>, function: &str) -> bool {
    site.frames()
        .any(|frame| is_named(frame.function(), function))
}

/// Whether the last part of a path is `function`, before the generic arguments of a v0 name.
pub fn is_named(path: Option<&str>, function: &str) -> bool {
    let plain = path.and_then(|path| {
        if path.ends_with('>') {
            path.split("::<").next()
        } else {
            Some(path)
        }
    });
    plain.and_then(|path| path.rsplit("::").next()) == Some(function)
}

/// The one site whose stack has the function.
#[track_caller]
pub fn only_site<'a>(snapshot: &'a Snapshot, function: &str) -> Site<'a> {
    let mut sites: Vec<_> = snapshot
        .sites()
        .filter(|site| passes_through(site, function))
        .collect();
    assert_eq!(sites.len(), 1, "sites in {function}:\n{snapshot:#}");
    sites.remove(0)
}

/// The change in bytes and blocks since a snapshot.
pub fn change_since(before: &Snapshot) -> (i64, i64) {
    let diff = heaplens::snapshot().diff(before);
    (diff.bytes(), diff.blocks())
}

#[track_caller]
pub fn assert_unchanged_since(before: &Snapshot) {
    let diff = heaplens::snapshot().diff(before);
    assert_eq!((diff.bytes(), diff.blocks()), (0, 0), "{diff:#}");
}

/// Allocates, grows and frees at one of 256 code addresses, so that the recorder keeps meeting new
/// unwind rules and stacks.
pub fn churn(step: usize) {
    #[inline(never)]
    fn site<const ROW: usize, const COLUMN: usize>(size: usize) {
        let mut block = black_box(Vec::<u8>::with_capacity(size));
        block.reserve_exact(size + ROW * 16 + COLUMN + 1);
        black_box(block);
    }
    macro_rules! square {
        ($($n:literal)*) => { square!([$($n)*] $($n)*) };
        ($columns:tt $($row:literal)*) => { [$(row!($row $columns)),*] };
    }
    macro_rules! row {
        ($row:literal [$($column:literal)*]) => { [$(site::<$row, $column>),*] };
    }
    static SITES: [[fn(usize); 16]; 16] = square!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
    SITES[step / 16 % 16][step % 16](1 + step % 200);
}

/// Runs `main` while each of `threads` threads calls `background` with 0, 1, 2 and so on.
pub fn beside<R>(threads: usize, background: impl Fn(usize) + Sync, main: impl FnOnce() -> R) -> R {
    struct StopOnDrop<'a>(&'a AtomicBool);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let (should_stop, start) = (AtomicBool::new(false), std::sync::Barrier::new(threads + 1));
    let repeat = || {
        start.wait();
        for step in 0.. {
            background(step);
            if should_stop.load(Ordering::Relaxed) {
                break;
            }
            // With more threads than cores, `main` would otherwise get few turns.
            if step % 16 == 15 {
                thread::yield_now();
            }
        }
    };
    thread::scope(|scope| {
        let stop = StopOnDrop(&should_stop);
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(repeat)).collect();
        start.wait();
        let result = main();
        drop(stop);
        // Unlike the end of a scope, this waits for thread-local destructors.
        threads
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
        result
    })
}

/// Containers and emulators refuse it.
pub fn io_uring() -> Option<std::os::fd::OwnedFd> {
    use std::os::fd::FromRawFd;
    let mut parameters = [0u64; 15];
    // SAFETY: the parameters have 120 bytes, and a descriptor that the call gives is ours.
    unsafe {
        let ring = libc::syscall(libc::SYS_io_uring_setup, 1, parameters.as_mut_ptr());
        (ring >= 0).then(|| FromRawFd::from_raw_fd(ring as i32))
    }
}
