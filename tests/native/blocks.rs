//! What `malloc` hands out is in the heap `native`, once.

use std::ffi::c_void;
use std::hint::black_box;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{io, ptr, thread};

use heaplens::{Capture, Check, Heap, Resource, Scope, Verdict, check, snapshot};
use heaplens_tests::isolated;

use crate::inner::over_each_allocator;
use crate::support::{assert_unchanged_since, beside, change_since, instance_at, was_allocated_in};

#[inline(never)]
fn from_c(size: usize) -> *mut u8 {
    // SAFETY: no precondition.
    black_box(unsafe { libc::calloc(1, black_box(size)) }).cast()
}

fn free(block: *mut u8) {
    // SAFETY: each test frees a block of `malloc`'s once.
    unsafe { libc::free(black_box(block).cast()) }
}

fn references() -> heaplens::Snapshot {
    Capture::new().references(true).take().unwrap()
}

#[test]
fn a_block_is_native_or_rusts_and_never_both() {
    over_each_allocator(|| {
        let before = snapshot();
        let (native, rusts) = (from_c(700), black_box(vec![1u8; 90]));
        let after = snapshot();
        assert!(after.tracks_native() && !after.to_string().contains("not tracked"));
        let diff = after.diff(&before);
        assert_eq!(
            [diff.heap("native").bytes(), diff.heap("global").bytes()],
            [700, 90]
        );
        assert!(was_allocated_in(
            &instance_at(&after, native).unwrap(),
            "from_c"
        ));
        let total = |heap: &heaplens::Snapshot| {
            heap.all_sites().map(|site| site.allocations()).sum::<u64>()
        };
        assert_eq!(total(&after) - total(&before), 2);
        free(native);
        drop(rusts);
        assert_unchanged_since(&before);
    });
}

#[test]
fn the_family_behaves_as_glibcs_at_its_edges() {
    unsafe extern "C" {
        fn pvalloc(size: usize) -> *mut c_void;
    }
    isolated(|| {
        let before = snapshot();
        let errno = || io::Error::last_os_error().raw_os_error();
        // SAFETY: each block is freed once, and is not used after it has moved.
        unsafe {
            assert!(black_box(libc::malloc(black_box(usize::MAX))).is_null());
            assert_eq!(errno(), Some(libc::ENOMEM));
            assert!(black_box(libc::calloc(black_box(usize::MAX), 2)).is_null());
            let mut block = ptr::null_mut();
            assert_eq!(libc::posix_memalign(&mut block, 24, 8), libc::EINVAL);
            assert_eq!(
                libc::posix_memalign(&mut block, 64, usize::MAX),
                libc::ENOMEM
            );
            assert_eq!(libc::posix_memalign(&mut block, 4096, 50), 0);
            assert!(block.addr().is_multiple_of(4096) && libc::malloc_usable_size(block) >= 50);
            assert!(black_box(libc::realloc(block, black_box(usize::MAX))).is_null());
            assert_eq!(change_since(&before), (50, 1));
            assert!(black_box(libc::realloc(block, black_box(0))).is_null());

            *libc::__errno_location() = libc::EDOM;
            let page = black_box(pvalloc(1));
            assert_eq!(errno(), Some(libc::EDOM));
            assert_eq!(
                change_since(&before),
                (libc::sysconf(libc::_SC_PAGESIZE), 1)
            );
            free(page.cast());
            free(ptr::null_mut());
        }
        assert_unchanged_since(&before);
    });
}

#[test]
fn spawning_and_joining_a_thread_loses_nothing() {
    over_each_allocator(|| {
        let before = snapshot();
        for size in [0, 1 << 20, 4 << 20] {
            let spawn = |_| {
                thread::Builder::new()
                    .stack_size(size)
                    .spawn(thread::current)
            };
            let threads: Vec<_> = (0..8).map(spawn).collect();
            threads
                .into_iter()
                .for_each(|thread| drop(thread.unwrap().join()));
        }
        assert_unchanged_since(&before);
        let heap = references();
        assert!(
            heap.instances().all(|block| block.is_lost() == Some(false)),
            "{heap}"
        );
        check(|| thread::spawn(|| ()).join().unwrap()).assert_no_leak();
    });
}

#[heaplens::test]
fn a_leak_test_that_spawns_threads_and_uses_the_c_library_passes() {
    thread::spawn(|| free(from_c(10))).join().unwrap();
    assert!(std::fs::read_dir("/").unwrap().count() > 0);
    assert!(std::fs::canonicalize(".").unwrap().is_absolute());
}

#[test]
fn a_thread_inherits_its_scope_however_many_keys_there_are() {
    isolated(|| {
        for _ in 0..100 {
            // SAFETY: the key is writable.
            assert_eq!(unsafe { libc::pthread_key_create(&mut 0, None) }, 0);
        }
        let spawn = || thread::spawn(|| from_c(123).addr()).join().unwrap();
        let address = Scope::named("parent").run(spawn);
        let after = snapshot();
        assert_eq!(
            instance_at(&after, address as _).unwrap().scope_name(),
            Some("parent")
        );
    });
}

