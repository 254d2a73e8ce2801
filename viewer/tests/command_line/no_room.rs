//! With too little memory or a full disk, the program says so and writes nothing.

use std::hint::black_box;

use heaplens_tests::{Scratch, capped, on_tiny_disk};

use crate::support::*;

/// Allocates through a stack that is different for each `path`, and shares most of it.
#[inline(never)]
fn branch(depth: u32, path: u128) -> Vec<u8> {
    match (depth, path >> depth & 1) {
        (0, _) => vec![0; 100],
        (_, 0) => branch(depth - 1, path),
        _ => other_branch(depth - 1, path),
    }
}

#[inline(never)]
fn other_branch(depth: u32, path: u128) -> Vec<u8> {
    black_box(branch(depth, path))
}

#[test]
fn an_export_that_does_not_fit_in_memory_writes_nothing() {
    let folder = Scratch::create();
    let [input, output] = ["deep.heaplens", "export"].map(|name| path_in(&folder, name));
    let (_blocks, heap) = heaplens::Scope::new().run(|| {
        let blocks: Vec<_> = (0..2048).map(|path| branch(120, path)).collect();
        (blocks, heaplens::snapshot())
    });
    heap.save(&input).unwrap();
    let starts = |&limit: &u64| {
        capped(&heaplens(&["--version"]), limit)
            .output()
            .unwrap()
            .status
            .success()
    };
    let least = (1..1000).find(starts).unwrap();
    for format in ["folded", "json", "pprof", "flamegraph"] {
        let export = heaplens(&["export", &input, "--format", format, "-o", &output]);
        let (mut room, mut refusals) = (4, 0);
        loop {
            let ended = capped(&export, least + room).output().unwrap();
            if ended.status.success() {
                break;
            }
            assert_has(&complaint(ended), &["memory"]);
            assert_eq!(folder.read_dir().unwrap().count(), 1);
            (room, refusals) = (room + room / 2, refusals + 1);
        }
        let written = std::fs::read(&output).unwrap();
        assert!(refusals > 0 && written.len() > 1000, "{format}");
        std::fs::remove_file(&output).unwrap();
    }
}

#[test]
fn a_full_disk_leaves_an_old_output_as_it_was() {
    let script = r#"echo kept >old; : >empty; fill
        for output in old new; do
            for format in flamegraph folded pprof json; do
                "$1" export "$2" --format $format -o $output; echo "status $?"
            done
            "$1" report "$2" -o $output; echo "status $?"
        done
        "$1" show "$2" >empty; echo "status $?"
        cat old; ls -A"#;
    let input = std::path::absolute(AFTER).unwrap();
    let Some(output) = on_tiny_disk(script, &[PROGRAM.as_ref(), input.as_ref()]) else {
        return;
    };
    let failure = "No space left on device (os error 28)\nstatus 2\n";
    assert_eq!(output.matches(failure).count(), 11, "{output}");
    assert!(output.ends_with("\nkept\nempty\nfiller\nold\n"), "{output}");
}
