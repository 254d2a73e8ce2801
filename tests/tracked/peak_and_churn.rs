//! The peak and the churn, against figures that the test keeps itself.

use std::hint::black_box;
use std::sync::{Barrier, mpsc};
use std::thread;
use std::time::Duration;

use heaplens::{Churn, ChurnSite, Peak, Scope, measure, snapshot};
use heaplens_tests::isolated;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use crate::support::{beside, churn, is_named, passes_through};

allocation_sites!(first_site, second_site, third_site);

#[inline(never)]
fn resizing_site(block: &mut Vec<u8>, size: usize) {
    block.shrink_to(size);
    block.reserve_exact(size);
    black_box(block);
}

const SITES: [&str; 4] = ["first_site", "second_site", "third_site", "resizing_site"];
const MB: usize = 1_000_000;

fn held(peak: &Peak, function: &str) -> u64 {
    let sites = peak.sites().filter(|site| passes_through(site, function));
    sites.map(|site| site.bytes()).sum()
}

fn sites_in<'a>(churn: &'a Churn, function: &'a str) -> impl Iterator<Item = ChurnSite<'a>> {
    let has_it = |site: &ChurnSite| site.frames().any(|it| is_named(it.function(), function));
    churn.sites().filter(has_it)
}

/// Allocations, bytes, temporaries, reallocations and copied bytes.
fn counts(churn: &Churn, function: &str) -> [u64; 5] {
    sites_in(churn, function).fold([0; 5], |sums, site| {
        [
            sums[0] + site.allocations(),
            sums[1] + site.allocated_bytes(),
            sums[2] + site.temporary_allocations(),
            sums[3] + site.reallocations(),
            sums[4] + site.copied_bytes(),
        ]
    })
}

/// Follows the calls that it makes, and allocates nothing else.
#[derive(Default)]
struct Model {
    slots: [(usize, Vec<u8>); 8],
    last_allocated: Option<usize>,
    counts: [[u64; 5]; 4],
    at_peak: [u64; 4],
}

impl Model {
    /// Fills an empty slot at `site`. Frees a full one, or resizes it if `site` is 0.
    fn step(&mut self, (slot, site, size): (usize, usize, usize)) {
        let (owner, block) = &mut self.slots[slot];
        let (old_size, old_address) = (block.capacity(), block.as_ptr());
        if old_size == size {
            return;
        }
        if self.last_allocated.take() == Some(slot) {
            self.counts[*owner][2] += 1;
        }
        if old_size == 0 {
            (*owner, *block) = (site, [first_site, second_site, third_site][site](size));
        } else if site == 0 {
            resizing_site(block, size);
            *owner = 3;
            self.counts[3][3] += 1;
            if block.as_ptr() != old_address {
                self.counts[3][4] += old_size.min(size) as u64;
            }
        } else {
            return *block = Vec::new();
        }
        self.counts[*owner][0] += 1;
        self.counts[*owner][1] += size as u64;
        self.last_allocated = Some(slot);
        let mut now = [0; 4];
        for (owner, block) in &self.slots {
            now[*owner] += block.capacity() as u64;
        }
        if now.iter().sum::<u64>() > self.at_peak.iter().sum() {
            self.at_peak = now;
        }
    }
}

fn runner(cases: u32) -> TestRunner {
    let config = Config {
        cases,
        failure_persistence: None,
        ..Config::default()
    };
    TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::XorShift))
}

fn steps(unit: usize) -> impl Strategy<Value = Vec<(usize, usize, usize)>> {
    let size = (1..100usize).prop_map(move |units| units * unit);
    prop::collection::vec((0..8usize, 0..3usize, size), 1..200)
}

#[test]
fn a_scope_has_the_exact_figures_of_any_sequence_of_calls() {
    isolated(|| {
        let outcome = runner(30).run(&steps(37), |steps| {
            let mut model = Model::default();
            let (_, usage) = measure(|| steps.iter().for_each(|&step| model.step(step)));
            let (peak, churn) = (usage.peak().unwrap(), usage.churn().unwrap());
            prop_assert_eq!(SITES.map(|site| held(&peak, site)), model.at_peak);
            prop_assert_eq!(SITES.map(|site| counts(&churn, site)), model.counts);
            prop_assert_eq!(peak.bytes(), usage.peak_bytes());
            Ok(())
        });
        outcome.unwrap();
    });
}

#[test]
fn so_has_the_process_where_each_block_is_large() {
    isolated(|| {
        let mut model = Model::default();
        let rounds = prop::collection::vec(steps(MB), 10);
        let steps = rounds.new_tree(&mut runner(1)).unwrap().current().concat();
        steps.iter().for_each(|&step| model.step(step));
        let heap = snapshot();
        let (peak, churn) = (heap.peak().unwrap(), heap.churn().unwrap());
        assert_eq!(SITES.map(|site| held(&peak, site)), model.at_peak);
        assert_eq!(SITES.map(|site| counts(&churn, site)), model.counts);
        assert!(model.counts.iter().all(|counts| counts[2] > 0));
    });
}