#[test]
fn a_thread_of_cs_may_begin_inside_the_c_library() {
    extern "C" fn start(_: *mut c_void) -> *mut c_void {
        let mut attributes = std::mem::MaybeUninit::uninit();
        // SAFETY: the attributes are destroyed once they are initialised. The first call takes
        // from `malloc` while it holds the thread's lock.
        unsafe {
            assert_eq!(
                libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()),
                0
            );
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
        black_box(from_c(321)).cast()
    }
    isolated(|| {
        let (mut thread, mut block) = (0, ptr::null_mut());
        // SAFETY: the thread is joined once.
        unsafe {
            assert_eq!(
                libc::pthread_create(&mut thread, ptr::null(), start, ptr::null_mut()),
                0
            );
            assert_eq!(libc::pthread_join(thread, &mut block), 0);
        }
        let after = snapshot();
        let block = instance_at(&after, block.cast()).unwrap();
        assert!(was_allocated_in(&block, "start"));
    });
}

#[test]
fn forking_beside_threads_that_use_streams_does_not_hang() {
    isolated(|| {
        // SAFETY: the stream is closed once, and the child does nothing but exit.
        let use_streams = |step: usize| unsafe {
            let file = libc::fopen(c"/proc/self/stat".as_ptr(), c"r".as_ptr());
            libc::fgetc(file);
            if step.is_multiple_of(2) {
                libc::fflush(ptr::null_mut());
            }
            libc::fclose(file);
        };
        beside(4, use_streams, || {
            for _ in 0..300 {
                let mut status = 1;
                // SAFETY: as above, and `status` is writable.
                unsafe {
                    match libc::fork() {
                        0 => libc::_exit(libc::fclose(libc::fopen(c"/".as_ptr(), c"r".as_ptr()))),
                        child => libc::waitpid(child, &mut status, 0),
                    };
                }
                assert_eq!(status, 0);
            }
        });
    });
}

#[test]
fn a_rust_block_that_only_c_holds_is_not_lost_until_c_loses_it() {
    static HOLDER: AtomicPtr<u8> = AtomicPtr::new(ptr::null_mut());
    over_each_allocator(|| {
        let hand_over = || {
            let holder = from_c(4001);
            // SAFETY: the block is aligned, and large enough.
            unsafe { *holder.cast::<*mut u8>().add(3) = vec![1u8; 4002].leak().as_mut_ptr() };
            HOLDER.store(black_box(holder), Ordering::SeqCst);
        };
        let are_lost = || {
            let capture = || {
                let heap = references();
                let ours = heap
                    .instances()
                    .filter(|block| [4001, 4002].contains(&block.size()));
                ours.map(|block| block.is_lost()).collect::<Vec<_>>()
            };
            thread::spawn(capture).join().unwrap()
        };
        thread::spawn(hand_over).join().unwrap();
        assert_eq!(are_lost(), [Some(false); 2]);
        black_box(&HOLDER).store(ptr::null_mut(), Ordering::SeqCst);
        assert_eq!(are_lost(), [Some(true); 2]);
    });
}

#[test]
fn check_gives_a_native_leak_its_stack_and_counts_it_once() {
    over_each_allocator(|| {
        let report = check(|| _ = from_c(200));
        let [finding] = report.findings().collect::<Vec<_>>()[..] else {
            panic!("{report}");
        };
        let found = (
            finding.verdict(),
            finding.resource(),
            finding.per_iteration(),
            finding.is_lost(),
        );
        assert_eq!(found, (Verdict::Leak, Resource::Native, 200.0, Some(true)));
        assert!(
            report
                .to_string()
                .contains("allocated  native::blocks::from_c"),
            "{report}"
        );
        Check::new()
            .ignore(Resource::Native)
            .run(|| _ = from_c(200))
            .assert_no_leak();
        check(|| free(from_c(200))).assert_no_leak();
    });
}

#[test]
fn an_arena_over_native_memory_counts_once_and_ends_with_it() {
    static ARENA: Heap = Heap::named("arena");
    isolated(|| {
        let before = snapshot();
        let chunk = from_c(1000);
        ARENA.allocated(chunk.wrapping_add(100), 10);
        assert_eq!(change_since(&before), (10, 1));
        // SAFETY: a block of `malloc`'s, which is not used after it has moved.
        let chunk = unsafe { libc::realloc(chunk.cast(), 1 << 20) }.cast::<u8>();
        assert_eq!(
            instance_at(&snapshot(), chunk.wrapping_add(100))
                .unwrap()
                .heap_name(),
            Some("arena")
        );
        free(chunk);
        assert_unchanged_since(&before);
    });
}
