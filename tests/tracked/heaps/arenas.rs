//! Blocks that are cut from larger ones, and die by region.

use std::hint::black_box;
use std::sync::Mutex;

use allocator_api2::vec::Vec as VecIn;
use bumpalo::Bump;
use heaplens::{Capture, Check, Heap, Snapshot, Verdict, check, measure, snapshot};
use heaplens_tests::{Scratch, isolated};

use super::{blame, callers, figures};
use crate::support::{change_since, instance_at};

static ARENA: Heap = Heap::named("arena");

#[derive(Default)]
struct Arena(Bump);

impl Arena {
    #[heaplens::allocator(heap = "arena")]
    fn put<T>(&self, value: T) -> &mut T {
        self.0.alloc(value)
    }

    fn reset(&mut self) {
        for chunk in self.0.iter_allocated_chunks() {
            ARENA.freed_within(chunk.as_ptr().cast(), chunk.len());
        }
        self.0.reset();
    }
}

callers!(for_a, for_b; |arena: &Arena| -> &mut [u64; 8] { arena.put([7; 8]) });

#[test]
fn an_arena_counts_once_and_a_reset_or_drop_leaves_its_sibling_alone() {
    isolated(|| {
        let before = snapshot();
        let (mut one, other) = (Arena::default(), Arena::default());
        for _ in 0..black_box(5000) {
            for_a(&one);
        }
        for_b(&other);
        assert_eq!(change_since(&before), (5001 * 64, 5001));
        let reserved =
            [&one, &other].map(|arena| arena.0.allocated_bytes_including_metadata() as u64);
        assert_eq!(figures("arena")[2], reserved.iter().sum::<u64>());
        let with_cached = Capture::new().count_cached(true).take().unwrap();
        assert_eq!(
            with_cached.bytes() - before.bytes(),
            reserved.iter().sum::<u64>()
        );

        one.reset();
        assert_eq!(blame(&snapshot().heap("arena")), [(64, "for_b")]);
        assert_eq!(change_since(&before), (64, 1));
        for_a(&one);
        drop(other);
        assert_eq!(blame(&snapshot().heap("arena")), [(64, "for_a")]);
        drop(one);
        assert_eq!(figures("arena"), [0, 0, 0]);
        assert_eq!(change_since(&before), (0, 0));
    });
}

#[test]
fn a_scope_has_an_arenas_blocks_in_the_place_of_its_chunks() {
    isolated(|| {
        let arena = Arena::default();
        let ((), usage) = measure(|| (0..5000).for_each(|_| _ = for_a(&arena)));
        assert_eq!([usage.allocations(), usage.live_bytes()], [5000, 5000 * 64]);
    });
}

#[test]
fn an_arena_that_is_reset_is_no_leak_and_one_that_is_not_is() {
    isolated(|| {
        let mut arena = Arena::default();
        let report = check(|| {
            (0..20).for_each(|_| _ = for_a(&arena));
            arena.reset();
        });
        assert_eq!(report.verdict(), Verdict::Clean, "{report}");

        let report = Check::new().max_iterations(4000).run(|| _ = for_b(&arena));
        let [finding] = report.findings().collect::<Vec<_>>()[..] else {
            panic!("{report}");
        };
        assert_eq!(
            (finding.verdict(), finding.per_iteration()),
            (Verdict::Leak, 64.0)
        );
        assert_eq!(
            (finding.is_lost(), finding.type_name()),
            (Some(false), Some("[u64; 8]"))
        );
        assert!(!finding.is_type_certain());
        assert!(report.to_string().contains("type: [u64; 8]?\n"));
    });
}

#[test]
fn paths_lead_to_an_arenas_blocks_and_through_them() {
    struct Order {
        _note: String,
    }
    static FIRST: Mutex<Option<&'static Order>> = Mutex::new(None);
    static ARENAS: Mutex<Vec<Arena>> = Mutex::new(Vec::new());
    isolated(|| {
        let [first, note, unreferenced] = std::thread::spawn(|| {
            let (arena, note) = (Arena::default(), "x".repeat(300));
            let note_at = note.as_ptr().addr();
            let first: *const Order = arena.put(Order { _note: note });
            let unreferenced = &raw const *for_a(&arena);
            (0..1000).for_each(|_| _ = for_b(&arena));
            // SAFETY: the arena is never reset, nor dropped.
            *FIRST.lock().unwrap() = Some(unsafe { &*first });
            ARENAS.lock().unwrap().push(arena);
            [first.addr(), note_at, unreferenced.addr()].map(|address| !address)
        })
        .join()
        .unwrap();

        let heap = Capture::new().references(true).take().unwrap();
        let block = |hidden: usize| instance_at(&heap, !hidden as *const u8).unwrap();
        let path = |hidden| block(hidden).path_to_root().unwrap().to_string();
        assert_eq!(block(first).type_name(), Some("Order"));
        assert!(path(first).contains("FIRST"), "{}", path(first));
        assert!(path(note).contains("._note"), "{}", path(note));
        assert!(
            path(unreferenced).contains("ARENAS"),
            "{}",
            path(unreferenced)
        );
        assert!(
            heap.instances().all(|block| block.is_lost() == Some(false)),
            "{heap}"
        );
    });
}