#[test]
fn a_peak_of_small_blocks_is_found_within_a_hundredth() {
    isolated(|| {
        for (site, count) in [(first_site as fn(_) -> _, 4000), (second_site, 4100)] {
            drop(Vec::from_iter((0..count).map(|_| site(100))));
        }
        let peak = snapshot().peak().unwrap();
        assert_eq!(held(&peak, "first_site"), 0, "{peak}");
        assert!((405_900..=410_000).contains(&held(&peak, "second_site")));
    });
}

#[test]
fn blocks_count_at_their_site_whichever_thread_frees_them() {
    isolated(|| {
        let (send, receive) = mpsc::sync_channel(0);
        let producer = thread::spawn(move || {
            (0..1000).for_each(|_| send.send(first_site(10_000)).unwrap());
        });
        let mut blocks = Vec::from_iter(receive);
        producer.join().unwrap();
        blocks.truncate(300);
        drop(second_site(50 * MB));
        drop(blocks);
        let peak = snapshot().peak().unwrap();
        assert_eq!(held(&peak, "first_site"), 3 * MB as u64);
        assert_eq!(held(&peak, "second_site"), 50 * MB as u64);
    });
}

#[test]
fn a_peak_that_threads_make_together_has_each_ones_part() {
    isolated(|| {
        let together = Barrier::new(4);
        for round in 1..=20 {
            let hold = || {
                let _block = first_site(round * MB);
                together.wait();
            };
            beside(2, churn, || {
                thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(hold))));
            });
            let peak = snapshot().peak().unwrap();
            assert!(peak.bytes() >= (4 * round * MB) as u64, "{peak}");
            assert!(peak.bytes() < ((4 * round + 1) * MB) as u64, "{peak}");
        }
    });
}

#[test]
fn a_failed_realloc_and_a_pause_leave_the_peak_right() {
    isolated(|| {
        let (mut kept, freed) = (first_site(MB), second_site(2 * MB));
        assert!(kept.try_reserve_exact(isize::MAX as usize / 2).is_err());
        heaplens::pause();
        drop((freed, third_site(90 * MB)));
        heaplens::resume();
        drop(third_site(10 * MB));
        let peak = snapshot().peak().unwrap();
        let expected = [1, 0, 10, 0].map(|size| size * MB as u64);
        assert_eq!(SITES.map(|site| held(&peak, site)), expected);
    });
}

#[test]
fn totals_outlast_a_thread_whose_table_is_full() {
    #[inline(never)]
    fn at_stack(number: u32, depth: u32) -> Vec<u8> {
        match (depth, number & 1) {
            (0, _) => first_site(1),
            (_, 0) => black_box(at_stack(number >> 1, depth - 1)),
            _ => black_box((at_stack(number >> 1, depth - 1), 1)).0,
        }
    }
    isolated(|| {
        let early = second_site(20 * MB);
        (0..70_000).for_each(|number| drop(at_stack(number, 17)));
        let _late = third_site(MB);
        drop(early);
        let heap = snapshot();
        let (peak, churn) = (heap.peak().unwrap(), heap.churn().unwrap());
        assert!(churn.sites().len() > 70_000 && churn.temporary_allocations() >= 70_000);
        let largest = peak.sites().take(2).map(|site| site.bytes() as usize);
        assert_eq!(Vec::from_iter(largest), [20 * MB, MB]);
    });
}

#[test]
fn measure_counts_the_scopes_inside_it_and_no_other_thread() {
    isolated(|| {
        let work = || {
            let kept = Scope::new().run(|| first_site(100));
            (kept, measure(|| drop(second_site(200))).1)
        };
        let ((_kept, inner), outer) = beside(2, |_| drop(third_site(5000)), || measure(work));
        for (usage, expected) in [(inner, [0, 200, 0, 0]), (outer, [100, 200, 0, 0])] {
            let peak = usage.peak().unwrap();
            assert_eq!(SITES.map(|site| held(&peak, site)), expected);
            assert_eq!(usage.churn().unwrap().allocations(), usage.allocations());
        }
        assert!(outer.to_string().contains("::second_site"), "{outer}");
    });
}

