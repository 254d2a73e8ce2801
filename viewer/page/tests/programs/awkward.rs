//! Tests that fail, and one that saves a heap past the page's limits. `tests/inputs.js` builds it.

use std::cell::RefCell;
use std::hint::black_box;
use std::rc::Rc;
use std::sync::Mutex;

#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();

static KEPT: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

struct Parent(RefCell<Option<Rc<Child>>>);
struct Child(#[expect(dead_code)] Rc<Parent>);

mod tests {
    use super::*;

    #[heaplens::test]
    fn ring_is_freed() {
        let parent = Rc::new(Parent(RefCell::new(None)));
        let child = Rc::new(Child(parent.clone()));
        *parent.0.borrow_mut() = Some(child);
    }

    #[heaplens::test(max_allocations = 2)]
    fn stays_within_its_limit() {
        for size in 1..10 {
            black_box(vec![0u8; size]);
        }
    }
}

#[test]
fn crowded() {
    for number in 0..130 {
        let keep = move || {
            KEPT.lock()
                .unwrap()
                .extend((0..170).map(|_| vec![0; 1 + number]))
        };
        let in_scope = move || heaplens::Scope::named(&format!("job {number}")).run(keep);
        let thread = std::thread::Builder::new().name(format!("worker {number}"));
        thread.spawn(in_scope).unwrap().join().unwrap();
    }
    let mut names = Vec::new();
    names.push(format!("{:>900}", 1));
    let capture = heaplens::Capture::new()
        .whole_process(true)
        .references(true);
    capture.take().unwrap().save("crowded.heaplens").unwrap();
    black_box(names);
}
