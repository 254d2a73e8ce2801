//! Seeded sequences of marks, against a model that knows every byte.

use std::ops::Range;

use heaplens::{Capture, Heap, Scope};
use heaplens_tests::{isolated, unless_sanitized};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

static HEAPS: [Heap; 2] = [Heap::named("outer"), Heap::named("inner")];

/// One block of the global allocator. `outer` cuts it up, and `inner` cuts up what `outer` hands out.
struct Chunk {
    memory: Vec<u8>,
    is_marked: bool,
    pages: Vec<Page>,
}

struct Page {
    range: Range<usize>,
    is_marked: bool,
    objects: Vec<Range<usize>>,
}

fn fits<'a>(new: &Range<usize>, mut old: impl Iterator<Item = &'a Range<usize>>) -> bool {
    old.all(|old| old.end <= new.start || new.end <= old.start)
}

/// Some part of `whole`, and often all of it.
fn part(whole: Range<usize>, [start, len]: [usize; 2]) -> Range<usize> {
    let start = whole.start + start % whole.len();
    match len % 8 {
        0 => whole,
        _ => start..whole.end.min(start + 1 + len % (1 + whole.len() / 4)),
    }
}

impl Chunk {
    fn apply(&mut self, (action, pick, place): (u8, usize, [usize; 2])) {
        let at = |offset: usize| self.memory.as_ptr().wrapping_add(offset);
        let [outer, inner] = &HEAPS;
        let page = pick % self.pages.len().max(1);
        let is_one_page = self
            .pages
            .iter()
            .any(|page| page.range.len() == self.memory.capacity());
        match (action, self.pages.get_mut(page)) {
            (0..=3, _) => {
                let range = part(0..self.memory.capacity(), place);
                if fits(&range, self.pages.iter().map(|page| &page.range)) {
                    outer.allocated(at(range.start), range.len());
                    self.pages.push(Page {
                        range,
                        is_marked: false,
                        objects: Vec::new(),
                    });
                    self.is_marked = true;
                }
            }
            (4..=8, Some(page)) => {
                let range = part(page.range.clone(), place);
                if fits(&range, page.objects.iter()) {
                    inner.allocated(at(range.start), range.len());
                    page.objects.push(range);
                    page.is_marked = true;
                }
            }
            (9..=10, Some(page)) if !page.objects.is_empty() => {
                inner.freed(at(page
                    .objects
                    .swap_remove(place[0] % page.objects.len())
                    .start));
            }
            (11, Some(page)) => {
                inner.freed_within(at(page.range.start), page.range.len());
                page.objects.clear();
            }
            (12..=13, Some(_)) => outer.freed(at(self.pages.swap_remove(page).range.start)),
            (14, _) => {
                outer.freed_within(at(0), self.memory.capacity());
                self.pages.clear();
            }
            (15, _) if !is_one_page => {
                self.memory
                    .reserve_exact(self.memory.capacity() + 1 + place[0] % 100_000);
            }
            (16, _) => {
                *self = Self::new(1 + place[0] % [200, 200_000][pick % 2]);
            }
            _ => {}
        }
    }

    fn new(size: usize) -> Self {
        let pages = heaplens::untracked(|| Vec::with_capacity(100));
        Self {
            memory: Vec::with_capacity(size),
            is_marked: false,
            pages,
        }
    }
}

/// The used and the reserved bytes of `outer` and of `inner`.
fn expected(chunks: &[Chunk]) -> [[usize; 2]; 2] {
    let pages = || chunks.iter().flat_map(|chunk| &chunk.pages);
    let marked = chunks.iter().filter(|chunk| chunk.is_marked);
    [
        [
            pages().map(|page| page.range.len()).sum(),
            marked.map(|chunk| chunk.memory.capacity()).sum(),
        ],
        [
            pages().flat_map(|page| &page.objects).map(Range::len).sum(),
            pages()
                .filter(|page| page.is_marked)
                .map(|page| page.range.len())
                .sum(),
        ],
    ]
}

#[test]
fn heap_totals_agree_with_a_model() {
    isolated(|| {
        let config = Config {
            cases: unless_sanitized(60) as u32,
            rng_seed: RngSeed::Fixed(24),
            failure_persistence: None,
            ..Config::default()
        };
        let step = (
            0..3usize,
            (0..17u8, 0..100usize, [0..1usize << 20, 0..1usize << 20]),
        );
        let outcome = TestRunner::new(config).run(&prop::collection::vec(step, 1..100), |steps| {
            let scope = Scope::new();
            let entered = scope.enter();
            let mut chunks = [90, 5000, 300_000].map(Chunk::new);
            for (chunk, step) in steps {
                chunks[chunk].apply(step);
                let all = Capture::new().count_cached(true).take().unwrap();
                let wanted = expected(&chunks);
                for heap in all.heaps() {
                    let figures =
                        [heap.used_bytes(), heap.reserved_bytes()].map(|bytes| bytes as usize);
                    prop_assert_eq!(figures, wanted[usize::from(heap.name() == "inner")]);
                    prop_assert_eq!(heap.misuses().count(), 0);
                }
                let of_heaps = all.instances().filter(|block| block.heap_name().is_some());
                prop_assert_eq!(
                    of_heaps.map(|block| block.size() as usize).sum::<usize>(),
                    wanted[0][1]
                );
            }
            drop((chunks, entered));
            prop_assert_eq!(scope.usage().live_bytes(), 0);
            Ok(())
        });
        outcome.unwrap();
    });
}
