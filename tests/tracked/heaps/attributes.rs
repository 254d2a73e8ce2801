//! The shapes of function that the attributes understand.

use std::alloc::{self, Layout};
use std::hint::black_box;
use std::panic::Location;
use std::ptr::NonNull;

use async_trait::async_trait;
use heaplens::{Snapshot, allocator, deallocator, snapshot};
use heaplens_tests::isolated;

use super::{blame, callers, figures};
use crate::support::instance_at;

#[track_caller]
fn assert_used(bytes: u64) {
    assert_eq!(figures("shapes")[0], bytes);
}

#[test]
fn owning_values_count_with_their_capacity() {
    #[allocator(heap = "shapes")]
    fn vector<T>(capacity: usize) -> Vec<T>
    where
        T: Copy,
    {
        Vec::with_capacity(capacity)
    }
    #[allocator(heap = "shapes")]
    fn text(capacity: &str) -> Result<String, Box<dyn std::error::Error>> {
        Ok(String::with_capacity(capacity.parse()?))
    }
    #[allocator(heap = "shapes")]
    fn boxed(is_wanted: bool) -> Option<Box<dyn Send>> {
        if !is_wanted {
            return None;
        }
        Some(Box::new([0u8; 7]))
    }
    #[deallocator(heap = "shapes")]
    fn keep<T: heaplens::HeapBlock>(_id: u32, block: T, _label: &str) -> T {
        block
    }
    isolated(|| {
        let (numbers, words, thing) = (vector::<u32>(100), text("20"), boxed(true));
        let _nothing = (
            vector::<()>(5),
            vector::<u8>(0),
            text("?").is_err(),
            boxed(false),
        );
        assert_used(400 + 20 + 7);
        let snapshot = snapshot().heap("shapes");
        let types: Vec<_> = snapshot.types().map(|ty| ty.name()).collect();
        assert_eq!(types, ["Vec<u32>", "String", "Box<dyn Send>"]);
        let _kept = (keep(1, numbers, ""), keep(2, words, ""), keep(3, thing, ""));
        assert_eq!(figures("shapes"), [0, 427, 427]);
    });
}

struct Slab {
    memory: Vec<u64>,
    slot_size: usize,
}

impl Slab {
    #[allocator(heap = "shapes")]
    fn one(&mut self) -> &mut u64 {
        &mut self.memory[0]
    }

    #[allocator(heap = "shapes")]
    fn many(&mut self, len: usize) -> Option<&mut [u64]> {
        self.memory.get_mut(1..1 + len)
    }

    #[allocator(heap = "shapes")]
    fn typed(&mut self) -> NonNull<[u64; 3]> {
        NonNull::from(&mut self.memory[10..]).cast()
    }

    #[allocator(heap = "shapes")]
    fn counted(&mut self, len: usize) -> *mut u64 {
        self.memory[20..20 + len].as_mut_ptr()
    }

    #[allocator(heap = "shapes", size = self.slot_size)]
    fn slot(&mut self) -> NonNull<u8> {
        NonNull::from(&mut self.memory[30..]).cast()
    }

    #[allocator(heap = "shapes")]
    fn aligned(&mut self, size: usize, _align: usize) -> Result<*mut u8, ()> {
        Ok(self.memory[40..].as_mut_ptr().cast())
    }

    #[deallocator(heap = "shapes", block = self.memory[index..].as_ptr())]
    fn release(&self, index: usize) {}
}

#[test]
fn references_and_pointers_count_with_their_size() {
    #[allocator(heap = "shapes")]
    unsafe fn raw(layout: Layout) -> *mut u8 {
        match layout.size() {
            0 => std::ptr::without_provenance_mut(1 << 20),
            // SAFETY: the size is not zero.
            _ => unsafe { alloc::alloc(layout) },
        }
    }
    #[deallocator(heap = "shapes")]
    unsafe fn unraw(block: *mut u8, layout: Layout) {
        if layout.size() != 0 {
            // SAFETY: `raw` allocated the block with this layout.
            unsafe { alloc::dealloc(block, layout) }
        }
    }
    isolated(|| {
        let mut slab = Slab {
            memory: vec![0; 50],
            slot_size: 33,
        };
        *slab.one() += 1;
        assert!(slab.many(100).is_none() && slab.many(4).is_some());
        let _ = (
            slab.typed(),
            slab.counted(5),
            slab.slot(),
            slab.aligned(9, 8),
        );
        let sizes: Vec<_> = snapshot()
            .heap("shapes")
            .instances()
            .map(|block| block.size())
            .collect();
        assert_eq!(sizes, [8, 32, 24, 40, 33, 9]);
        [0, 1, 10, 20, 30, 40]
            .into_iter()
            .for_each(|shape| slab.release(shape));
        for layout in [Layout::new::<[u8; 77]>(), Layout::new::<()>()] {
            // SAFETY: the block is freed once, with its layout.
            unsafe {
                let block = raw(layout);
                assert_used(layout.size() as u64);
                unraw(block, layout);
            }
        }
        assert_used(0);
    });
}

