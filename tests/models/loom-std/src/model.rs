//! What a model is written with.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io::Write;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};

use crate::execution::{EXECUTION, Race};

/// Unless `LOOM_MAX_PREEMPTIONS` says otherwise.
const MAX_PREEMPTIONS: usize = 2;
const STACK_WORDS: usize = 32 << 10;
/// The number of the thread that does the set-up.
const SETUP_THREAD: usize = usize::MAX;

loom::thread_local! {
    static THREAD: Cell<usize> = Cell::new(SETUP_THREAD);
}

/// Runs `model`, which calls [`race`] once, in every order of events. Returns all its results.
pub fn outcomes<T: Ord + Send + 'static>(
    model: impl Fn() -> T + Send + Sync + 'static,
) -> BTreeSet<T> {
    // Models share the statics of the code that they run.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    // A panic below an `extern "C"` function aborts, and captured output would be lost. One without
    // text is how a coroutine ends.
    std::panic::set_hook(Box::new(|panic| {
        if panic.payload_as_str().is_some() {
            _ = writeln!(std::io::stderr(), "{panic}");
        }
    }));

    let shared = Arc::new((model, Mutex::new(BTreeSet::new())));
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(MAX_PREEMPTIONS);
    let for_loom = Arc::clone(&shared);
    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        builder.check(move || {
            let shared = Arc::clone(&for_loom);
            let setup = spawn(move || {
                let outcome = shared.0();
                shared.1.lock().unwrap().insert(outcome);
            });
            setup.join().unwrap();
            EXECUTION.take();
        });
    }));
    EXECUTION.take();
    assert!(result.is_ok(), "the model failed");
    std::mem::take(&mut shared.1.lock().unwrap())
}

fn spawn<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> loom::thread::JoinHandle<T> {
    let builder = loom::thread::Builder::new().stack_size(STACK_WORDS);
    builder.spawn(work).unwrap()
}

/// One of the threads of a race.
pub type Racer = Box<dyn FnOnce() + Send>;

/// Runs `others` as threads 0, 1 and so on, beside `own` on the calling thread, and waits for all.
pub fn race<R>(others: impl IntoIterator<Item = Racer>, own: impl FnOnce() -> R) -> R {
    let others: Vec<_> = others.into_iter().collect();
    let race = Race::new(others.len() + 1);
    EXECUTION.with_borrow_mut(|execution| {
        assert!(execution.race.replace(race).is_none(), "a second race")
    });
    let start = |(thread, work)| spawn(move || as_thread(thread, work));
    let threads: Vec<_> = others.into_iter().enumerate().map(start).collect();
    let result = own();
    threads
        .into_iter()
        .for_each(|thread| thread.join().unwrap());
    result
}

/// Runs `work` with the thread-locals of one of a race's threads, so that it has allocated before
/// the race.
pub fn as_thread(thread: usize, work: impl FnOnce()) {
    let previous = THREAD.with(|current| current.replace(thread));
    work();
    THREAD.with(|current| current.set(previous));
}

/// Zeroed pages that last until the execution ends.
pub fn map(bytes: usize) -> *mut u8 {
    EXECUTION.with_borrow_mut(|execution| execution.map(bytes))
}

/// What `thread_local!` is to define, from the function that gives the first value.
pub struct LocalKey<T>(pub fn() -> T);

impl<T: 'static> LocalKey<T> {
    pub fn with<R>(&'static self, work: impl FnOnce(&T) -> R) -> R {
        let key = (THREAD.with(Cell::get), std::ptr::from_ref(self).addr());
        let value = EXECUTION.with_borrow_mut(|execution| {
            let entry = execution.thread_locals.entry(key);
            Rc::clone(entry.or_insert_with(|| Rc::new(self.0())))
        });
        work(value.downcast_ref().unwrap())
    }
}
