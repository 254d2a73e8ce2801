//! Destructors that Windows calls for fiber-local storage, which is where std runs those of
//! thread-locals since Rust 1.98. They come before the callbacks that older versions use.

use std::ffi::c_void;
use std::io::{Write, stderr};
use std::sync::Barrier;
use std::thread;

use heaplens_recorder::record::LockedRecorder;
use heaplens_tests::{outcome, run};
use windows_sys::Win32::System::Threading::{ExitProcess, FlsAlloc, FlsSetValue};

use crate::support::{lose, only};

type Blocks = Vec<Vec<u8>>;

/// When the calling thread ends, its destructor frees some blocks and loses another.
fn keep_until_the_end() {
    unsafe extern "system" fn destructor(blocks: *const c_void) {
        // SAFETY: the slot's only value is the box below, and Windows passes it once.
        drop(unsafe { Box::from_raw(blocks.cast::<Blocks>().cast_mut()) });
        lose(370);
        _ = stderr().write_all(b"the destructor has finished\n");
    }
    let blocks: Box<Blocks> = Box::new(vec![vec![0; 1000]; 3]);
    // SAFETY: the destructor takes the box over, and its code is never unloaded.
    let result = unsafe { FlsSetValue(FlsAlloc(Some(destructor)), Box::into_raw(blocks).cast()) };
    assert_ne!(result, 0);
}

#[heaplens::test]
#[ignore = "fails on purpose"]
fn ends_its_thread() {
    keep_until_the_end();
}

#[test]
fn a_loss_at_the_end_of_its_thread_fails_the_test() {
    let (has_passed, output) = outcome(&mut only("fiber_storage::ends_its_thread"));
    let parts = ["ends_its_thread has failed after all", "leak: 370 B lost"];
    let has_parts = parts.iter().all(|part| output.contains(part));
    assert!(!has_passed && has_parts, "{output}");
}

#[heaplens::test]
#[ignore = "fails on purpose"]
fn has_no_destructor() {
    // SAFETY: nothing reads the slot's value.
    unsafe { FlsSetValue(FlsAlloc(None), vec![0u8; 380].leak().as_ptr().cast()) };
}

#[test]
fn a_value_without_a_destructor_is_lost_with_its_thread() {
    let (has_passed, output) = outcome(&mut only("fiber_storage::has_no_destructor"));
    assert!(
        !has_passed && output.contains("leak: 380 B lost"),
        "{output}"
    );
}

/// Windows kills the other threads, whatever locks they hold, before it runs the destructor.
#[test]
#[ignore = "ends the process"]
fn ends_the_process() {
    static STEP: Barrier = Barrier::new(2);
    keep_until_the_end();
    thread::spawn(|| {
        STEP.wait();
        let _locks = LockedRecorder::new().unwrap();
        // The second time it waits for good.
        STEP.wait();
        STEP.wait();
    });
    STEP.wait();
    STEP.wait();
    // `process::exit` would first free a buffer, and so wait for the locks.
    // SAFETY: the call takes only an integer.
    unsafe { ExitProcess(0) }
}

#[test]
fn at_the_end_of_the_process_it_waits_for_no_killed_thread() {
    let output = run(&mut only("fiber_storage::ends_the_process"));
    assert!(output.contains("the destructor has finished"), "{output}");
}
