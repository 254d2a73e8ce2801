//! The process as a whole: its counters, its start and its exit.

use std::cell::RefCell;
use std::hint::black_box;
use std::sync::Barrier;
use std::{env, fs, process, thread};

use heaplens::{Counter, Snapshot, snapshot};
use heaplens_tests::{Scratch, is_emulated, isolated, run};

use crate::{ignored_tests, lose};

#[test]
fn counters_follow_memory_and_handles() {
    const BYTES: u64 = 64 << 20;
    isolated(|| {
        let before = snapshot();
        let block = black_box(vec![1u8; BYTES as usize]);
        let files = [(); 20].map(|()| fs::File::open(env::current_exe().unwrap()).unwrap());
        let after = snapshot();
        println!("{}", after.memory());
        let level = |counter| after.counter(counter).unwrap();
        let rise = |counter| level(counter) - before.counter(counter).unwrap();

        assert_eq!(rise(Counter::HeapBytes), BYTES);
        let is_the_block = |counter| (BYTES / 2..BYTES * 4).contains(&rise(counter));
        assert!(is_the_block(Counter::Resident));
        if env::var_os("WINEPREFIX").is_some() && cfg!(windows) {
            // Wine hands out address space that it reserved at the start.
            assert!(level(Counter::Virtual) > level(Counter::Resident));
            // It counts neither, and a count that is missing must not read as 0.
            let counts = [Counter::MinorFaults, Counter::Handles];
            assert_eq!(counts.map(|counter| after.counter(counter)), [None; 2]);
        } else {
            assert!(is_the_block(Counter::Virtual));
            assert!(is_emulated() || rise(Counter::MinorFaults) > 0);
            assert_eq!(rise(Counter::Handles), 20);
        }
        if !cfg!(target_vendor = "apple") {
            assert!(rise(Counter::Committed) >= BYTES);
            let available = level(Counter::SystemAvailable);
            assert!((1..level(Counter::SystemTotal)).contains(&available));
        }
        drop((block, files));
    });
}

#[test]
#[ignore = "runs under the monitor"]
fn monitored_program() {
    lose(54_321);
}

#[test]
#[ignore = "ends the process"]
fn monitored_exit() {
    lose(54_321);
    process::exit(0);
}

#[test]
fn a_variable_starts_the_monitor_which_takes_a_snapshot_at_exit() {
    assert_has_exit_snapshot("monitored_program");
}

#[test]
fn so_it_does_if_the_program_calls_exit() {
    assert_has_exit_snapshot("monitored_exit");
}

fn assert_has_exit_snapshot(program: &str) {
    let folder = Scratch::create();
    run(ignored_tests(program).env("HEAPLENS_DIR", &*folder));
    let files: Vec<_> = fs::read_dir(&*folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    let file = |end| {
        let found = files
            .iter()
            .find(|file| file.to_string_lossy().ends_with(end));
        found.unwrap_or_else(|| panic!("no {end} in {files:?}"))
    };
    assert!(fs::metadata(file(".timeline")).unwrap().len() > 0);
    let heap = Snapshot::load(file("exit.heaplens")).unwrap();
    let leak = heap
        .instances()
        .find(|block| block.size() == 54_321)
        .unwrap();
    assert_eq!(crate::own_functions(leak.frames())[0], "lose");
}

/// Windows kills the other threads, which hold the recorder's locks, and then runs this one's
/// destructors.
#[test]
#[ignore = "ends the process"]
fn exiting_program() {
    thread_local!(static BLOCKS: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) });
    static STARTED: Barrier = Barrier::new(4);
    BLOCKS.set((0..20_000).map(|_| vec![0; 1000]).collect::<Vec<_>>());
    for _ in 0..3 {
        thread::spawn(|| {
            black_box(snapshot());
            STARTED.wait();
            loop {
                black_box(snapshot());
            }
        });
    }
    STARTED.wait();
    thread::sleep(std::time::Duration::from_millis(20));
    process::exit(0);
}

#[test]
fn the_process_exits_while_other_threads_are_in_the_recorder() {
    for _ in 0..3 {
        run(&mut ignored_tests("exiting_program"));
    }
}
