//! Where `cargo heaplens faults` does not run, no block is logged.

pub fn start(_: std::path::PathBuf) {}

pub(super) fn allocated(_: usize, _: u64, _: u32) {}

pub(super) fn freed(_: usize) {}

pub(super) fn first_in_region(_: usize, _: u64) {}
