//! Many threads on the system allocator.

#[path = "../crowd/timed.rs"]
mod timed;

fn main() {
    timed::main(|work| work());
}