#[test]
fn a_marked_function_may_call_another() {
    #[allocator(heap = "shapes")]
    fn take() -> Vec<u8> {
        Vec::with_capacity(50)
    }
    #[allocator(heap = "shapes")]
    fn take_filled(byte: u8) -> Vec<u8> {
        let mut buffer = take();
        buffer.resize(500, byte);
        buffer
    }
    #[deallocator(heap = "shapes")]
    fn give(buffer: Vec<u8>) -> Vec<u8> {
        buffer
    }
    #[deallocator(heap = "shapes")]
    fn give_cleared(mut buffer: Vec<u8>) -> Vec<u8> {
        buffer.clear();
        give(buffer)
    }
    #[allocator(heap = "shapes")]
    fn retry(times: u32) -> Vec<u8> {
        match times {
            0 => take(),
            _ => retry(times - 1),
        }
    }
    #[allocator(heap = "shapes")]
    #[deallocator(heap = "shapes")]
    fn grow(mut buffer: Vec<u8>) -> Vec<u8> {
        buffer.reserve_exact(70);
        buffer
    }
    callers!(for_a; |byte: u8| -> Vec<u8> { take_filled(byte) });
    isolated(|| {
        let buffer = for_a(1);
        assert_used(500);
        assert_eq!(blame(&snapshot().heap("shapes")), [(500, "for_a")]);
        let _cached = give_cleared(buffer);
        assert_used(0);

        let (buffer, usage) = heaplens::measure(|| retry(2));
        assert_eq!((usage.allocations(), usage.live_bytes()), (1, 50));
        assert_eq!(grow(buffer).capacity(), 70);
        assert_used(0);
    });
}

#[test]
fn async_functions_are_marked_where_they_are_awaited() {
    #[allocator(heap = "shapes")]
    async fn take(size: &str) -> Result<Box<[u8]>, Box<dyn std::error::Error + Send + Sync>> {
        tokio::task::yield_now().await;
        Ok(vec![0; size.parse()?].into())
    }
    #[deallocator(heap = "shapes")]
    async fn give(buffer: Box<[u8]>, cache: &mut Vec<Box<[u8]>>) {
        tokio::task::yield_now().await;
        cache.push(buffer);
    }
    #[allocator]
    async fn render(len: usize) -> impl AsRef<str> {
        tokio::task::yield_now().await;
        black_box("x".repeat(len))
    }
    async fn serve() {
        let (buffer, page) = (take("64").await.unwrap(), render(777).await);
        let after = snapshot();
        assert_eq!(blame(&after.heap("shapes")), [(64, "serve")]);
        assert!(blame(&after).contains(&(777, "serve")), "{after:#}");
        let mut cache = Vec::new();
        give(buffer, &mut cache).await;
        assert_eq!(figures("shapes"), [0, 64, 64]);
        drop(page);
    }
    isolated(|| {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        runtime.block_on(runtime.spawn(serve())).unwrap();
    });
}

#[test]
fn the_caller_of_a_plain_wrapper_is_the_site_even_if_it_is_inlined() {
    #[allocator]
    #[inline(always)]
    fn boxed<T>(value: T) -> Box<T> {
        Box::new(value)
    }
    #[allocator]
    fn twice_wrapped(byte: u8) -> Box<[u8; 555]> {
        boxed([byte; 555])
    }
    callers!(for_a; |byte: u8| -> Box<[u8; 444]> { boxed([byte; 444]) });
    callers!(for_b; |byte: u8| -> Box<[u8; 555]> { twice_wrapped(byte) });
    isolated(|| {
        let blocks = black_box((for_a(1), for_b(2)));
        let after = snapshot();
        assert!(blame(&after).contains(&(444, "for_a")), "{after:#}");
        assert!(blame(&after).contains(&(555, "for_b")), "{after:#}");
        assert_eq!(
            instance_at(&after, blocks.0.as_ptr()).unwrap().heap_name(),
            None
        );
    });
}

#[test]
fn only_the_outermost_type_says_what_the_block_is() {
    struct Lease(Vec<*mut u8>);
    impl heaplens::HeapBlock for Lease {
        fn extent(&self) -> Option<(*const u8, usize)> {
            self.0.extent()
        }
    }
    impl Lease {
        #[deallocator(heap = "shapes")]
        fn release(self, cache: &mut [Vec<*mut u8>]) {
            cache[0] = self.0;
        }
    }
    #[allocator(heap = "shapes")]
    fn pointers(capacity: usize) -> Vec<*mut u8> {
        Vec::with_capacity(capacity)
    }
    isolated(|| {
        let (lease, mut cache) = (Lease(pointers(5)), [Vec::new()]);
        assert_used(40);
        lease.release(&mut cache);
        assert_eq!(figures("shapes"), [0, 40, 40]);
    });
}

#[test]
fn parameters_are_dropped_in_their_usual_order() {
    struct Logged<'a>(char, &'a std::cell::RefCell<String>);
    impl Drop for Logged<'_> {
        fn drop(&mut self) {
            self.1.borrow_mut().push(self.0);
        }
    }
    #[allocator]
    fn wrapper(first: Logged, _unused: Logged, last: Logged) -> bool {
        black_box(&first).0 < black_box(&last).0
    }
    let log = Default::default();
    assert!(wrapper(
        Logged('a', &log),
        Logged('b', &log),
        Logged('c', &log)
    ));
    assert_eq!(log.take(), "cba");
}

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
