//! What the Rust heap cannot show: `malloc` memory, mappings, threads and descriptors.

use std::fs::File;
use std::hint::black_box;
use std::time::Duration;
use std::{mem, ptr, thread};

use heaplens::{Resource, Verdict, check};
use heaplens_tests::isolated;

use super::*;
use crate::inner::over_each_allocator;

pub fn malloc(size: usize) -> *mut libc::c_void {
    // SAFETY: any size may be asked for.
    black_box(unsafe { libc::malloc(size) })
}

fn map(bytes: usize, protection: i32) {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: a new anonymous mapping overlaps nothing.
    let pages = unsafe { libc::mmap(ptr::null_mut(), bytes, protection, flags, -1, 0) };
    assert_ne!(pages, libc::MAP_FAILED);
}

pub fn lose_a_descriptor() {
    mem::forget(File::open("/dev/null").unwrap());
}

pub fn lose_a_thread() {
    let thread = thread::Builder::new().stack_size(64 << 10);
    thread.spawn(|| thread::sleep(Duration::MAX)).unwrap();
}

fn lower_limit(resource: i32, most: u64) {
    let limit = libc::rlimit {
        rlim_cur: most,
        rlim_max: most,
    };
    // SAFETY: `limit` is readable, and the process is this test's own.
    assert_eq!(unsafe { libc::setrlimit(resource as _, &limit) }, 0);
}

#[test]
#[cfg(target_env = "gnu")]
fn malloc_memory_is_told_from_rusts_over_any_allocator() {
    over_each_allocator(|| {
        // 56 bytes and malloc's header.
        assert_leaks(&short().run(|| malloc(56)), Resource::Native, 64.0);

        let mut kept = Vec::with_capacity(4_000);
        let report = short().run(|| kept.push(block(1 + kept.len() % 700)));
        assert_leaks(&report, Resource::Heap, 350.0);

        let mut kept = Vec::with_capacity(4_000);
        let report = short().run(|| kept.push((block(1_000), malloc(24))));
        let native = leaks(&report, Resource::Native);
        // malloc does not split a free chunk that is only 16 bytes too large.
        assert!(
            (31.0..=48.0).contains(&native[0].per_iteration()),
            "{report}"
        );
    });
}

#[test]
fn memory_that_is_hidden_or_handed_back_is_not_blamed_on_c() {
    over_each_allocator(|| {
        let report = short().run(|| heaplens::untracked(|| mem::forget(block(3_000))));
        report.assert_no_leak();
        let mut jobs: Vec<_> = (0..4_000).map(|_| block(10_000)).collect();
        assert_verdict(&short().run(|| jobs.pop()), Verdict::Clean);
    });
}

#[test]
#[cfg(target_env = "gnu")]
fn a_small_leak_in_c_on_every_hundredth_call_is_found() {
    without_graph(|| {
        let mut calls = 0;
        let report = long().run(|| {
            calls += 1;
            (calls % 100 == 0).then(|| malloc(88))
        });
        assert_leaks(&report, Resource::Native, 0.96);
    });
}

#[test]
#[cfg(target_env = "gnu")]
fn a_cache_in_c_is_bounded() {
    isolated(|| {
        let mut recent = std::collections::VecDeque::with_capacity(1_001);
        let report = check(|| {
            recent.push_front(malloc(200));
            if recent.len() > 1_000 {
                // SAFETY: each block leaves the queue once.
                unsafe { libc::free(recent.pop_back().unwrap()) };
            }
        });
        assert_verdict(&report, Verdict::Bounded);
        assert_eq!(
            report.findings().next().unwrap().resource(),
            Resource::Native
        );
    });
}

#[test]
#[cfg(target_env = "gnu")]
fn a_buffer_in_c_that_doubles_is_a_leak() {
    isolated(|| {
        let (mut buffer, mut capacity) = (ptr::null_mut(), 0);
        let report = long().run(counting(|call| {
            if call * 1_000 > capacity {
                capacity = (2 * capacity).max(4_096);
                // SAFETY: the buffer is null or the latest that `realloc` gave.
                buffer = black_box(unsafe { libc::realloc(buffer, capacity) });
            }
        }));
        assert_leaks(&report, Resource::Native, 1_000.0);
        assert!(report.to_string().contains("track_native!"), "{report}");
    });
}

#[test]
fn mappings_leak_over_any_allocator() {
    over_each_allocator(|| {
        assert_leaks(
            &short().run(|| map(1 << 16, libc::PROT_READ)),
            Resource::Mappings,
            65_536.0,
        );
    });
}

#[test]
fn address_space_is_not_exhausted() {
    isolated(|| {
        lower_limit(libc::RLIMIT_AS as _, 8 << 30);
        let report = check(|| map(16 << 20, libc::PROT_NONE));
        assert_leaks(&report, Resource::Mappings, f64::from(16 << 20));
        assert!(report.iterations() < 400, "{report}");
    });
}

