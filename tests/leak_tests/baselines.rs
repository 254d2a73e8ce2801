//! Growth against a committed file.

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use heaplens_tests::Scratch;

use crate::support::{fails, only, passes};

const UPDATE: &str = "HEAPLENS_UPDATE_BASELINES";

fn allocate_as_told() {
    let bytes = heaplens::untracked(|| env::var("BYTES").unwrap().parse().unwrap());
    drop(black_box(vec![0u8; bytes]));
}

#[heaplens::test(baseline)]
#[ignore = "needs a package folder of its own"]
fn usual() {
    allocate_as_told();
}

#[heaplens::test(baseline, tolerance = "0.5%")]
#[ignore = "needs a package folder of its own"]
fn tight() {
    allocate_as_told();
}

fn test(name: &str, package: &Path, bytes: usize) -> Command {
    let mut test = only(&format!("baselines::{name}"));
    test.env("CARGO_MANIFEST_DIR", package)
        .env("BYTES", bytes.to_string())
        .env_remove(UPDATE);
    test
}

pub fn file_of_usual(package: &Path) -> PathBuf {
    let libraries = [
        (cfg!(target_env = "gnu"), "-gnu"),
        (cfg!(target_env = "musl"), "-musl"),
        (cfg!(target_env = "msvc"), "-msvc"),
    ];
    let library = libraries.iter().find(|it| it.0).map_or("", |it| it.1);
    let profile = if cfg!(debug_assertions) {
        "debug"
    } else {
        "release"
    };
    let platform = format!("{}-{}{library}", env::consts::ARCH, env::consts::OS);
    let folder = package.join("heaplens-baselines").join(platform);
    folder
        .join(profile)
        .join("leak_tests")
        .join("baselines.usual.txt")
}

#[test]
fn a_baseline_is_required_written_enforced_and_rewritten() {
    let package = Scratch::create();
    let usual = |bytes| test("usual", &package, bytes);
    let file = file_of_usual(&package);
    let name = file.to_str().unwrap();
    fails(&mut usual(1000), &["no baseline", name, UPDATE]);
    fails(usual(1000).env(UPDATE, "please"), &["is `please`"]);
    assert!(!file.exists());

    passes(usual(1000).env(UPDATE, "1"), &[]);
    let written = fs::read_to_string(&file).unwrap();
    assert!(written.ends_with("version = 1\npeak = 1000 B\nallocations = 1\nallocated = 1000 B\n"));
    passes(&mut usual(10), &[]);
    passes(&mut usual(1100), &[]);
    let grown = "1,101 B live at the peak; the baseline is 1,000 B, with a `tolerance` of 10%";
    fails(&mut usual(1101), &[grown, name, UPDATE]);
    assert_eq!(fs::read_to_string(&file).unwrap(), written);

    passes(usual(2000).env(UPDATE, "1"), &[]);
    passes(&mut usual(2000), &[]);
    fs::write(&file, format!("\u{feff}{}", written.replace('\n', "\r\n"))).unwrap();
    fails(&mut usual(2000), &["the baseline is 1,000 B"]);
    fs::write(
        &file,
        "PEAK = \"1 kB\"\nAllocations = '1'\nallocated = 1000",
    )
    .unwrap();
    fails(&mut usual(2000), &["the baseline is 1,000 B"]);
    fs::write(&file, "peak = lots").unwrap();
    fails(&mut usual(1), &["invalid baseline", "line 1"]);
}

#[test]
fn the_tolerance_can_be_set() {
    let package = Scratch::create();
    passes(test("tight", &package, 1000).env(UPDATE, "1"), &[]);
    passes(&mut test("tight", &package, 1005), &[]);
    fails(&mut test("tight", &package, 1006), &["`tolerance` of 0.5%"]);
}
