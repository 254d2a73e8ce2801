//! Many threads under heaplens.

#[path = "../crowd/timed.rs"]
mod timed;

#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();

fn main() {
    timed::main(|work| heaplens::Scope::new().run(work));
}
