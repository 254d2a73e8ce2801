//! `use with_tracker as _;` gives a doctest the tracker.
//!
//! Rustdoc links a doctest that declares an allocator as a program of its own, which takes seconds.
//! Those that use this crate are linked once, and each still runs in its own process.

#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();
