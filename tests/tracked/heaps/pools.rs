//! Pools of whole buffers.

use std::hint::black_box;
use std::mem;
use std::sync::Mutex;

use bytes::BytesMut;
use heaplens::{Capture, Check, HeapBlock, Snapshot, Verdict, check, measure, snapshot};
use heaplens_tests::{Scratch, isolated};

use super::{blame, callers, figures};
use crate::support::{beside, change_since, instance_at};

/// Its list never grows, so that counts are exact.
struct Pool(Mutex<Vec<Vec<u8>>>);

impl Pool {
    fn new() -> Self {
        Self(Mutex::new(Vec::with_capacity(100_000)))
    }

    #[heaplens::allocator(heap = "buffers")]
    fn take(&self) -> Vec<u8> {
        if let Some(buffer) = self.0.lock().unwrap().pop() {
            return buffer;
        }
        Vec::with_capacity(1000)
    }

    #[heaplens::deallocator(heap = "buffers")]
    fn give(&self, buffer: Vec<u8>) {
        self.0.lock().unwrap().push(buffer);
    }
}

callers!(for_a, for_b; |pool: &Pool| -> Vec<u8> { pool.take() });

#[test]
fn a_buffer_first_allocated_for_a_and_kept_by_b_is_blamed_on_b() {
    isolated(|| {
        let pool = Pool::new();
        let before = snapshot();
        let first = for_a(&pool);
        let address = first.as_ptr();
        assert_eq!(change_since(&before), (1000, 1));
        pool.give(first);
        assert_eq!(change_since(&before), (0, 0));
        assert_eq!(figures("buffers"), [0, 1000, 1000]);

        let kept = for_b(&pool);
        assert_eq!(kept.as_ptr(), address);
        assert_eq!(change_since(&before), (1000, 1));
        let after = snapshot();
        assert_eq!(blame(&after.heap("buffers")), [(1000, "for_b")]);
        assert_eq!(
            instance_at(&after, address).unwrap().heap_name(),
            Some("buffers")
        );
        assert_eq!(after.diff(&before).heap("buffers").bytes(), 1000);
        assert_eq!(after.diff(&before).heap("global").bytes(), 0);
        assert_eq!(after.heap("misspelt").blocks(), 0);
    });
}

#[test]
fn a_buffer_that_grows_shrinks_or_is_dropped_stays_right() {
    isolated(|| {
        let pool = Pool::new();
        let before = snapshot();
        let mut buffer = for_a(&pool);
        for capacity in [1001, 1 << 20, 5 << 20] {
            buffer.reserve_exact(capacity);
            assert_eq!(
                blame(&snapshot().heap("buffers")),
                [(capacity as u64, "for_a")]
            );
            assert_eq!(change_since(&before), (capacity as i64, 1));
        }
        assert!(buffer.try_reserve_exact(1 << 60).is_err());
        buffer.shrink_to(300);
        assert_eq!(figures("buffers"), [300, 0, 300]);
        pool.give(buffer);
        pool.0.lock().unwrap()[0].reserve_exact(1 << 20);
        assert_eq!(figures("buffers"), [0, 1 << 20, 1 << 20]);

        drop(pool.take());
        assert_eq!(figures("buffers"), [0, 0, 0]);
        assert_eq!(change_since(&before), (0, 0));
    });
}

#[test]
fn a_buffer_from_elsewhere_joins_the_cache_which_an_option_counts() {
    isolated(|| {
        let pool = Pool::new();
        pool.give(Vec::with_capacity(700));
        pool.give(Vec::new());
        assert_eq!(figures("buffers"), [0, 700, 700]);
        let with_cached = Capture::new().count_cached(true).take().unwrap();
        assert_eq!(with_cached.bytes() - snapshot().bytes(), 700);
        assert_eq!(
            blame(&with_cached.heap("buffers")),
            [(700, "[cache of heap buffers]")]
        );
    });
}

#[test]
fn a_buffer_counts_once_in_the_scope_that_has_it() {
    isolated(|| {
        let pool = Pool::new();
        for _cold_then_warm in 0..2 {
            let (buffer, usage) = measure(|| pool.take());
            let counts = [usage.allocations(), usage.live_blocks(), usage.peak_bytes()];
            assert_eq!(counts, [1, 1, 1000]);
            pool.give(buffer);
        }
        let ((), usage) = measure(|| {
            let mut buffer = pool.take();
            buffer.reserve_exact(50_000);
            assert_eq!(snapshot().bytes(), 50_000);
            pool.give(buffer);
        });
        assert_eq!((usage.live_bytes(), usage.peak_bytes()), (0, 50_000));
    });
}

#[test]
fn threads_that_share_a_pool_keep_it_consistent() {
    isolated(|| {
        let pool = Pool::new();
        let work = |step: usize| {
            let mut buffer = pool.take();
            buffer.shrink_to(1 + step % 3000);
            buffer.reserve_exact(step % 5000);
            if !step.is_multiple_of(7) {
                pool.give(buffer);
            }
        };
        beside(4, work, || {
            for _ in 0..100 {
                assert!(snapshot().heap("buffers").blocks() <= 4);
            }
        });
        let cached: usize = pool.0.lock().unwrap().iter().map(Vec::capacity).sum();
        assert_eq!(figures("buffers"), [0, cached as u64, cached as u64]);
    });
}

