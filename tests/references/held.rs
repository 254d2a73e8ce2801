//! Blocks that are held in awkward ways, and must not be called lost.

#![expect(clippy::vec_box, reason = "each element has to be a block")]

use std::hint::black_box;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Barrier, Mutex, Weak, mpsc};
use std::thread;

use heaplens_tests::{dev_or_release, isolated};

use crate::support::{apart, assert_nothing_lost, capture};

fn payload() -> Box<[u64; 6]> {
    black_box(Box::new([1; 6]))
}

fn address() -> usize {
    Box::into_raw(payload()).expose_provenance()
}

fn boxes() -> Vec<Box<[u64; 6]>> {
    apart(|| (0..40).map(|_| payload()).collect())
}

/// Keeps the value in a static and checks the whole heap.
macro_rules! assert_held {
    ($type:ty, $value:expr) => {{
        static HOLDER: Mutex<Option<$type>> = Mutex::new(None);
        apart(|| *HOLDER.lock().unwrap() = Some($value));
        assert_nothing_lost(&capture());
        black_box(&HOLDER);
    }};
}

#[test]
fn tagged_and_interior_pointers() {
    static LOW_BITS: AtomicUsize = AtomicUsize::new(0);
    static HIGH_BITS: AtomicU64 = AtomicU64::new(0);
    isolated(|| {
        apart(|| LOW_BITS.store(address() | 3, SeqCst));
        apart(|| HIGH_BITS.store(address() as u64 | 0xbeef << 48, SeqCst));
        assert_held!(Vec<usize>, vec![address() + 20, address() + 48]);
        assert_held!(
            Box<f64>,
            Box::new(f64::from_bits(address() as u64 | 0x7ffc << 48))
        );
        black_box((&LOW_BITS, &HIGH_BITS));
    });
}

#[test]
fn epoch_garbage() {
    isolated(|| {
        apart(|| {
            let guard = crossbeam_epoch::pin();
            for _ in 0..500 {
                let garbage = payload();
                guard.defer(move || drop(garbage));
            }
            std::mem::forget(guard);
        });
        assert_held!(crossbeam_epoch::Atomic<[u64; 6]>, {
            crossbeam_epoch::Owned::new([1; 6]).with_tag(5).into()
        });
    });
}

#[test]
fn pointers_in_untyped_storage() {
    #[repr(C, packed)]
    struct Packed(u8, Box<[u64; 6]>);
    union Either {
        _number: u8,
        pointer: usize,
    }
    isolated(|| {
        assert_held!(Box<Packed>, Box::new(Packed(1, payload())));
        assert_held!(Box<Either>, Box::new(Either { pointer: address() }));
        assert_held!(
            Vec<MaybeUninit<String>>,
            vec![MaybeUninit::new("text".to_owned())]
        );
        assert_held!(Vec<u8>, address().to_ne_bytes().to_vec());
        assert_held!(Vec<MaybeUninit<u8>>, {
            [0; 3]
                .into_iter()
                .chain(address().to_ne_bytes())
                .map(MaybeUninit::new)
                .collect()
        });
    });
}

#[test]
fn an_arena_in_spare_capacity() {
    isolated(|| {
        assert_held!(Box<(Vec<usize>, usize)>, {
            let mut arena = Vec::with_capacity(8);
            let slot: *mut usize = arena.spare_capacity_mut()[2].write(address());
            Box::new((arena, slot.expose_provenance()))
        });
    });
}

#[test]
fn memory_that_a_weak_pointer_keeps() {
    isolated(|| assert_held!(Weak<String>, Arc::downgrade(&Arc::new("gone".to_owned()))));
}