#[test]
fn a_slot_that_is_never_given_back_is_lost_though_its_slab_is_held() {
    static MEMORY: Mutex<Vec<u8>> = Mutex::new(Vec::new());
    #[heaplens::allocator(heap = "slab", size = 48)]
    fn take(slot: usize) -> *mut () {
        MEMORY.lock().unwrap()[slot * 64..].as_mut_ptr().cast()
    }
    #[heaplens::deallocator(heap = "slab")]
    fn give(_slot: *mut ()) {}
    isolated(|| {
        let fill = || {
            MEMORY.lock().unwrap().resize(4096, 0);
            give([0, 1, 2].map(take)[1]);
        };
        std::thread::spawn(fill).join().unwrap();
        let heap = Capture::new().references(true).take().unwrap().heap("slab");
        assert_eq!(
            heap.instances()
                .map(|block| block.is_lost())
                .collect::<Vec<_>>(),
            [Some(true); 2]
        );
    });
}

#[test]
fn memory_that_is_no_block_can_be_a_heap() {
    static STORE: [u8; 1000] = [1; 1000];
    isolated(|| {
        let before = snapshot();
        ARENA.allocated(STORE.as_ptr(), 100);
        ARENA.allocated(STORE[500..].as_ptr(), 20);
        assert_eq!(change_since(&before), (120, 2));
        let heap = Capture::new()
            .references(true)
            .take()
            .unwrap()
            .heap("arena");
        assert!(heap.instances().all(|block| block.is_lost() == Some(false)));
        ARENA.freed_within(STORE.as_ptr(), STORE.len());
        assert_eq!(figures("arena"), [0, 0, 0]);
    });
}

#[test]
fn heaps_nest() {
    static PAGES: Heap = Heap::named("pages");
    isolated(|| {
        let (memory, scratch) = (vec![0u8; 10_000], Scratch::create());
        let at = |offset: usize| memory[offset..].as_ptr();
        let before = snapshot();
        for page in [0, 1000, 2000] {
            PAGES.allocated(at(page), 1000);
        }
        for (object, size) in [(0, 10), (500, 20), (1000, 1000)] {
            ARENA.allocated(at(object), size);
        }
        assert_eq!(change_since(&before), (1000 + 1030 - 10_000, 3));
        assert_eq!(figures("pages"), [3000, 7000, 10_000]);
        assert_eq!(figures("arena"), [1030, 970, 2000]);
        for references in [false, true] {
            let taken = Capture::new().references(references).take().unwrap();
            taken.save(scratch.join("whole")).unwrap();
            let pages = Snapshot::load(scratch.join("whole")).unwrap().heap("pages");
            pages.save(scratch.join("pages")).unwrap();
            let pages = Snapshot::load(scratch.join("pages")).unwrap();
            assert_eq!((pages.bytes(), pages.blocks()), (3000, 3));
        }

        ARENA.freed(at(1000));
        assert_eq!([figures("pages")[0], figures("arena")[0]], [3000, 30]);
        ARENA.allocated(at(1000), 1000);
        PAGES.freed(at(1000));
        assert_eq!([figures("pages")[0], figures("arena")[0]], [2000, 30]);
        PAGES.freed_within(at(0), 1000);
        assert_eq!([figures("pages")[0], figures("arena")[2]], [1000, 0]);
    });
}

#[test]
fn any_allocator_of_allocator_api2_is_marked_in_one_line() {
    isolated(|| {
        let bump = Bump::new();
        let before = snapshot();
        let mut numbers = VecIn::<u32, _>::new_in(ARENA.mark(&bump));
        let nothing = allocator_api2::boxed::Box::new_in((), ARENA.mark(&bump));
        numbers.extend(0..10);
        (0..1000).for_each(|number| numbers.push(number));
        assert_eq!(figures("arena")[0], 4 * numbers.capacity() as u64);
        numbers.shrink_to_fit();
        assert_eq!(change_since(&before), (4040, 1));
        drop((numbers, nothing));
        assert_eq!(figures("arena")[0], 0);
        assert_eq!(change_since(&before), (0, 0));
    });
}

#[test]
fn slots_that_go_by_index_are_not_lost() {
    static MEMORY: Mutex<Vec<u8>> = Mutex::new(Vec::new());
    isolated(|| {
        let fill = || {
            let mut memory = MEMORY.lock().unwrap();
            memory.resize(4096, 0);
            memory
                .chunks(64)
                .for_each(|slot| ARENA.allocated(slot.as_ptr(), 48));
            ARENA.freed(memory[64..].as_ptr());
        };
        std::thread::spawn(fill).join().unwrap();
        let heap = Capture::new()
            .references(true)
            .take()
            .unwrap()
            .heap("arena");
        assert_eq!(
            heap.instances()
                .map(|block| block.is_lost())
                .collect::<Vec<_>>(),
            [Some(false); 63]
        );
    });
}

#[test]
fn a_block_at_the_address_of_an_unmapped_arena_is_not_its_cache() {
    const SIZE: usize = 64 << 20;
    isolated(|| {
        let probe = black_box(Vec::<u8>::with_capacity(SIZE));
        let address = probe.as_ptr();
        drop(probe);
        // As if the address had been mapped in between.
        ARENA.allocated(address.wrapping_add(SIZE / 2), 100);
        ARENA.freed_within(address, SIZE);
        let block = black_box(Vec::<u8>::with_capacity(SIZE));
        assert!(block.as_ptr().addr().abs_diff(address.addr()) < SIZE / 2);
        assert_eq!(
            instance_at(&snapshot(), block.as_ptr()).unwrap().size(),
            SIZE as u64
        );
    });
}
