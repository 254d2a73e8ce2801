//! Each shape that the Rust heap can take under repeated work.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hint::black_box;
use std::rc::Rc;
use std::sync::{Arc, Condvar, LazyLock, Mutex, mpsc};
use std::time::Duration;
use std::{env, mem, thread};

use heaplens::Resource::Heap;
use heaplens::{Verdict, check};
use heaplens_tests::{command, isolated, run};

use super::*;

allocation_sites!(fill_beforehand, add_entry, lose_entry);

/// Allocates at one of 2^`depth` stacks.
#[inline(never)]
fn at_stack<R>(choice: usize, depth: u32, work: &mut dyn FnMut() -> R) -> R {
    match (depth, choice % 2) {
        (0, _) => work(),
        (_, 0) => black_box((at_stack(choice / 2, depth - 1, work), black_box(0u8))).0,
        _ => black_box((at_stack(choice / 2, depth - 1, work), black_box(1u64))).0,
    }
}

#[test]
fn one_time_set_up_is_clean() {
    isolated(|| {
        static TABLE: LazyLock<Vec<String>> = LazyLock::new(|| vec!["row".to_owned(); 50]);
        let report = check(|| TABLE[7].clone());
        assert_verdict(&report, Verdict::Clean);
        assert!(report.iterations() >= 1_000 && report.findings().len() == 0);
        assert!(
            report
                .to_string()
                .contains("51 one-time allocations (1,350 B)"),
            "{report}"
        );
    });
}

