//! Growth that only the heap itself shows, and caches that only time or its length can clear.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use heaplens::Resource::Heap;
use heaplens::{Verdict, check};
use heaplens_tests::isolated;

use super::*;

#[track_caller]
pub fn assert_one_leak(report: &Report, rate: f64, parts: &[&str]) {
    assert_leaks(report, Heap, rate);
    assert_eq!(leaks(report, Heap).len(), 1, "{report}");
    for part in parts {
        assert!(
            report.to_string().contains(part),
            "no `{part}` in\n{report}"
        );
    }
}

#[test]
fn elements_that_need_no_new_block_are_a_leak() {
    isolated(|| {
        let mut ids = Vec::with_capacity(10_000_000);
        let report = check(|| ids.push(7u64));
        assert_one_leak(
            &report,
            8.0,
            &["local `ids`", "Vec<u64> has ", "gains 1 element per"],
        );
    });
}

#[test]
fn a_finding_says_when_it_is_mostly_unused() {
    isolated(|| {
        let mut tags = VecDeque::new();
        let report = short().run(|| {
            tags.push_front(bytes::Bytes::from(vec![1; 4096]).slice(..16));
            tags.truncate(200);
        });
        assert_verdict(&report, Verdict::Bounded);
        let unused = report.findings().next().unwrap().unused_bytes().unwrap();
        assert!((200 * 4080..210 * 4080).contains(&unused), "{report}");
        assert!(
            report.to_string().contains("3,200 B of 819 kB in use"),
            "{report}"
        );

        // Nearly half of it is unused, but will not stay so.
        let mut ids = Vec::new();
        let report = Check::new().max_iterations(4_200).run(|| ids.push(7u64));
        assert_verdict(&report, Verdict::Leak);
        assert_eq!(report.findings().next().unwrap().unused_bytes(), None);
    });
}

#[test]
fn a_workers_local_has_its_length_judged() {
    isolated(|| {
        let (sender, receiver) = std::sync::mpsc::sync_channel(0);
        std::thread::spawn(move || {
            let mut seen = Vec::with_capacity(1 << 20);
            for id in receiver {
                seen.push(id);
            }
        });
        sender.send(0u64).unwrap();
        let report = short().run(|| sender.send(7).unwrap());
        assert_one_leak(&report, 8.0, &["local `seen`"]);
    });
}

#[test]
fn a_table_that_doubles_in_a_workers_local_has_its_length_judged() {
    isolated(|| {
        let (sender, receiver) = std::sync::mpsc::sync_channel(0);
        std::thread::spawn(move || {
            let mut seen = HashMap::new();
            for id in receiver {
                seen.insert(id, ());
            }
        });
        let report = short().run(counting(|call| sender.send(call).unwrap()));
        assert_one_leak(&report, 9.0, &["local `seen`", "gains 1 element"]);
    });
}

#[test]
fn each_kind_of_collection_has_its_length_judged() {
    isolated(|| {
        let mut map: HashMap<usize, usize> = (10_000..18_000).map(|key| (key, key)).collect();
        let report = short().run(counting(|call| _ = map.insert(call, call)));
        assert_one_leak(
            &report,
            17.0,
            &["HashMap<usize, usize> has 12,000 elements"],
        );

        let mut queue = VecDeque::with_capacity(5_000);
        let report = short().run(|| queue.push_front(1u32));
        assert_one_leak(&report, 4.0, &["VecDeque<u32> has 4,000 elements"]);

        let mut text = String::with_capacity(50_000);
        assert_one_leak(
            &short().run(|| text += "line\n"),
            5.0,
            &["String has 20,000"],
        );

        let mut shards = [(); 2].map(|()| HashMap::with_capacity(5_000)).to_vec();
        let report = short().run(counting(|call| {
            _ = shards[call * call % 7 % 2].insert(call, call)
        }));
        assert_one_leak(&report, 17.0, &["HashMap<usize, usize> has 4,000 elements"]);

        let mut tree = BTreeMap::new();
        let report = short().run(counting(|call| _ = tree.insert(call, call)));
        assert_eq!(leaks(&report, Heap).len(), 1, "{report}");
        assert!(
            report
                .to_string()
                .contains("BTreeMap<usize, usize> has 4,000"),
            "{report}"
        );
    });
}