#[test]
fn leaked_references_iterators_and_channels() {
    isolated(|| {
        assert_held!(&'static str, String::from("interned").leak());
        assert_held!(std::vec::IntoIter<Box<[u64; 6]>>, {
            let mut rest = boxes().into_iter();
            rest.nth(3);
            rest
        });
        assert_held!(std::collections::btree_map::IntoIter<u8, Box<[u64; 6]>>, {
            let tree: std::collections::BTreeMap<_, _> = (0..).zip(boxes()).collect();
            let mut rest = tree.into_iter();
            rest.nth(15);
            rest
        });
        assert_held!(mpsc::Receiver<Box<[u64; 6]>>, {
            let (sender, receiver) = mpsc::channel();
            boxes()
                .into_iter()
                .for_each(|boxed| sender.send(boxed).unwrap());
            receiver
        });
    });
}

/// The standard library keeps it in a record from the system allocator.
#[test]
fn the_name_of_a_thread_that_has_ended() {
    isolated(|| {
        assert_held!(Box<thread::Thread>, {
            let handle = thread::Builder::new()
                .name("seven b".to_owned())
                .spawn(|| ())
                .unwrap();
            let thread = Box::new(handle.thread().clone());
            handle.join().unwrap();
            thread
        });
    });
}

#[test]
fn a_block_that_only_an_untracked_one_holds() {
    isolated(|| {
        assert_held!(Box<usize>, {
            let tracked = address();
            heaplens::untracked(|| Box::new(tracked))
        });
    });
}

#[test]
fn a_vec_that_grew_after_it_was_moved() {
    isolated(|| {
        let mut first = Vec::with_capacity(64);
        first.push(payload());
        let mut hidden = MaybeUninit::new(first);
        // SAFETY: initialised just above.
        apart(|| unsafe { hidden.assume_init_mut() }.extend(boxes()));
        assert_nothing_lost(&capture());
        black_box(&hidden);
    });
}

/// These methods shorten the `Vec` while its elements are still in the buffer.
#[test]
fn a_vec_that_the_calling_thread_is_changing() {
    static SHARED: Mutex<Vec<Box<[u64; 6]>>> = Mutex::new(Vec::new());
    fn capture_on_call(countdown: &mut i32) -> bool {
        *countdown -= 1;
        if *countdown == 0 {
            assert_nothing_lost(&capture());
        }
        *countdown % 2 == 0
    }
    isolated(|| {
        for vec in [&mut Vec::new(), &mut *SHARED.lock().unwrap()] {
            let mut countdowns = [2; 3];
            *vec = boxes();
            vec.retain(|_| capture_on_call(&mut countdowns[0]));
            for item in vec.drain(..10) {
                capture_on_call(&mut countdowns[1]);
                black_box(item);
            }
            vec.extract_if(.., |_| capture_on_call(&mut countdowns[2]))
                .for_each(drop);
            assert!(countdowns.iter().all(|&left| left <= 0));
        }
    });
}

#[test]
fn collections_that_other_threads_are_changing() {
    enum Slot {
        Number(#[expect(dead_code)] [u64; 3]),
        Owner(#[expect(dead_code)] Box<[u64; 6]>, #[expect(dead_code)] u64),
    }
    static VEC: Mutex<Vec<Box<[u64; 6]>>> = Mutex::new(Vec::new());
    let change_vec = || {
        let mut vec = VEC.lock().unwrap();
        vec.extend(boxes());
        vec.insert(0, payload());
        vec.sort_by_key(|block| block.as_ptr().addr().reverse_bits());
        vec.retain(|block| block.as_ptr().addr() & 64 == 0);
        vec.drain(..).for_each(|block| drop(black_box(block)));
    };
    let change_maps = || {
        let mut map: std::collections::HashMap<_, _> = (0..).zip(boxes()).collect();
        let mut tree = std::collections::BTreeMap::new();
        for key in 0..200 {
            tree.insert(key * 7 % 200, map.remove(&key));
            map.insert(key + 40, payload());
        }
        black_box(tree.split_off(&100));
    };
    let change_variants = || {
        let mut slots: Vec<_> = (0..20).map(|_| Slot::Number([0; 3])).collect();
        for slot in black_box(&mut slots) {
            *slot = Slot::Owner(payload(), 0);
        }
        slots.rotate_left(7);
        black_box(slots);
    };
    isolated(|| {
        let (is_done, started) = (AtomicBool::new(false), Barrier::new(4));
        thread::scope(|scope| {
            for change in [change_vec, change_maps, change_variants] {
                let (is_done, started) = (&is_done, &started);
                scope.spawn(move || {
                    started.wait();
                    while !is_done.load(SeqCst) {
                        change();
                    }
                });
            }
            started.wait();
            let check =
                || (0..dev_or_release(20, 100)).for_each(|_| assert_nothing_lost(&capture()));
            let outcome = std::panic::catch_unwind(check);
            is_done.store(true, SeqCst);
            outcome.unwrap();
        });
    });
}

#[test]
fn a_list_too_long_for_recursion() {
    struct Link(#[expect(dead_code)] Option<Box<Link>>);
    isolated(|| {
        let links = 0..dev_or_release(100_000, 1_000_000);
        assert_held!(
            Link,
            links.fold(Link(None), |rest, _| Link(Some(Box::new(rest))))
        );
    });
}
