//! Programs built in many ways, seen from outside. This binary itself has no tracker.

#![cfg(target_os = "linux")]

mod across_runs;
mod leaky;
mod marked_library;
mod monitor;
mod native;
mod no_tracker;
mod recipes;
mod references;
mod symbols;
mod wrong_options;
