//! How many kinds of block get the right type, by what holds them.

use std::cell::RefCell;
use std::hint::black_box;

use heaplens::Snapshot;
use heaplens_tests::{dev_or_release, isolated};

use crate::support::{Mark, apart, capture};
use crate::zoo::Zoo;

#[track_caller]
fn assert_share_is_right(heap: &Snapshot, expected: &[(&str, Mark, &str)], percent: usize) {
    assert!(expected.len() >= 40);
    let mut right = 0;
    for &(field, mark, name) in expected {
        let block = mark.find(heap);
        if block.type_name() == Some(name) {
            right += 1;
        } else {
            println!("{field}: {:?} instead of {name}", block.type_name());
            assert!(!block.is_type_certain(), "a wrong type is shown as certain");
        }
    }
    let certain = expected
        .iter()
        .filter(|case| case.1.find(heap).is_type_certain())
        .count();
    println!("{right} of {} right, {certain} certain", expected.len());
    assert!(right * 100 >= expected.len() * percent);
}

#[test]
fn held_by_a_thread_local() {
    thread_local!(static ZOO: RefCell<Option<Zoo>> = const { RefCell::new(None) });
    isolated(|| {
        let expected = apart(|| ZOO.with_borrow_mut(|zoo| zoo.insert(Zoo::new()).expected()));
        assert_share_is_right(&capture(), &expected, dev_or_release(95, 90));
    });
}

#[test]
fn held_by_a_local() {
    isolated(|| {
        let zoo = Box::new(Zoo::new());
        assert_share_is_right(&capture(), &zoo.expected(), dev_or_release(95, 90));
        black_box(zoo);
    });
}

/// The stack cannot see a buffer change its type without moving, as a few of the kinds do.
const PERCENT_BY_STACK: usize = 85;

#[test]
fn held_by_nothing() {
    isolated(|| {
        let expected = apart(|| std::mem::ManuallyDrop::new(Zoo::new()).expected());
        assert_share_is_right(&capture(), &expected, PERCENT_BY_STACK);
    });
}

#[test]
fn in_a_plain_snapshot() {
    isolated(|| {
        let zoo = Zoo::new();
        assert_share_is_right(&heaplens::snapshot(), &zoo.expected(), PERCENT_BY_STACK);
    });
}

/// As tokio's `ReusableBoxFuture` does, so that the allocation stack names the old type.
#[test]
fn a_box_whose_value_was_replaced_by_another_type() {
    struct Numbers(#[expect(dead_code)] [u32; 5]);
    #[derive(Debug)]
    struct Letters(#[expect(dead_code)] [char; 5]);
    type Shared = Box<dyn std::fmt::Debug + Send>;
    fn reused() -> Shared {
        let place = Box::into_raw(black_box(Box::new(Numbers([1; 5])))).cast::<Letters>();
        // SAFETY: the layouts are equal, and the box gets its new value before it is used.
        unsafe {
            place.write(Letters(['a'; 5]));
            Box::from_raw(place)
        }
    }
    static HOLDER: std::sync::Mutex<Option<Shared>> = std::sync::Mutex::new(None);
    isolated(|| {
        let mut holder = HOLDER.lock().unwrap();
        let (in_static, in_local) = (&*holder.insert(reused()), reused());
        let lost = apart(|| Mark::of(Box::leak(reused())));
        let marks = [Mark::of(&**in_static), Mark::of(&*in_local), lost];
        for heap in [capture(), heaplens::snapshot()] {
            for block in marks.map(|mark| mark.find(&heap)) {
                assert!(block.type_name() == Some("Box<Letters>") || !block.is_type_certain());
            }
        }
    });
}