#[test]
fn a_warm_pool_is_no_leak_and_a_buffer_that_is_never_returned_is() {
    isolated(|| {
        let pool = Pool::new();
        (0..5000).for_each(|_| pool.give(Vec::with_capacity(1000)));
        check(|| pool.give(for_a(&pool))).assert_no_leak();

        // The process does not grow while the pool lasts.
        let mut kept = Vec::with_capacity(5000);
        let report = Check::new()
            .max_iterations(2000)
            .run(|| kept.push(for_b(&pool)));
        let [finding] = report.findings().collect::<Vec<_>>()[..] else {
            panic!("{report}");
        };
        assert_eq!(
            (finding.verdict(), finding.per_iteration()),
            (Verdict::Leak, 1000.0)
        );
        assert!(
            finding
                .frames()
                .next()
                .unwrap()
                .function()
                .unwrap()
                .ends_with("for_b")
        );
    });
}

#[test]
fn a_pool_whose_cache_grows_without_limit_is_reported_as_that() {
    isolated(|| {
        let pool = Pool::new();
        let report = Check::new()
            .max_iterations(2000)
            .run(|| pool.give(Vec::with_capacity(64)));
        assert_eq!(report.verdict(), Verdict::Leak, "{report}");
        assert!(
            report.to_string().contains("[cache of heap buffers]"),
            "{report}"
        );
    });
}

#[test]
fn a_check_can_be_limited_to_one_heap() {
    isolated(|| {
        let (pool, mut log) = (Pool::new(), Vec::new());
        let mut verdict = |heap| {
            let check = Check::new().max_iterations(2000).heap(heap);
            check.run(|| (pool.give(pool.take()), log.push(Box::new(0u64))))
        };
        assert_eq!(verdict("buffers").verdict(), Verdict::Clean);
        assert_eq!(verdict("global").verdict(), Verdict::Leak);
        let misspelt = verdict("bufers");
        assert_eq!(misspelt.verdict(), Verdict::Undecided);
        assert!(
            misspelt
                .to_string()
                .contains(r#"the heaps are ["global", "buffers"]"#)
        );
    });
}

#[test]
fn types_paths_and_figures_of_a_heap_survive_a_file() {
    static KEPT: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());
    isolated(|| {
        let (pool, scratch) = (Pool::new(), Scratch::create());
        KEPT.lock().unwrap().push(for_b(&pool));
        pool.give(for_a(&pool));
        assert_eq!(
            snapshot().heap("buffers").types().next().unwrap().name(),
            "Vec<u8>"
        );

        let taken = Capture::new().references(true).take().unwrap();
        for (name, saved) in [("whole", taken.clone()), ("part", taken.heap("buffers"))] {
            saved.save(scratch.join(name)).unwrap();
            let loaded = Snapshot::load(scratch.join(name)).unwrap();
            assert_eq!(loaded.to_string(), saved.to_string());
            assert!(
                loaded
                    .to_string()
                    .contains("1,000 B cached, 2,000 B reserved"),
                "{loaded}"
            );
            let buffers = loaded.heap("buffers");
            assert_eq!(blame(&buffers), [(1000, "for_b")]);
            let block = buffers.instances().next().unwrap();
            assert_eq!(block.type_name(), Some("Vec<u8>"));
            assert!(block.path_to_root().unwrap().to_string().contains("KEPT"));
        }
    });
}

/// Its drop lets `object_pool`'s own guard put the buffer back.
struct Lease<'a>(object_pool::Reusable<'a, Vec<u8>>);

impl HeapBlock for Lease<'_> {
    fn extent(&self) -> Option<(*const u8, usize)> {
        self.0.extent()
    }
}

impl Drop for Lease<'_> {
    #[heaplens::deallocator(heap = "objects")]
    fn drop(&mut self) {}
}

#[heaplens::allocator(heap = "objects")]
fn lease(pool: &object_pool::Pool<Vec<u8>>) -> Option<Lease<'_>> {
    Some(Lease(pool.try_pull()?))
}

#[test]
fn the_crate_object_pool_is_marked_through_a_guard() {
    callers!(for_a, for_b; |pool: &object_pool::Pool<Vec<u8>>| -> Option<Lease<'_>> { lease(pool) });
    isolated(|| {
        let pool = object_pool::Pool::new(1, || Vec::with_capacity(256));
        drop(for_a(&pool));
        assert_eq!(figures("objects"), [0, 256, 256]);
        let kept = for_b(&pool);
        assert!(for_a(&pool).is_none());
        assert_eq!(blame(&snapshot().heap("objects")), [(256, "for_b")]);
        drop(kept);
        check(|| lease(&pool)).assert_no_leak();
    });
}

#[test]
fn a_pool_of_bytes_mut_is_marked_by_hand() {
    static FRAMES: heaplens::Heap = heaplens::Heap::named("frames");
    #[heaplens::allocator]
    fn take(pool: &mut Vec<BytesMut>) -> BytesMut {
        let frame = pool.pop().unwrap_or_else(|| BytesMut::with_capacity(512));
        FRAMES.allocated(frame.as_ptr(), frame.capacity());
        frame
    }
    fn give(pool: &mut Vec<BytesMut>, frame: BytesMut) {
        FRAMES.freed(frame.as_ptr());
        pool.push(frame);
    }
    callers!(for_a, for_b; |pool: &mut Vec<BytesMut>| -> BytesMut { take(pool) });
    isolated(|| {
        let mut pool = Vec::new();
        let first = for_a(&mut pool);
        give(&mut pool, first);
        let mut kept = for_b(&mut pool);
        kept.extend_from_slice(&[7; 2000]);
        assert_eq!(
            blame(&snapshot().heap("frames")),
            [(kept.capacity() as u64, "for_b")]
        );
        give(&mut pool, kept);

        let report = check(|| mem::forget(black_box(for_b(&mut pool))));
        let finding = report.findings().next().unwrap();
        assert_eq!(
            (finding.verdict(), finding.is_lost()),
            (Verdict::Leak, Some(true)),
            "{report}"
        );
    });
}
