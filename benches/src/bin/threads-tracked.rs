//! Many threads under heaplens.

#[path = "../threads/timed.rs"]
mod timed;

#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();

fn main() {
    timed::main(|work| heaplens::Scope::new().run(work));
}
