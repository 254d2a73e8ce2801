//! A marked pool in a program that has a tracker.

#[path = "../marks/timed.rs"]
mod timed;

#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();

fn main() {
    timed::main();
}
