//! The attributes together with `#[async_trait]`, `#[track_caller]` and `macro_rules!`.

use std::hint::black_box;
use std::panic::Location;
use std::ptr::NonNull;

use async_trait::async_trait;
use heaplens::{Snapshot, allocator, deallocator, snapshot};
use heaplens_tests::isolated;

use super::attributes::{Slab, assert_used};
use super::figures;

/// The line of the site that has `bytes`. A boxed future is polled through a frame of std's, which
/// is passed over.
#[track_caller]
fn line_of_site(snapshot: &Snapshot, bytes: u64) -> u32 {
    let site = snapshot.sites().find(|site| site.bytes() == bytes);
    let mut frames = site.unwrap_or_else(|| panic!("{snapshot:#}")).frames();
    let frame = frames.find(|frame| frame.file().is_some_and(|file| file.ends_with(file!())));
    frame.and_then(|frame| frame.line()).unwrap()
}

#[test]
fn async_trait_methods_are_marked_where_they_are_awaited() {
    #[async_trait]
    trait Source: Sync {
        async fn take(&self, size: &str) -> Result<Vec<u8>, std::num::ParseIntError>;
        async fn give(&mut self, buffer: Vec<u8>);

        // The future must stay `Send`, although it has a parameter that is not.
        #[allocator]
        async fn render(&self, len: usize, _unused: &std::cell::Cell<u8>) -> String {
            tokio::task::yield_now().await;
            black_box("x".repeat(len))
        }
    }
    struct Pool(Vec<Vec<u8>>);
    #[async_trait]
    impl Source for Pool {
        #[allocator(heap = "shapes")]
        async fn take(&self, size: &str) -> Result<Vec<u8>, std::num::ParseIntError> {
            tokio::task::yield_now().await;
            if self.0.is_empty() {
                return Ok(Vec::with_capacity(size.parse()?));
            }
            Ok(Vec::new())
        }

        #[deallocator(heap = "shapes")]
        async fn give(&mut self, mut buffer: Vec<u8>) {
            tokio::task::yield_now().await;
            buffer.clear();
            self.0.push(buffer);
        }
    }
    #[async_trait(?Send)]
    trait Slots {
        async fn slot(&mut self) -> NonNull<u8>;
        async fn clear(&mut self);
    }
    #[async_trait(?Send)]
    impl Slots for Slab {
        #[allocator(heap = "shapes", size = self.slot_size)]
        async fn slot(&mut self) -> NonNull<u8> {
            NonNull::from(&mut self.memory[1..]).cast()
        }

        #[deallocator(heap = "shapes", block = self.memory[1..].as_ptr())]
        async fn clear(&mut self) {}
    }
    async fn serve(pool: &mut dyn Source, slab: &mut dyn Slots) {
        assert!(pool.take("?").await.is_err());
        let (buffer, taken) = (pool.take("64").await.unwrap(), line!());
        let (_page, rendered) = (pool.render(777, &Default::default()).await, line!());
        let (_, slotted) = (slab.slot().await, line!());
        let after = snapshot();
        assert_used(64 + 33);
        assert_eq!(line_of_site(&after.heap("shapes"), 64), taken);
        assert_eq!(line_of_site(&after.heap("shapes"), 33), slotted);
        assert_eq!(line_of_site(&after.heap("global"), 777), rendered);

        let giving = pool.give(buffer);
        assert_used(64 + 33);
        giving.await;
        slab.clear().await;
        assert_used(0);
    }
    isolated(|| {
        let mut slab = Slab {
            memory: vec![0; 50],
            slot_size: 33,
        };
        let runtime = tokio::runtime::Runtime::new().unwrap();
        runtime.block_on(serve(&mut Pool(Vec::new()), &mut slab));
    });
}

/// The line of the caller, by way of another function that tracks it, as `unwrap` does.
#[track_caller]
fn calling_line() -> u32 {
    Location::caller().line()
}

