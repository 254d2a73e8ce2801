//! Leaks that a scan for pointers alone would miss.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hint::black_box;
use std::mem::forget;
use std::rc::{Rc, Weak};
use std::sync::Mutex;

use heaplens::Snapshot;

use crate::support::{Mark, apart, capture};

/// The harness's frames have stale pointers to blocks that it freed. Filling those places first
/// keeps the test's blocks out of them, and the test's frame starts on a clean stack.
fn isolated(body: impl FnOnce()) {
    heaplens_tests::isolated(|| {
        let fillers: Vec<_> = (0..1024).map(|n| vec![1u8; 1 + n % 128]).collect();
        apart(|| _ = black_box(&mut [0u8; 32 << 10]));
        apart(body);
        black_box(fillers);
    });
}

type Payload = Box<[u64; 6]>;

fn payload() -> Payload {
    black_box(Box::new([1; 6]))
}

fn leak(payload: Payload) -> Mark {
    let mark = Mark::of(&*payload);
    forget(payload);
    mark
}

#[track_caller]
fn assert_only_lost(marks: &[Mark], heap: &Snapshot) {
    let lost = heap
        .instances()
        .filter(|block| block.is_lost() == Some(true));
    let lost: Vec<_> = lost.map(|block| block.address()).collect();
    for (index, mark) in marks.iter().enumerate() {
        assert!(
            lost.contains(&mark.find(heap).address()),
            "{index}: {}",
            mark.path(heap)
        );
    }
    assert_eq!(lost.len(), marks.len());
}

#[test]
fn a_forgotten_box() {
    isolated(|| assert_only_lost(&[apart(|| leak(payload()))], &capture()));
}

#[test]
fn a_c_string_that_was_given_away() {
    isolated(|| {
        let mark = apart(|| Mark::of(black_box(c"name".to_owned()).into_raw()));
        assert_only_lost(&[mark], &capture());
    });
}

struct Node {
    next: RefCell<Option<Rc<Node>>>,
}

fn ring() -> [Rc<Node>; 2] {
    let first = Rc::new(Node {
        next: RefCell::new(None),
    });
    let second = Rc::new(Node {
        next: RefCell::new(Some(Rc::clone(&first))),
    });
    first.next.replace(Some(Rc::clone(&second)));
    [first, second]
}

#[test]
fn a_cycle_whose_locals_were_just_dropped() {
    isolated(|| {
        let nodes = ring();
        let stale = nodes.each_ref().map(Rc::as_ptr);
        drop(nodes);
        assert_only_lost(&stale.map(Mark::of), &capture());
        black_box(&stale);
    });
}

#[test]
fn a_cycle_is_held_while_a_local_owns_it() {
    isolated(|| {
        let [first, _] = ring();
        assert_only_lost(&[], &capture());
        black_box(first);
    });
}

#[test]
fn a_cycle_that_only_a_weak_pointer_reaches() {
    thread_local!(static OBSERVER: RefCell<Weak<Node>> = const { RefCell::new(Weak::new()) });
    isolated(|| {
        let marks = apart(|| {
            let nodes = ring();
            OBSERVER.set(Rc::downgrade(&nodes[0]));
            nodes.each_ref().map(|node| Mark::of(&**node))
        });
        assert_only_lost(&marks, &capture());
    });
}

#[test]
fn a_pointer_left_in_a_slot_that_a_collection_gave_up() {
    static VEC: Mutex<Vec<Payload>> = Mutex::new(Vec::new());
    static DEQUE: Mutex<VecDeque<Payload>> = Mutex::new(VecDeque::new());
    static MAP: Mutex<Option<HashMap<u8, Payload>>> = Mutex::new(None);
    static TREE: Mutex<BTreeMap<u8, Payload>> = Mutex::new(BTreeMap::new());
    isolated(|| {
        let marks = apart(|| {
            let (mut vec, mut deque) = (VEC.lock().unwrap(), DEQUE.lock().unwrap());
            let (mut map, mut tree) = (MAP.lock().unwrap(), TREE.lock().unwrap());
            let map = map.insert(HashMap::new());
            for key in 0..3 {
                vec.push(payload());
                deque.push_front(payload());
                map.insert(key, payload());
                tree.insert(key, payload());
            }
            black_box((&mut vec, &mut deque, &mut *map, &mut tree));
            [
                vec.pop(),
                deque.pop_front(),
                map.remove(&1),
                tree.remove(&2),
            ]
            .map(|removed| leak(removed.unwrap()))
        });
        assert_only_lost(&marks, &capture());
    });
}

#[test]
fn a_pointer_left_in_a_popped_slot_of_a_local() {
    isolated(|| {
        let mut vec = Vec::new();
        let mark = apart(|| {
            vec.extend([payload(), payload()]);
            leak(black_box(&mut vec).pop().unwrap())
        });
        assert_only_lost(&[mark], &capture());
        black_box(&vec);
    });
}

#[test]
fn what_a_lost_block_holds_is_lost_too() {
    isolated(|| {
        let marks = apart(|| {
            let vec = black_box(vec![payload()]);
            let marks = [Mark::of(&*vec), Mark::of(&*vec[0])];
            forget(vec);
            marks
        });
        assert_only_lost(&marks, &capture());
    });
}