#[test]
fn sites_that_are_no_longer_kept_are_absent_and_never_anothers() {
    isolated(|| {
        let usages = Vec::from_iter((1..=40).map(|size| measure(|| drop(first_site(size))).1));
        let peaks = Vec::from_iter(usages.iter().map(|usage| Some(usage.peak()?.bytes())));
        assert_eq!(peaks[0], None);
        assert!(peaks[24..].iter().all(Option::is_some), "{peaks:?}");
        assert!(
            (1..)
                .zip(peaks)
                .all(|(size, peak)| peak.is_none_or(|it| it == size))
        );
        assert!(Scope::new().usage().churn().is_none());
    });
}

#[test]
fn advice_to_reserve_goes_only_to_what_grows_in_steps() {
    isolated(|| {
        let advises = |work: fn()| {
            let churn = measure(work).1.churn().unwrap();
            churn.to_string().contains("`with_capacity`")
        };
        assert!(advises(|| {
            let mut text = String::new();
            (0..1000).for_each(|_| black_box(&mut text).push('x'));
        }));
        assert!(advises(|| {
            let mut seen = std::collections::HashSet::new();
            (0..1000).for_each(|number| _ = black_box(&mut seen).insert(number));
        }));
        assert!(!advises(|| (1..100).for_each(|size| drop(first_site(size)))));
        assert!(!advises(|| resizing_site(&mut first_site(1000), 10)));
        fn assign(sizes: &[usize]) {
            let mut variable = Vec::new();
            for &size in sizes.iter().cycle().take(1000) {
                variable = first_site(size);
            }
            drop(variable);
        }
        assert!(!advises(|| assign(&[1])));
        assert!(!advises(|| assign(&[100, 200])));
        assert!(!advises(|| assign(&[100, 1000, 10_000])));
    });
}

#[test]
fn a_lifetime_ends_at_the_free() {
    isolated(|| {
        let (block, _kept) = (first_site(10), second_site(10));
        thread::sleep(Duration::from_millis(100));
        drop(block);
        let churn = snapshot().churn().unwrap();
        let site = |function| sites_in(&churn, function).next().unwrap();
        let lifetime = site("first_site").longest_lifetime();
        assert!(lifetime >= Some(Duration::from_millis(80)), "{lifetime:?}");
        assert_eq!(site("first_site").mean_lifetime(), lifetime);
        assert_eq!(site("second_site").mean_lifetime(), None);
    });
}

#[test]
fn the_sites_leave_out_a_running_thread_as_the_figures_do() {
    isolated(|| {
        let (_, usage) = measure(|| {
            let (send, receive) = mpsc::channel();
            thread::spawn(move || {
                send.send(first_site(50 * MB).capacity()).unwrap();
                loop {
                    thread::park();
                }
            });
            receive.recv().unwrap();
            drop(second_site(2 * MB));
        });
        let (peak, churn) = (usage.peak().unwrap(), usage.churn().unwrap());
        assert_eq!(
            SITES.map(|site| held(&peak, site)),
            [0, 2 * MB as u64, 0, 0]
        );
        assert_eq!(churn.allocations(), usage.allocations());
    });
}

#[test]
fn a_marked_block_counts_once() {
    #[heaplens::allocator(heap = "buffers")]
    fn take(size: usize) -> Vec<u8> {
        first_site(size)
    }
    isolated(|| {
        let (_kept, usage) = measure(|| (second_site(100), take(5 * MB)));
        assert_eq!(usage.peak().unwrap().bytes(), 5 * MB as u64 + 100);
        assert_eq!(usage.churn().unwrap().allocations(), 2);

        let heap = snapshot();
        let large = |churn: Churn| {
            churn
                .sites()
                .filter(|it| it.allocated_bytes() == 5 * MB as u64)
                .count()
        };
        assert_eq!(heap.churn().map(large), Some(1));
        assert_eq!(heap.heap("buffers").churn().map(large), Some(1));
        assert!(heap.heap("buffers").peak().is_none());
    });
}

#[test]
fn many_threads_with_little_each_make_a_peak() {
    const THREADS: usize = 300;
    isolated(|| {
        drop(second_site(3 * MB));
        let together = Barrier::new(THREADS);
        let hold = || {
            let _blocks = (first_site(2000), first_site(30_000));
            together.wait();
        };
        thread::scope(|scope| (0..THREADS).for_each(|_| drop(scope.spawn(hold))));
        let peak = snapshot().peak().unwrap();
        assert!(held(&peak, "first_site") > 3 * MB as u64, "{peak}");
    });
}

#[test]
fn a_failed_realloc_makes_no_later_peak() {
    isolated(|| {
        let mut kept = first_site(30_000);
        let blocks = Vec::from_iter((0..200).map(|_| second_site(1000)));
        assert!(kept.try_reserve_exact(isize::MAX as usize / 2).is_err());
        drop((blocks, kept));
        let peak = snapshot().peak().unwrap();
        assert!(held(&peak, "second_site") >= 199_000, "{peak}");
    });
}
