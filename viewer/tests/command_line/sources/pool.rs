use std::sync::mpsc::{self, Sender};
use std::sync::{LazyLock, Mutex};
use std::time::Duration;
use std::{env, mem, thread};

#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();

static WORKER: LazyLock<Mutex<Sender<(usize, Sender<()>)>>> = LazyLock::new(|| {
    let (worker, jobs) = mpsc::channel::<(usize, Sender<()>)>();
    thread::spawn(|| jobs.into_iter().for_each(|job| serve(job.0)));
    Mutex::new(worker)
});

fn serve(lost_bytes: usize) {
    mem::forget(vec![1u8; lost_bytes]);
}

/// Unless it is run alone, it waits until the other test has begun too.
fn submit(lost_bytes: usize) {
    static BEGUN: Mutex<usize> = Mutex::new(0);
    *BEGUN.lock().unwrap() += 1;
    while *BEGUN.lock().unwrap() < 2 && !env::args().any(|it| it == "--exact") {
        thread::sleep(Duration::from_millis(1));
    }
    let (done, is_done) = mpsc::channel();
    WORKER.lock().unwrap().send((lost_bytes, done)).unwrap();
    is_done.recv().unwrap_err();
}

#[heaplens::test]
fn guilty() {
    submit(800);
}

#[heaplens::test]
fn innocent() {
    submit(0);
}