#[test]
fn allocators_of_a_heap_track_their_caller() {
    #[allocator(heap = "shapes")]
    #[track_caller]
    fn take(size: &str, line: &mut u32) -> Option<Box<[u8]>> {
        *line = Location::caller().line();
        let parse = || {
            if size == "few" {
                return Some(3);
            }
            size.parse().ok()
        };
        match parse()? {
            3 => return Some(Box::new([0; 3])),
            0 => return None,
            _ => {}
        }
        Some(vec![0; parse()?].into())
    }
    trait Source {
        fn take(&mut self) -> Vec<u8>;
        fn give(&mut self, buffer: Vec<u8>) -> Vec<u8>;
    }
    struct Pool(u32);
    impl Source for Pool {
        #[track_caller]
        #[allocator(heap = "shapes")]
        fn take(&mut self) -> Vec<u8> {
            self.0 = calling_line();
            Vec::with_capacity(50)
        }

        #[deallocator(heap = "shapes")]
        #[track_caller]
        fn give(&mut self, buffer: Vec<u8>) -> Vec<u8> {
            self.0 = calling_line();
            buffer
        }
    }
    isolated(|| {
        let (mut seen, mut pool) = ([0; 2], Pool(0));
        assert!(take("?", &mut 0).is_none() && take("0", &mut 0).is_none());
        let (_early, first) = (take("few", &mut seen[0]), line!());
        let (_late, second) = (take("20", &mut seen[1]), line!());
        let (buffer, third) = (pool.take(), line!());
        assert_eq!((seen, pool.0), ([first, second], third));
        let heap = snapshot().heap("shapes");
        let lines = [3, 20, 50].map(|bytes| line_of_site(&heap, bytes));
        assert_eq!(lines, [first, second, third]);

        let (_cached, fourth) = (pool.give(buffer), line!());
        assert_eq!(pool.0, fourth);
        assert_eq!(figures("shapes"), [23, 50, 73]);
    });
}

#[test]
fn plain_wrappers_track_their_caller() {
    #[allocator]
    #[track_caller]
    fn filled<const N: usize>((byte, _): (u8, u8), _: impl Sized) -> (Box<[u8; N]>, u32) {
        (Box::new([byte; N]), calling_line())
    }
    struct Factory<T>(T);
    impl<T: Clone> Factory<T> {
        #[allocator]
        #[track_caller]
        fn copies(&self, mut count: usize) -> (Vec<T>, u32) {
            count += 1;
            (vec![self.0.clone(); count], Location::caller().line())
        }

        #[track_caller]
        #[allocator]
        unsafe fn boxed(value: T) -> (Box<Self>, u32) {
            (Box::new(Self(value)), calling_line())
        }
    }
    isolated(|| {
        let (array, first) = (filled::<444>((1, 2), ()), line!());
        let (copies, second) = (Factory(1u8).copies(554), line!());
        // SAFETY: it has no precondition.
        let (boxed, third) = (unsafe { Factory::boxed([1u8; 666]) }, line!());
        assert_eq!([array.1, copies.1, boxed.1], [first, second, third]);
        let heap = snapshot().heap("global");
        let lines = [444, 555, 666].map(|bytes| line_of_site(&heap, bytes));
        assert_eq!(lines, [first, second, third]);
        black_box((array, copies, boxed));
    });
}

#[test]
fn a_macro_may_supply_the_parts_of_a_marked_function() {
    macro_rules! marked {
        ($option:meta, $visibility:vis, $len:ident: $count:ty, $output:ty, $body:block) => {
            #[allocator($option)]
            $visibility fn take($len: $count) -> Option<$output> $body
        };
    }
    marked!(heap = "shapes", pub, len: usize, *mut u16, {
        Some(vec![0; len].leak().as_mut_ptr())
    });
    isolated(|| {
        black_box(take(21));
        assert_used(42);
    });
}

#[test]
fn a_fragment_of_a_macro_stays_one_operand() {
    macro_rules! marked {
        ($sum:expr, $object:ty) => {
            #[allocator]
            fn plain() -> [usize; 2] {
                [$sum * 2, vec![0u8; $sum * 2].len()]
            }
            #[allocator]
            fn in_signature(array: [u8; $sum * 2], _: &$object) -> [u8; $sum * 2] {
                array
            }
            #[allocator]
            fn with_inner_attribute() -> usize {
                #![allow(unused_mut)]
                $sum * 2
            }
            #[allocator(heap = "shapes", size = $sum * 2)]
            fn in_option() -> *mut u8 {
                vec![0; 100].leak().as_mut_ptr()
            }
            #[allocator(heap = "shapes")]
            #[track_caller]
            fn tracking(is_empty: bool) -> Vec<u8> {
                if is_empty {
                    return Vec::new();
                }
                Vec::with_capacity($sum * 2)
            }
        };
    }
    marked!(1 + 1, dyn std::fmt::Debug + Send);
    assert_eq!(plain(), [4, 4]);
    assert_eq!(in_signature([0; 4], &0).len(), 4);
    assert_eq!(with_inner_attribute(), 4);
    isolated(|| {
        black_box(in_option());
        assert_used(4);
        assert_eq!(tracking(false).capacity(), 4);
    });
}