#[test]
fn a_small_cache_is_bounded_where_it_filled() {
    isolated(|| {
        let mut recent = VecDeque::with_capacity(301);
        let report = check(|| {
            recent.push_front(block(100));
            recent.truncate(300);
        });
        assert_verdict(&report, Verdict::Bounded);
        let cache = report.findings().next().unwrap();
        assert_eq!(cache.amount(), 30_000);
        assert!(
            (300..315).contains(&cache.levelled_off_at().unwrap()),
            "{report}"
        );
        assert!(
            report.to_json().contains(r#""ended_by":"settled""#),
            "{report}"
        );
    });
}

#[test]
fn a_cache_that_evicts_the_least_recently_used_is_bounded() {
    with_and_without_graph(|_| {
        let (mut entries, mut keys_by_use) = (HashMap::new(), BTreeMap::new());
        let report = check(counting(|call| {
            let key = (call.wrapping_mul(call).wrapping_mul(0x9e37_79b9) >> 13) % 600;
            let (last_use, _) = entries.entry(key).or_insert_with(|| (call, block(100)));
            keys_by_use.remove(&std::mem::replace(last_use, call));
            keys_by_use.insert(call, key);
            if entries.len() > 300 {
                entries.remove(&keys_by_use.pop_first().unwrap().1);
            }
        }));
        assert_verdict(&report, Verdict::Bounded);
        assert_eq!(entries.len(), 300);
    });
}

#[test]
fn an_unbounded_map_leaks_though_it_is_freed_at_the_end() {
    with_and_without_graph(|has_graph| {
        let mut sessions = HashMap::with_capacity(30_000);
        let report = long().run(counting(move |id| {
            drop(sessions.insert(id, add_entry(184)))
        }));
        assert_leaks(&report, Heap, 184.0);
        assert_eq!(report.iterations(), 20_000);
        let leak = leaks(&report, Heap)[0];
        assert!(passes_through(&leak, "add_entry"), "{report:#}");
        assert_eq!(leak.is_lost(), has_graph.then_some(false), "{report}");
        assert_eq!(leak.path_to_root().is_some(), has_graph, "{report}");
    });
}

#[test]
fn what_only_the_closure_owns_is_held() {
    isolated(|| {
        // A closure of one word is passed in a register, so no copy stays in this frame.
        #[inline(never)]
        fn cache() -> impl FnMut() {
            let mut recent = Box::new(VecDeque::new());
            move || {
                recent.push_front(block(100));
                recent.truncate(1_500);
            }
        }
        assert_verdict(&short().run(cache()), Verdict::Bounded);
        let report = Check::new().max_iterations(1_000).run(cache());
        assert_eq!(leaks(&report, Heap)[0].is_lost(), Some(false), "{report}");
    });
}

#[test]
fn a_buffer_that_doubles_leaks_at_the_rate_at_which_it_fills() {
    without_graph(|| {
        let mut times = Vec::<u64>::new();
        assert_leaks(&check(|| times.push(1)), Heap, 8.0);
        let mut older_than_the_check = vec![0u64; 30];
        assert_leaks(&long().run(|| older_than_the_check.push(1)), Heap, 8.0);
    });
}

#[test]
fn tables_that_double_together_leak_at_their_average_rate() {
    without_graph(|| {
        let mut shards = vec![HashMap::new(); 64];
        let report = long().run(counting(|call| {
            let key = (call as u64).pow(2).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            shards[(key >> 58) as usize].insert(call, key);
        }));
        // Each ends with 512 buckets of 17 bytes: 28 B for each iteration.
        let rate = leaks(&report, Heap)[0].per_iteration();
        assert!((20.0..40.0).contains(&rate), "{report}");
    });
}

#[test]
fn a_leak_on_every_hundredth_call_is_found() {
    with_and_without_graph(|has_graph| {
        let report = long().run(counting(|call| {
            if call % 100 == 0 {
                mem::forget(lose_entry(300));
            }
        }));
        assert_leaks(&report, Heap, 3.0);
        assert_eq!(leaks(&report, Heap)[0].is_lost(), has_graph.then_some(true));
    });
}

#[test]
fn lost_blocks_end_the_check_at_once() {
    struct Node(RefCell<Option<Rc<Node>>>);
    isolated(|| {
        let report = check(|| {
            let node = black_box(Rc::new(Node(RefCell::new(None))));
            *node.0.borrow_mut() = Some(Rc::clone(&node));
        });
        assert_leaks(&report, Heap, 32.0);
        assert_eq!(leaks(&report, Heap)[0].is_lost(), Some(true));
        assert!(report.iterations() <= 1_024, "{report}");
    });
}

#[test]
fn lost_blocks_have_their_own_rate_among_those_that_their_stack_keeps() {
    isolated(|| {
        // A cache that is still filling, and a short queue whose swings drown the loss.
        for (len, most_bytes) in [(5_000, 1), (50, 20_000)] {
            let mut recent = VecDeque::new();
            let report = check(counting(|call| {
                let sizes = [16, 12 + call * call * 7919 % most_bytes];
                let entries = sizes.into_iter().map(add_entry).enumerate();
                entries.for_each(|(at, entry)| match at {
                    0 => mem::forget(entry),
                    _ => recent.push_front(entry),
                });
                recent.truncate(len);
            }));
            assert_verdict(&report, Verdict::Leak);
            let leaks = leaks(&report, Heap);
            assert_eq!(
                (leaks.len(), leaks[0].is_lost()),
                (1, Some(true)),
                "{report}"
            );
            assert!((15.0..17.0).contains(&leaks[0].per_iteration()), "{report}");
        }
    });
}

#[test]
fn what_a_reused_buffer_had_before_hides_no_loss() {
    isolated(|| {
        let mut inside_buffer = 0;
        let report = check(counting(|call| {
            if call == 5 {
                let address = lose_entry(41).leak().as_ptr() as usize;
                drop(black_box(vec![address; 100]));
                // A bare address, so the buffer is searched in full.
                inside_buffer = add_entry(800).leak().as_ptr() as usize + 100;
            }
        }));
        assert_verdict(&report, Verdict::Leak);
        assert_eq!(leaks(&report, Heap)[0].amount(), 41, "{report}");
        black_box(inside_buffer);
    });
}

#[test]
fn a_sawtooth_is_no_leak_unless_it_keeps_something() {
    without_graph(|| {
        for period in [64, 1_500, 7_000] {
            let mut batch = Vec::new();
            let work = counting(|call| match call % period {
                0 => batch.clear(),
                _ => batch.push(block(50)),
            });
            check(work).assert_no_leak();
        }
        let mut batch = Vec::with_capacity(4_000);
        let work = counting(|call| {
            batch.push(block(50));
            if call % 100 == 0 {
                batch.truncate(call / 2);
            }
        });
        assert_leaks(&short().run(work), Heap, 25.0);
    });
}

#[test]
fn a_full_cache_may_take_one_late_step() {
    without_graph(|| {
        let mut table = Vec::<u64>::new();
        let report = long().run(counting(|call| match call {
            ..6_000 => table.push(0),
            19_000 => table.reserve(table.capacity()),
            _ => {}
        }));
        report.assert_no_leak();
        let (mut table, mut entries) = (Vec::<u64>::new(), Vec::with_capacity(9_000));
        let report = long().run(counting(|call| match call {
            ..9_000 => {
                table.resize(call.min(4_000), 0);
                entries.push(block(10));
            }
            19_000 => table.reserve(table.capacity()),
            _ => {}
        }));
        assert_verdict(&report, Verdict::Bounded);
        assert_eq!(report.iterations(), 20_000);
    });
}

#[test]
fn growth_that_is_spread_over_stacks_or_moves_between_them_is_a_leak() {
    without_graph(|| {
        let spread = counting(|call| mem::forget(at_stack(call, 12, &mut || block(40))));
        assert_leaks(&short().run(spread), Heap, 40.0);
        let mut log = Vec::<u64>::new();
        let moving = counting(|call| at_stack(call.ilog2() as usize, 4, &mut || log.push(0)));
        assert_leaks(&short().run(moving), Heap, 8.0);
    });
}

#[test]
fn a_cache_that_many_stacks_feed_is_bounded() {
    without_graph(|| {
        let mut recent = VecDeque::new();
        let report = short().run(counting(|call| {
            let random = call.wrapping_mul(0x9e37_79b9) >> 13;
            recent.push_front(at_stack(random, 5, &mut || block(1 + random % 300)));
            recent.truncate(1_500);
        }));
        assert_verdict(&report, Verdict::Bounded);
    });
}

#[test]
fn a_queue_that_was_full_before_the_check_is_not_growing() {
    with_and_without_graph(|_| {
        for len in [100, 30_000] {
            let mut queue: VecDeque<_> = (0..len).map(|_| fill_beforehand(64)).collect();
            let report = check(|| {
                queue.pop_front();
                queue.push_back(add_entry(64));
            });
            assert_verdict(&report, Verdict::Clean);
            assert!(
                report.to_json().contains(r#""ended_by":"settled""#),
                "{report}"
            );
        }
    });
}

#[test]
fn a_leak_does_not_hide_behind_a_site_that_shrinks() {
    with_and_without_graph(|has_graph| {
        // Blocks of one size can be told apart only by who holds them.
        let job_size = if has_graph && cfg!(debug_assertions) {
            64
        } else {
            1_000
        };
        let mut jobs: Vec<_> = (0..5_000).map(|_| fill_beforehand(job_size)).collect();
        let mut done = VecDeque::with_capacity(5_000);
        let report = short().run(|| {
            jobs.pop();
            done.push_back(add_entry(64));
        });
        assert_leaks(&report, Heap, 64.0);
    });
}

#[test]
fn a_worker_that_was_started_earlier_is_covered() {
    with_and_without_graph(|_| {
        let (jobs, inbox) = mpsc::channel::<usize>();
        let worker = thread::spawn(|| {
            inbox
                .into_iter()
                .for_each(|job| mem::forget(lose_entry(job)))
        });
        let report = short().run(|| jobs.send(72).unwrap());
        assert_leaks(&report, Heap, 72.0);
        assert!(passes_through(&leaks(&report, Heap)[0], "lose_entry"));
        drop(jobs);
        worker.join().unwrap();
    });
}

#[test]
fn a_slow_workers_backlog_is_no_leak() {
    without_graph(|| {
        let (jobs, inbox) = mpsc::channel::<Vec<u8>>();
        thread::spawn(|| {
            inbox
                .into_iter()
                .for_each(|_| thread::sleep(Duration::from_micros(100)))
        });
        short()
            .run(|| jobs.send(block(100)).unwrap())
            .assert_no_leak();
    });
}

#[test]
fn the_capacity_of_a_workers_queue_is_no_leak() {
    without_graph(|| {
        for pause in [Duration::ZERO, Duration::from_micros(100)] {
            let queue = Arc::new((Mutex::new(VecDeque::new()), Condvar::new()));
            let theirs = Arc::clone(&queue);
            thread::spawn(move || {
                loop {
                    let jobs = theirs.0.lock().unwrap();
                    theirs
                        .1
                        .wait_while(jobs, |jobs| jobs.is_empty())
                        .unwrap()
                        .pop_front();
                    thread::sleep(pause);
                }
            });
            let report = Check::new()
                .min_iterations(4_000)
                .max_iterations(4_000)
                .run(|| {
                    queue.0.lock().unwrap().push_back(block(100));
                    queue.1.notify_one();
                });
            report.assert_no_leak();
        }
    });
}

#[test]
fn printing_is_clean_with_and_without_capture() {
    const IS_CHILD: &str = "PRINTS_IN_A_CHECK";
    if env::var_os(IS_CHILD).is_some() {
        let report = short().run(|| {
            println!("request {}", black_box(7));
            eprint!(".");
        });
        assert_verdict(&report, Verdict::Clean);
        return assert_eq!(report.findings().len(), 0);
    }
    for capture in ["--show-output", "--nocapture"] {
        let mut child = command(env::current_exe().unwrap());
        child.args(["--exact", thread::current().name().unwrap(), capture]);
        let output = run(child.env(IS_CHILD, "1").env_remove("RUST_TEST_NOCAPTURE"));
        assert!(output.contains(" 1 passed") && output.contains("request 7"));
    }
}
