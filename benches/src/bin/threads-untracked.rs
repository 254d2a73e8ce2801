//! Many threads on the system allocator.

#[path = "../threads/timed.rs"]
mod timed;

fn main() {
    timed::main(|work| work());
}
