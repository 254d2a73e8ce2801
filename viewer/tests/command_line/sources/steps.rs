//! Calls a few of many large functions, and then does what its argument says. The tests append
//! those functions and `STEPS`.

use std::hint::black_box;
use std::io::Read;
use std::sync::Barrier;
use std::time::Duration;
use std::{env, fs, io, process, thread};

unsafe extern "C" {
    fn fork() -> i32;
    fn wait(status: *mut i32) -> i32;
    fn raise(signal: i32) -> i32;
    fn kill(process: i32, signal: i32) -> i32;
    fn signal(signal: i32, handler: extern "C" fn(i32)) -> usize;
    fn close(file: i32) -> i32;
}

const TRAP: i32 = 5;
const REAL_TIME: i32 = 40;
const STOP: i32 = 19;
const CONTINUE: i32 = 18;

fn step(number: usize) {
    black_box(&STEPS)[number]();
}

extern "C" fn on_signal(signal: i32) {
    println!("signal {signal}");
}

fn wait_until(is_so: impl Fn() -> bool) {
    for _ in 0..60_000 {
        if is_so() {
            return;
        }
        thread::sleep(Duration::from_millis(5));
    }
    process::exit(9);
}

fn busy() {
    let barrier = Barrier::new(4);
    thread::scope(|scope| {
        let threads = [(); 4].map(|()| scope.spawn(|| (barrier.wait(), step(1))));
        // The scope alone does not wait until they have exited, and one could hold a lock of std's
        // at the fork.
        threads.map(|thread| thread.join().unwrap())
    });
    let (parent, mut status) = (process::id(), 0);
    unsafe {
        for number in [TRAP, REAL_TIME] {
            signal(number, on_signal);
            raise(number);
        }
        if fork() == 0 {
            step(2);
            let state = || fs::read_to_string(format!("/proc/{parent}/stat")).unwrap();
            wait_until(|| state().to_lowercase().contains(") t "));
            // Until the parent runs again: it may have been stopped only for its tracer.
            wait_until(|| kill(parent as i32, CONTINUE) == 0 && fs::remove_file("woken").is_ok());
            process::exit(0);
        }
        raise(STOP);
        fs::write("woken", "").unwrap();
        wait(&mut status);
    }
    step(2);
    let other = process::Command::new("true").status().unwrap();
    let mut input = String::new();
    io::stdin().read_to_string(&mut input).unwrap();
    println!("child {status}, {other}, read {input:?}");
}

/// Its child calls a function for the first time after the tracer has gone.
fn daemon() {
    if unsafe { fork() } == 0 {
        unsafe { (close(1), close(2)) };
        wait_until(|| fs::exists("go").unwrap());
        step(3);
        fs::write(format!("{}.survived", process::id()), "").unwrap();
    }
}

fn main() {
    (0..STEPS.len()).step_by(16).rev().for_each(step);
    match env::args().nth(1).as_deref() {
        Some("busy") => busy(),
        Some("daemon") => daemon(),
        Some("other") => step(5),
        Some("crash") => process::abort(),
        Some("panic") => panic!(),
        Some("serve") => {
            println!("{}", process::id());
            wait_until(|| false);
        }
        _ => println!("done"),
    }
}