#[test]
fn memory_is_not_exhausted() {
    without_graph(|| {
        lower_limit(libc::RLIMIT_AS as _, 3 << 29);
        let mut kept = Vec::with_capacity(1_000);
        let report = check(|| kept.push(block(10_000_000)));
        assert_leaks(&report, Resource::Heap, 1e7);
        assert!(
            report.to_string().contains("before memory ran out"),
            "{report}"
        );
    });
}

#[test]
fn descriptors_leak_and_are_not_exhausted() {
    isolated(|| {
        lower_limit(libc::RLIMIT_NOFILE as _, 512);
        let report = check(|| (lose_a_descriptor(), lose_a_descriptor()));
        assert_leaks(&report, Resource::Handles, 2.0);
        assert!(report.iterations() < 150, "{report}");
        assert_verdict(&check(|| File::open("/dev/null").unwrap()), Verdict::Clean);
    });
}

#[test]
fn threads_leak_and_are_not_exhausted() {
    without_graph(|| {
        let report = check(lose_a_thread);
        let first = report.findings().next().unwrap();
        assert_eq!(
            (first.verdict(), first.resource()),
            (Verdict::Leak, Resource::Threads)
        );
        assert!((first.per_iteration() - 1.0).abs() < 0.05, "{report}");
        assert!(report.iterations() < 1_200, "{report}");
        assert!(leaks(&report, Resource::Mappings).is_empty(), "{report}");
    });
}

#[test]
fn threads_that_keep_running_are_stopped_early() {
    without_graph(|| {
        let tick = || loop {
            let start = std::time::Instant::now();
            while start.elapsed() < Duration::from_micros(100) {}
            thread::sleep(Duration::from_millis(10));
        };
        let report = check(|| drop(thread::spawn(tick)));
        assert_verdict(&report, Verdict::Leak);
        let rate = leaks(&report, Resource::Threads)[0].per_iteration();
        assert!(
            (0.9..1.1).contains(&rate) && report.iterations() < 300,
            "{report}"
        );
    });
}

#[test]
#[cfg(target_env = "gnu")]
fn what_malloc_caches_for_workers_is_no_leak_and_hides_none() {
    with_and_without_graph(|has_graph| {
        let start = |_| {
            let (worker, jobs) = std::sync::mpsc::sync_channel::<Vec<u8>>(0);
            thread::spawn(|| jobs.into_iter().for_each(drop));
            // What a worker allocates at its first wait would be a cache if that came during the check.
            while worker.try_send(Vec::new()).is_err() {
                thread::yield_now();
            }
            worker
        };
        // Each cache has room for 448 blocks, so these fill for the whole check.
        let (workers, mut calls) = ((0..31).map(start).collect::<Vec<_>>(), 0);
        let mut work = || {
            calls += 1;
            workers[calls % 31]
                .send(block(1 + calls * 16 % 1024))
                .unwrap();
        };
        assert_verdict(&short().run(&mut work), Verdict::Clean);
        if has_graph {
            let report = short().run(|| (work(), malloc(2_000)));
            assert_eq!(leaks(&report, Resource::Native).len(), 1, "{report}");
        }
    });
}

/// glibc 2.43 caches 16 blocks of each size, where earlier versions cache 7.
#[test]
#[cfg(target_env = "gnu")]
fn a_larger_cache_of_each_thread_is_no_leak_either() {
    let counts = [
        "glibc.malloc.tcache_count=16",
        "glibc.malloc.tcache_count=40",
    ];
    heaplens_tests::Isolation::for_each("GLIBC_TUNABLES", &counts).run(|| {
        let start = |_| {
            let (worker, jobs) = std::sync::mpsc::sync_channel::<Vec<u8>>(0);
            thread::spawn(|| jobs.into_iter().for_each(drop));
            // What a worker allocates at its first wait would be a cache if that came during the check.
            while worker.try_send(Vec::new()).is_err() {
                thread::yield_now();
            }
            worker
        };
        let (workers, mut calls) = ((0..7).map(start).collect::<Vec<_>>(), 0);
        let report = Check::new().max_iterations(8_000).run(|| {
            calls += 1;
            workers[calls % 7]
                .send(block(1 + calls * 16 % 1024))
                .unwrap();
        });
        report.assert_no_leak();
        let mut resources = report.findings().map(|finding| finding.resource());
        assert!(
            resources.all(|resource| resource == Resource::Heap),
            "{report}"
        );
    });
}

#[test]
fn threads_that_end_are_no_leak() {
    without_graph(|| {
        check(|| thread::spawn(|| block(100)).join().unwrap()).assert_no_leak();
        let detached = || drop(thread::spawn(|| thread::sleep(Duration::from_millis(100))));
        Check::new()
            .max_iterations(1_000)
            .run(detached)
            .assert_no_leak();
    });
}

#[test]
fn a_resource_can_be_ignored() {
    isolated(|| {
        let brief = Check::new().max_iterations(200);
        assert_verdict(
            &brief
                .clone()
                .ignore(Resource::Handles)
                .run(lose_a_descriptor),
            Verdict::Clean,
        );
        assert_verdict(
            &brief.ignore(Resource::Threads).run(lose_a_descriptor),
            Verdict::Leak,
        );
    });
}