#[test]
fn a_leak_is_found_under_swings_that_are_larger() {
    with_and_without_graph(|_| {
        // One stack allocates both. A batch is 150 kB, and 20 kB stay in all.
        let mut batch = Vec::with_capacity(10_000);
        let report = long().run(counting(|call| {
            batch.push((call, block(100)));
            if call % 1_500 == 0 {
                batch.retain(|entry| entry.0 % 100 == 0);
            }
        }));
        assert_leaks(&report, Heap, 1.0);
    });
}

#[test]
fn a_leak_of_plain_values_is_found_under_swings_that_are_larger() {
    isolated(|| {
        struct Segment<C>(C);
        #[expect(clippy::replace_box, reason = "each sweep is to move the collection")]
        fn sweeping<C>(is_kept: fn(&usize) -> bool) -> Report
        where
            C: Default + Extend<usize> + FromIterator<usize> + IntoIterator<Item = usize>,
        {
            let mut ids = Box::new(Segment(C::default()));
            Check::new().max_iterations(60_000).run(counting(|id| {
                ids.0.extend([id]);
                if id % 1_013 == 0 {
                    let kept = std::mem::take(&mut ids.0).into_iter().filter(is_kept);
                    ids = Box::new(Segment(kept.collect()));
                }
            }))
        }
        let is_missed = |id: &usize| id.is_multiple_of(500);
        let report = sweeping::<Vec<_>>(is_missed);
        assert_one_leak(&report, 8.0 / 500.0, &["Vec<usize> has "]);
        assert_one_leak(&sweeping::<HashSet<_>>(is_missed), 9.0 / 500.0, &[]);
        assert_verdict(&sweeping::<BTreeSet<_>>(is_missed), Verdict::Leak);
        sweeping::<Vec<_>>(|&id| id < 700).assert_no_leak();
    });
}

#[test]
fn missed_elements_are_found_though_they_change_or_are_large() {
    isolated(|| {
        fn requeueing<const BYTES: usize>() -> Report {
            struct Job<const BYTES: usize> {
                id: u32,
                tries: u32,
                _body: [u8; BYTES],
            }
            let mut jobs = Vec::<Job<BYTES>>::new();
            Check::new().max_iterations(60_000).run(counting(|call| {
                jobs.push(Job {
                    id: call as u32,
                    tries: 0,
                    _body: [0; BYTES],
                });
                if call % 1_013 == 0 {
                    jobs.retain(|job| job.id.is_multiple_of(500));
                    jobs.iter_mut().for_each(|job| job.tries += 1);
                }
            }))
        }
        assert_one_leak(&requeueing::<0>(), 8.0 / 500.0, &[]);
        assert_one_leak(&requeueing::<4_000>(), 4_008.0 / 500.0, &[]);
    });
}

#[test]
fn missed_elements_are_found_in_many_small_lists_and_beside_elements_with_blocks() {
    isolated(|| {
        let mut lists = vec![Vec::new(); 300];
        let report = Check::new().max_iterations(60_000).run(counting(|id| {
            lists[id % 300].push(id);
            if id % 1_013 == 0 {
                (lists.iter_mut()).for_each(|list| list.retain(|id| id.is_multiple_of(499)));
            }
        }));
        assert_verdict(&report, Verdict::Leak);

        let mut jobs = Vec::new();
        let report = Check::new().max_iterations(60_000).run(counting(|id| {
            jobs.push((id, (id % 500 != 0).then(|| block(8))));
            if id % 1_013 == 0 {
                jobs.retain(|(_, work)| work.is_none());
            }
        }));
        assert_verdict(&report, Verdict::Leak);
    });
}

