use std::hint::black_box;
use std::mem;

#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();

fn forget_order() {
    mem::forget(black_box(vec![1u8; 700]));
}

#[heaplens::test]
fn good_order() {
    black_box(vec![1u8; 700]);
}

#[test]
#[should_panic]
fn good_and_expected_leak() {
    heaplens::check(forget_order).assert_no_leak();
}

#[heaplens::test]
fn bad_order() {
    forget_order();
}

#[test]
fn bad_on_another_thread() {
    let check = || heaplens::check(forget_order);
    std::thread::spawn(check).join().unwrap().assert_no_leak();
}

#[test]
fn bad_sum() {
    assert_eq!(black_box(1) + 1, 3);
}
