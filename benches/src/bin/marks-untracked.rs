//! A marked pool in a program that links all of heaplens, but has no tracker.

#[path = "../marks/timed.rs"]
mod timed;

fn main() {
    timed::main();
}
