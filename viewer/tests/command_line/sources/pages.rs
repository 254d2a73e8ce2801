//! Touches pages of each kind. A comment such as `// the touch` marks a line for the tests.

use std::hint::black_box;
use std::os::fd::AsRawFd;
use std::{env, fs, thread};

const MEGABYTE: usize = 1_000_000;
const FLAGS_OF_ANONYMOUS: i32 = 0x22;
const NO_HUGE_PAGES: i32 = 41;
static mut TABLE: [u8; 2 * MEGABYTE] = [0; 2 * MEGABYTE];

unsafe extern "C" {
    fn mmap(at: usize, len: usize, protection: i32, flags: i32, file: i32, offset: i64) -> *mut u8;
    fn prctl(option: i32, value: usize, _: usize, _: usize, _: usize) -> i32;
    fn getrusage(who: i32, usage: *mut [i64; 18]) -> i32;
    fn posix_fadvise(file: i32, offset: i64, len: i64, advice: i32) -> i32;
    fn fork() -> i32;
    fn wait(status: *mut i32) -> i32;
    fn _exit(code: i32) -> !;
}

#[inline(never)]
fn touch(start: *mut u8, len: usize) {
    for offset in (0..len).step_by(4096) {
        unsafe { start.add(offset).write_volatile(1) }; // the touch
    }
}

#[inline(never)]
fn planted() {
    let mut block = Vec::<u8>::with_capacity(100 * MEGABYTE); // the planted block
    touch(block.as_mut_ptr(), block.capacity());
}

/// It is likely to get the addresses that `planted` has freed.
#[inline(never)]
fn on_a_thread() {
    let mut block = Vec::<u8>::with_capacity(8 * MEGABYTE); // the thread's block
    touch(block.as_mut_ptr(), block.capacity());
    black_box(&mut [0u8; MEGABYTE]);
}

#[inline(never)]
fn grown() {
    let mut block = Vec::<u8>::with_capacity(MEGABYTE);
    block.reserve_exact(6 * MEGABYTE); // the grown block
    touch(block.as_mut_ptr(), block.capacity());
}

#[inline(never)]
fn small_blocks() {
    for _ in 0..8000 {
        black_box(Box::leak(Box::new([1u8; 500]))); // the small blocks
    }
}

#[inline(never)]
fn mapped() {
    fs::write("data.bin", vec![1; MEGABYTE]).unwrap();
    let file = fs::File::open("data.bin").unwrap();
    file.sync_all().unwrap();
    unsafe {
        // Out of the page cache, so that the first fault is a major one.
        posix_fadvise(file.as_raw_fd(), 0, 0, 4);
        touch(mmap(0, MEGABYTE, 3, 2, file.as_raw_fd(), 0), MEGABYTE);
        touch(
            mmap(0, 3 * MEGABYTE, 3, FLAGS_OF_ANONYMOUS, -1, 0),
            3 * MEGABYTE,
        );
    }
    touch((&raw mut TABLE).cast(), 2 * MEGABYTE);
}

#[inline(never)]
fn in_a_child() {
    let mut block = Vec::<u8>::with_capacity(5 * MEGABYTE); // the child's block
    unsafe {
        if fork() == 0 {
            touch(block.as_mut_ptr(), block.capacity());
            _exit(0);
        }
        wait(&mut 0);
    }
}

fn main() {
    unsafe { prctl(NO_HUGE_PAGES, 1, 0, 0, 0) };
    if env::args().any(|word| word == "crash") {
        grown();
        std::process::abort();
    }
    small_blocks();
    planted();
    thread::spawn(on_a_thread).join().unwrap();
    grown();
    mapped();
    in_a_child();
    let (mut own, mut children) = ([0; 18], [0; 18]);
    unsafe { (getrusage(0, &mut own), getrusage(-1, &mut children)) };
    let folder = env::var("CARGO_MANIFEST_DIR").unwrap();
    let counts = format!("[{}, {}]", own[8] + children[8], own[9] + children[9]);
    fs::write(folder + "/getrusage.json", counts).unwrap();
}
