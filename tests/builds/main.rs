//! Programs built in many ways, seen from outside. This binary itself has no tracker.

#![cfg(target_os = "linux")]

mod across_runs;
mod cramped;
mod full_disk;
mod inference;
mod leaky;
mod marked_library;
mod monitor;
mod native;
mod no_tracker;
mod recipes;
mod references;
mod rerun;
mod short_of_memory;
mod symbols;
mod toolchains;
mod wrong_options;

use heaplens_tests::{Linkage, Scratch, compile_program, fixture, target_folder};

/// Builds a fixture that many tests run, and moves it into place whole.
fn shared_program(name: &str) -> std::path::PathBuf {
    shared_program_with(name, &[])
}

fn shared_program_with(name: &str, flags: &[&str]) -> std::path::PathBuf {
    let (scratch, source) = (Scratch::create(), fixture(&format!("{name}.rs")));
    let (built, path) = (scratch.join(name), target_folder().join("tmp").join(name));
    compile_program(
        &source,
        &built,
        Linkage::Dev,
        &[&["-Cdebuginfo=2"], flags].concat(),
    );
    std::fs::rename(built, &path).unwrap();
    path
}
