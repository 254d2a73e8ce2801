//! Who holds the blocks of real programs.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::future::Future;
use std::hint::black_box;
use std::io::Read;
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::sync::{Arc, LazyLock, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};
use std::{fs, thread};

use heaplens::{Capture, Scope, Snapshot, snapshot};
use heaplens_tests::{Isolation, Scratch, isolated};

use crate::support::instance_at;

fn traced() -> Snapshot {
    Capture::new().references(true).take().unwrap()
}

struct Session {
    _user: String,
    history: Vec<u64>,
}

static SESSIONS: LazyLock<Mutex<HashMap<u64, Session>>> = LazyLock::new(Mutex::default);

#[inline(never)]
fn log_in(ids: std::ops::Range<u64>) {
    for id in ids {
        let session = Session {
            _user: format!("user {id}"),
            history: vec![id; 200],
        };
        black_box(session.history.len());
        SESSIONS.lock().unwrap().insert(id, session);
    }
}

#[test]
fn a_session_map_is_the_one_suspect() {
    isolated(|| {
        log_in(0..1000);
        let before = traced();
        log_in(1000..1500);
        let after = traced();
        let scratch = Scratch::create();
        after.save(scratch.join("heap")).unwrap();
        let (loaded, diff) = (
            Snapshot::load(scratch.join("heap")).unwrap(),
            after.diff(&before),
        );
        assert_eq!(loaded.to_json(), after.to_json());

        let path =
            "static tracked::holders::SESSIONS -> HashMap<u64, Session>[].history -> Vec<u64>";
        for suspects in [
            loaded.suspects().collect::<Vec<_>>(),
            diff.suspects().collect::<Vec<_>>(),
        ] {
            let found: Vec<_> = suspects
                .iter()
                .map(|suspect| (suspect.collection(), suspect.path_to_root().to_string()))
                .collect();
            assert_eq!(
                found,
                [("HashMap<u64, Session>", path.to_owned())],
                "{after}"
            );
            assert_eq!(
                (suspects[0].blocks(), suspects[0].retained_bytes()),
                (3001, suspects[0].bytes())
            );
        }
        assert!(
            after
                .to_string()
                .split("\n\n")
                .nth(1)
                .unwrap()
                .contains(path),
            "{after}"
        );
        assert!(
            after
                .instances()
                .all(|block| block.is_lost() == Some(false)),
            "{after}"
        );
        let grown = diff.types().next().unwrap();
        assert_eq!(
            (grown.name(), grown.bytes(), grown.blocks()),
            ("Vec<u64>", 800_000, 500)
        );
        let histories = after.types().next().unwrap();
        assert_eq!(
            histories
                .instances()
                .filter(|block| block.snapshots_survived() == 1)
                .count(),
            1000
        );

        // What the analyses keep is ours.
        let (start, kept) = (snapshot(), traced());
        black_box((kept.to_json(), kept.diff(&before).to_string()));
        let views = (
            histories.paths_to_root(),
            histories.references(),
            kept.instances().next().unwrap().path_to_root(),
        );
        crate::support::assert_unchanged_since(&start);
        drop(views);
    });
}

struct Parent {
    child: RefCell<Option<Rc<Child>>>,
}

struct Child {
    _parent: Option<Rc<Parent>>,
    _observer: Weak<Parent>,
}

#[inline(never)]
fn make_family(is_strong: bool) {
    let parent = Rc::new(Parent {
        child: RefCell::new(None),
    });
    let child = Child {
        _parent: is_strong.then(|| Rc::clone(&parent)),
        _observer: Rc::downgrade(&parent),
    };
    *parent.child.borrow_mut() = Some(Rc::new(child));
    black_box(&parent);
}

#[test]
fn an_rc_cycle_is_lost_and_a_weak_one_is_freed() {
    isolated(|| {
        let scope = Scope::named("family");
        let weak = scope.run(|| (make_family(false), traced()).1);
        assert_eq!((weak.blocks(), weak.cycles().len()), (0, 0), "{weak}");

        let heap = scope.run(|| (make_family(true), traced()).1);
        let blocks = heap
            .instances()
            .map(|block| (block.is_lost(), block.scope_name()));
        assert!(blocks.eq([(Some(true), Some("family")); 2]), "{heap}");
        let ring = if cfg!(debug_assertions) {
            "Rc<Child>._parent -> Rc<Parent>.child -> (the first again)"
        } else {
            "Rc<Child>?._parent -> Rc<Parent>?.child -> (the first again)"
        };
        let cycles = heap
            .cycles()
            .map(|cycle| (cycle.to_string(), cycle.is_lost(), cycle.bytes()));
        assert_eq!(
            cycles.collect::<Vec<_>>(),
            [(ring.to_owned(), Some(true), heap.bytes())]
        );
        let text = heap.to_string();
        assert!(
            text.contains(ring) && text.contains("only blocks of scope \"family\""),
            "{text}"
        );
        assert!(
            scope
                .run(|| Capture::new().whole_process(true).take())
                .unwrap()
                .blocks()
                > 2
        );
    });
}

/// A task that keeps its output until the last waker is gone, as those of real executors do.
struct Task {
    output: Mutex<Vec<u8>>,
}

impl Wake for Task {
    fn wake(self: Arc<Self>) {}
}

static WAITERS: Mutex<VecDeque<Waker>> = Mutex::new(VecDeque::new());

/// Ready at once, but leaves its waker in the queue.
struct Careless;

