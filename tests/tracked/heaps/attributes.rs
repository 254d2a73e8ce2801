//! The shapes of function that the attributes understand.

use std::alloc::{self, Layout};
use std::hint::black_box;
use std::ptr::NonNull;

use heaplens::{allocator, deallocator, snapshot};
use heaplens_tests::isolated;

use super::{blame, callers, figures};
use crate::support::instance_at;

#[track_caller]
pub(super) fn assert_used(bytes: u64) {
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

pub(super) struct Slab {
    pub memory: Vec<u64>,
    pub slot_size: usize,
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
