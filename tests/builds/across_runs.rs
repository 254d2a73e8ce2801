//! Snapshots of different processes are compared by name.

use heaplens::Diff;
use heaplens_tests::Linkage;

use crate::leaky::Leaky;

/// Only the growing site changed, by four blocks.
#[track_caller]
fn assert_grew_by_four_blocks(diff: &Diff) {
    let changes: Vec<_> = diff
        .sites()
        .map(|site| (site.bytes(), site.blocks()))
        .collect();
    assert_eq!(changes, [(40_000, 4)], "{diff:#}");
    let site = diff.sites().next().unwrap();
    assert!(
        site.frames()
            .any(|frame| frame.function() == Some("program::growing_site"))
    );
    assert!(
        diff.survivors().is_none(),
        "blocks of two runs cannot be matched"
    );
}

#[test]
fn two_runs_of_one_build() {
    let program = Leaky::build(&["-Cdebuginfo=2"]);
    let (before, after) = (program.snapshot(3), program.snapshot(7));
    // The files stand alone.
    drop(program);
    assert_grew_by_four_blocks(&after.diff(&before));
}

#[test]
fn two_builds_whose_code_and_lines_have_moved() {
    let before = Leaky::build(&["-Cdebuginfo=2"]).snapshot(3);
    let add_code = |source: String| {
        let added = "fn added() {\n    black_box([1u8; 99]);\n}\n\n#[global_allocator]";
        source
            .replace("#[global_allocator]", added)
            .replace("    steady_site();", "    added();\n    steady_site();")
    };
    let after = Leaky::build_edited(Linkage::Dev, &["-Cdebuginfo=2"], add_code).snapshot(7);
    assert_grew_by_four_blocks(&after.diff(&before));
}