impl Future for Careless {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        WAITERS.lock().unwrap().push_back(context.waker().clone());
        Poll::Ready(())
    }
}

#[test]
fn a_queue_of_wakers_is_blamed_for_finished_tasks() {
    isolated(|| {
        for _ in 0..500 {
            let task = Arc::new(Task {
                output: Mutex::default(),
            });
            let waker = Waker::from(Arc::clone(&task));
            assert!(
                Pin::new(&mut Careless)
                    .poll(&mut Context::from_waker(&waker))
                    .is_ready()
            );
            *task.output.lock().unwrap() = vec![1; 2000];
        }
        let heap = traced();
        let top = heap.suspects().next().unwrap();
        assert_eq!(
            (top.collection(), top.blocks()),
            ("VecDeque<Waker>", 1001),
            "{heap}"
        );
        assert!(top.retained_bytes() > 500 * 2000, "{heap}");
        let path = top.path_to_root().to_string();
        assert!(
            path.starts_with("static tracked::holders::WAITERS -> VecDeque<Waker>[]"),
            "{path}"
        );
        // Behind a waker's raw pointer, optimised code gives only a guess.
        let end = if cfg!(debug_assertions) {
            "Arc<Task>.output -> Vec<u8>"
        } else {
            "Arc<Task>?.output -> Vec<u8>?"
        };
        assert!(path.ends_with(end), "{path}");
    });
}

#[test]
fn a_queue_of_wakers_is_blamed_for_finished_tokio_tasks() {
    isolated(|| {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap();
        for _ in 0..500 {
            // A task's block has room for its future until the last waker is gone.
            let task = runtime.spawn(async {
                let buffer = [1u8; 1000];
                Careless.await;
                black_box(&buffer);
            });
            runtime.block_on(task).unwrap();
        }
        let heap = traced();
        let top = heap.suspects().next().unwrap();
        assert_eq!(
            (top.collection(), top.blocks()),
            ("VecDeque<Waker>", 501),
            "{heap}"
        );
        assert!(top.retained_bytes() > 500 * 1000, "{heap}");
        let path = top.path_to_root().to_string();
        assert!(
            path.starts_with("static tracked::holders::WAITERS -> VecDeque<Waker>[]")
                && path.contains("-> tokio task of"),
            "{path}"
        );
    });
}

#[test]
fn only_a_file_with_contents_holds_a_secret() {
    isolated(|| {
        let secret = format!("hunter-{}-correct-horse", black_box(20 + 22));
        let scratch = Scratch::create();
        for (references, contents) in [(false, false), (true, false), (false, true)] {
            let heap = Capture::new()
                .references(references)
                .contents(contents)
                .take()
                .unwrap();
            heap.save(scratch.join("heap")).unwrap();
            let mut bytes = fs::read(scratch.join("heap")).unwrap();
            flate2::read::DeflateDecoder::new(&bytes.clone()[40..])
                .read_to_end(&mut bytes)
                .unwrap();
            let is_in_file = |piece| bytes.windows(8).any(|window| window == piece);
            assert_eq!(secret.as_bytes().windows(8).any(is_in_file), contents);
            let loaded = Snapshot::load(scratch.join("heap")).unwrap();
            let preview = instance_at(&loaded, secret.as_ptr()).unwrap().preview();
            assert_eq!(preview.is_some_and(|text| text.contains(&secret)), contents);
        }
    });
}

#[test]
fn blocks_planted_at_known_times_land_in_their_generations() {
    const COARSENESS: Duration = Duration::from_millis(30);
    isolated(|| {
        let plant = |block: Box<dyn Send>, pause| {
            let born = Instant::now();
            thread::sleep(Duration::from_millis(pause));
            (block, born)
        };
        let start = Instant::now();
        let old = plant(Box::new([0u16; 500]), 900);
        let middle_aged = plant(Box::new([0u32; 500]), 300);
        let young = plant(Box::new([0u64; 500]), 0);
        let (earliest, heap, latest) = (Instant::now(), snapshot(), Instant::now());
        // On a busy machine the sleeps overrun, so the clock says where each belongs.
        let mut born_after = start;
        for (name, born) in [
            ("Box<[u16; 500]>", old.1),
            ("Box<[u32; 500]>", middle_aged.1),
            ("Box<[u64; 500]>", young.1),
        ] {
            let home = heap
                .generations()
                .find(|generation| generation.types().any(|ty| ty.name() == name));
            let ages = home.expect(name).ages();
            assert!(
                earliest - born < ages.end.saturating_add(COARSENESS),
                "{name}: {ages:?}"
            );
            let slack = born - born_after;
            assert!(
                ages.start <= latest - born + slack.min(COARSENESS) + COARSENESS,
                "{name}: {ages:?}"
            );
            born_after = born;
        }
    });
}

#[test]
fn references_can_be_switched_off_and_a_wrong_setting_is_named() {
    Isolation::for_each("HEAPLENS_REFERENCES", &["off", "0", "\"False\"\r", "of"]).run(|| {
        let error = Capture::new().references(true).take().unwrap_err();
        let is_off = std::env::var("HEAPLENS_REFERENCES").unwrap() != "of";
        let expected = if is_off {
            "not available here"
        } else {
            "HEAPLENS_REFERENCES is \"of\""
        };
        assert!(error.to_string().contains(expected), "{error}");
        assert_eq!(error.is_unavailable(), is_off);
        assert!(
            snapshot()
                .instances()
                .all(|block| block.is_lost().is_none())
        );
    });
}
