//! `cargo heaplens symbolize`

use std::fs;
use std::process::Command;

use heaplens::Snapshot;
use heaplens_tests::target_folder;

use super::{Project, SHOP};
use crate::support::*;

#[test]
fn a_stripped_programs_snapshot_gets_names_lines_and_types() {
    let sections = "[dependencies]\nHEAPLENS\n[features]\ndiscounts = []";
    let project = Project::new("shipped-shop", sections, &[("src/main.rs", SHOP)]);
    ended_with(0, project.run("run -o first -- idle 0"));
    let built = path_in(&target_folder(), "heaplens-build/debug/shipped-shop");
    let (stripped, debug) = (project.path("stripped"), project.path("shop.debug"));
    for (option, output) in [("--strip-all", &stripped), ("--only-keep-debug", &debug)] {
        heaplens_tests::run(Command::new("objcopy").args([option, &built, output]));
    }
    let mut program = Command::new(&stripped);
    heaplens_tests::run(
        program
            .args(["idle", "0"])
            .env("HEAPLENS_DIR", project.path("logs")),
    );
    let file = project.files("logs", "exit.heaplens").remove(0);
    let text = printed(run(&["show", &file]));
    assert!(
        !text.contains("keep_receipt") && text.contains("stripped"),
        "{text}"
    );

    let original = fs::read(&file).unwrap();
    for (wrong, cause) in [
        (PROGRAM, "another build"),
        (&stripped, "stripped too"),
        ("Cargo.toml", "not an ELF file"),
        ("src", "not a regular file"),
        ("nowhere", "os error"),
    ] {
        let error = complaint(run(&["symbolize", &file, "--debug-file", wrong]));
        assert_has(&error, &[wrong, cause]);
        assert_eq!(error.lines().count(), 1);
        assert_eq!(fs::read(&file).unwrap(), original);
    }

    let (copy, bytes) = (
        project.path("named"),
        Snapshot::load(&file).unwrap().bytes(),
    );
    let symbolize = [
        "symbolize",
        &file,
        "--debug-file",
        &built,
        "-o",
        &copy,
        "--json",
    ];
    assert!(json(&printed(run(&symbolize)))["named"].as_u64().unwrap() > 3);
    assert_eq!(fs::read(&file).unwrap(), original);
    ended_with(0, run(&["symbolize", &file, "--debug-file", &debug]));
    let line = 1 + SHOP
        .lines()
        .position(|line| line.ends_with("leaking line."))
        .unwrap();
    for named in [&copy, &file] {
        assert_eq!(Snapshot::load(named).unwrap().bytes(), bytes);
        let text = printed(run(&["show", named, "--top=1"]));
        let place = format!("src/main.rs:{line}");
        assert_has(
            &text,
            &["shipped_shop::keep_receipt", &place, "Box<Receipt>"],
        );
        assert!(!text.contains("note:"), "{text}");
    }
}
