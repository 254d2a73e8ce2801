//! Snapshots through the public API, with the tracker installed.

mod files;
mod fixture;
mod own_memory;

use std::path::{Path, PathBuf};

#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures")
        .join(name)
}

fn empty_folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"))
        .join("snapshots")
        .join(name);
    let _ = std::fs::remove_dir_all(&folder);
    std::fs::create_dir_all(&folder).unwrap();
    folder
}
