//! Empty tests of both kinds, under the tracker.

#[macro_use]
mod frame;

#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();

stopwatch!();

mod plain {
    tests!(test);
}

mod watched {
    tests!(heaplens::test);
}