#[test]
fn a_collection_that_is_no_longer_swept_is_judged_by_its_length() {
    isolated(|| {
        let mut is_valid = HashMap::new();
        let loading = Check::new().max_iterations(120_000).run(counting(|id| {
            if id < 20_000 {
                is_valid.insert(id, id % 20 == 0);
            }
            if id % 509 == 0 {
                is_valid.retain(|_, is_valid| *is_valid);
            }
        }));
        loading.assert_no_leak();

        // Ever more of its elements stay as they are.
        let mut levels: Vec<usize> = vec![0; 30_000];
        let settling = Check::new().max_iterations(40_000).run(counting(|call| {
            levels.truncate(if call < 2_000 { 30_000 } else { 20_000 });
            levels[call / 2 % 20_000] = call + 1;
        }));
        settling.assert_no_leak();
    });
}

#[test]
fn large_caches_are_bounded() {
    isolated(|| {
        let (mut entries, mut order) = (HashMap::new(), VecDeque::new());
        let report = check(counting(|call| {
            entries.insert(call, block(64));
            order.push_back(call);
            if order.len() > 60_000 {
                entries.remove(&order.pop_front().unwrap());
            }
        }));
        assert_verdict(&report, Verdict::Bounded);
        let cache = report.findings().next().unwrap();
        assert!(
            cache
                .path_to_root()
                .unwrap()
                .to_string()
                .contains("`entries`"),
            "{report}"
        );
        assert!(cache.type_name().is_some(), "{report}");
    });
}

#[test]
fn a_map_of_few_possible_keys_is_bounded() {
    isolated(|| {
        let (mut entries, mut state) = (HashMap::new(), 1u64);
        let report = check(|| {
            state = state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1);
            entries
                .entry((state >> 33) % 20_000)
                .or_insert_with(|| block(64));
        });
        assert_verdict(&report, Verdict::Bounded);
    });
}

#[test]
fn entries_are_given_the_time_to_expire() {
    isolated(|| {
        // Large ones reach the budget of memory long before the first expires.
        let mut entries = VecDeque::new();
        let report = check(|| {
            entries.push_back((Instant::now(), block(100_000)));
            while entries[0].0.elapsed() > Duration::from_secs(3) {
                entries.pop_front();
            }
        });
        report.assert_no_leak();
    });
}

struct App {
    name: String,
    sessions: HashMap<usize, Session>,
}

struct Session {
    _token: String,
    _history: Vec<u64>,
}

#[test]
fn one_leak_is_one_finding_and_leads_with_the_users_field() {
    isolated(|| {
        let app = Arc::new(std::sync::Mutex::new(App {
            name: "shop".to_owned(),
            sessions: HashMap::with_capacity(5_000),
        }));
        let report = short().run(counting(|call| {
            let mut app = app.lock().unwrap();
            let session = Session {
                _token: app.name.repeat(6),
                _history: vec![1; 12],
            };
            app.sessions.insert(call, session);
        }));
        assert_one_leak(
            &report,
            120.0,
            &["held by    App.sessions\n", "and by 1 other stack"],
        );
    });
}

struct Link(#[allow(dead_code)] Option<Box<Link>>);

#[test]
fn a_lists_hops_are_folded_and_dropping_it_does_not_take_the_report_along() {
    isolated(|| {
        // Dropping so many links overflows a thread's own stack.
        let mut head = None;
        let grow = move || head = Some(Box::new(Link(head.take())));
        let report = Check::new().max_iterations(100_000).run(grow);
        assert_one_leak(&report, 8.0, &["Box<Link> (number ", " in a chain)"]);

        struct Panics(Vec<Vec<u8>>);
        impl Drop for Panics {
            fn drop(&mut self) {
                panic!("in drop");
            }
        }
        let mut state = Panics(Vec::with_capacity(4_000));
        let report = short().run(move || std::hint::black_box(&mut state).0.push(block(50)));
        assert_leaks(&report, Heap, 50.0);
    });
}
