//! The subcommands that read snapshot files.

use std::fs;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::Command;

use heaplens_tests::{Scratch, isolated};

use crate::support::*;

/// Where a file has its format version.
const VERSION_AT: usize = 12;

#[test]
fn show_lists_the_largest_site_first() {
    let text = printed(run(&["show", AFTER]));
    let first_site = text.split("\n\n").nth(1).unwrap().lines().next().unwrap();
    assert!(
        first_site.contains("20.0 kB  100 blocks  shop::open_session"),
        "{text}"
    );
    assert!(!text.contains("__rust_alloc"), "{text}");

    let text = printed(run(&["show", AFTER, "--top", "1", "--all-frames"]));
    assert_eq!(text.matches("__rust_alloc").count(), 1, "{text}");
    assert!(printed(run(&["show", AFTER, "--json"])).contains(r#""kind":"snapshot""#));
}

#[test]
fn diff_runs_as_a_cargo_subcommand() {
    let folder = Path::new(PROGRAM).parent().unwrap();
    // Cargo looks in its own folder first unless that is on the path, after ours.
    let cargo_home = std::env::var_os("CARGO_HOME").map(|home| PathBuf::from(home).join("bin"));
    let path = std::env::join_paths([folder.to_owned()].into_iter().chain(cargo_home)).unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .env("PATH", path)
        .args(["heaplens", "diff", BEFORE, AFTER]);
    let text = printed(cargo.output().unwrap());
    assert!(
        text.contains("grew:\n  +20.0 kB  +100 blocks  shop::open_session"),
        "{text}"
    );
    assert!(
        text.contains("shrank:\n  -50.0 kB  -1 block  shop::load_catalog"),
        "{text}"
    );
    assert_eq!(text, printed(run(&["diff", BEFORE, AFTER])));
}

#[test]
fn export_writes_each_format_of_a_snapshot_and_of_a_diff() {
    for (format, of_snapshot, of_diff) in [
        (
            "flamegraph",
            "shop::open_session (20,000 bytes",
            "shop::load_catalog (50,000 bytes",
        ),
        ("folded", "::new 20000\n", "::from_elem 50000 0\n"),
        ("json", r#""bytes":20000"#, r#""bytes":-50000"#),
    ] {
        let folder = Scratch::create();
        let output = path_in(&folder, format);
        let export = ["export", AFTER, "--format", format, "-o", &output];
        assert_eq!(printed(run(&export)), "");
        assert!(
            fs::read_to_string(&output).unwrap().contains(of_snapshot),
            "{format}"
        );
        printed(run(&[&export[..], &["--since", BEFORE]].concat()));
        assert!(
            fs::read_to_string(&output).unwrap().contains(of_diff),
            "{format}"
        );
    }
    assert!(printed(run(&["export", AFTER, "--format", "folded"])).contains("::new 20000\n"));
}

#[test]
fn wrong_usage_says_what_is_wrong() {
    assert!(complaint(run(&[])).contains("Usage: cargo heaplens"));
    assert!(complaint(run(&["diff", BEFORE])).contains("<AFTER>"));
    assert!(complaint(run(&["export", AFTER, "--format", "flamegraph"])).contains("--output"));
    assert!(complaint(run(&["export", AFTER, "--format", "png"])).contains("flamegraph, folded"));
}

#[test]
fn show_lists_types_instances_and_paths() {
    let path = "static club::SESSIONS -> HashMap<u64, Session>[].user -> String";
    for (view, filter, expected) in [
        ("types", "Member", "32 B from club::befriend"),
        ("types", "", "young (under 100 ms); largest: Vec<u64>"),
        ("types", "Nothing", "no type's name contains \"Nothing\""),
        ("instances", "String", "= \"user "),
        ("instances", "Member", "lost indirectly"),
        ("paths", "String", &format!("300 B held by {path}")),
        (
            "paths",
            "HashMap",
            "refers to 40.0 kB of Vec<u64> through [].history",
        ),
    ] {
        let text = printed(run(&["show", TRACED, "--view", view, "--type", filter]));
        assert!(text.contains(expected), "{text}");
        assert!(filter != "Member" || !text.contains("Vec<u64>"), "{text}");
    }
    assert!(complaint(run(&["show", AFTER, "--view", "paths"])).contains("references(true)"));
}

#[test]
fn the_flamegraph_of_holders_needs_references() {
    let folder = Scratch::create();
    let output = path_in(&folder, "holders.svg");
    let export = |file| run(&["export", file, "--format", "holders", "-o", &output]);
    assert!(complaint(export(AFTER)).contains("has no references"));
    printed(export(TRACED));
    let svg = fs::read_to_string(&output).unwrap();
    for title in [
        "static club::SESSIONS (27,964 bytes",
        "[].user: String (300 bytes",
        "no holder found (64 bytes",
    ] {
        assert!(svg.contains(title), "no {title}");
    }
}

#[test]
fn each_view_has_json() {
    let view = |view, filter| {
        let show = [
            "show", TRACED, "--json", "--top=1", "--view", view, "--type", filter,
        ];
        let document = json(&printed(run(&show)));
        assert_eq!(document["kind"], view);
        assert_eq!(document["rows"].as_array().unwrap().len(), 1);
        document["rows"][0].clone()
    };
    assert_has(
        &view("types", "Member")["sites"].to_string(),
        &["club::befriend"],
    );
    assert_eq!(view("instances", "Member")["lost"], true);
    let path = &view("paths", "String")["paths"][0];
    assert_eq!(path["bytes"], 300);
    assert_has(
        path["path_to_root"].as_str().unwrap(),
        &["static club::SESSIONS"],
    );
}

#[test]
fn bad_input_gets_one_line_and_leaves_the_output_alone() {
    let folder = Scratch::create();
    let file = |name, contents: &[u8]| {
        fs::write(folder.join(name), contents).unwrap();
        path_in(&folder, name)
    };
    let whole = fs::read(AFTER).unwrap();
    let changed = |at: usize| {
        let mut bytes = whole.clone();
        bytes[at] += 1;
        bytes
    };
    let kept = file("kept", b"kept");
    for (input, cause) in [
        (file("cut.heaplens", &whole[..100]), "truncated"),
        (file("empty.heaplens", b""), "empty"),
        (
            file("corrupt.heaplens", &changed(whole.len() / 2)),
            "corrupt",
        ),
        (
            file("newer.heaplens", &changed(VERSION_AT)),
            "upgrade heaplens",
        ),
        ("Cargo.toml".to_owned(), "not a heaplens"),
        ("nowhere".to_owned(), "os error"),
    ] {
        for arguments in [
            &["show", &input][..],
            &["diff", &input, AFTER, "--fail-above=0"],
            &["diff", BEFORE, &input, "--markdown"],
            &["report", AFTER, &input, "-o", &kept],
            &["export", &input, "--format=json", "-o", &kept],
            &[
                "export",
                AFTER,
                "--since",
                &input,
                "--format=flamegraph",
                "-o",
                &kept,
            ],
            &["symbolize", &input, "--debug-file", PROGRAM, "-o", &kept],
        ] {
            let text = complaint(run(arguments));
            assert_has(&text, &[&input, cause]);
            assert_eq!(text.lines().count(), 1, "{text}");
            assert_eq!(fs::read_to_string(&kept).unwrap(), "kept");
        }
    }

    let input = file("input.heaplens", &whole);
    for arguments in [&["export", "--format=json"][..], &["report"]] {
        let output = heaplens(arguments).args([&input, "-o", &input]).output();
        assert_has(&complaint(output.unwrap()), &["it is an input"]);
        assert_eq!(fs::read(&input).unwrap(), whole);
    }
}

#[test]
fn a_limit_judges_growth_by_site() {
    let folder = Scratch::create();
    let [before, after] = ["before", "after"].map(|name| path_in(&folder, name));
    heaplens::Scope::new().run(|| {
        let unrelated = black_box(vec![0u8; 500_000]);
        heaplens::snapshot().save(&before).unwrap();
        drop(unrelated);
        let _grown = black_box((vec![0u8; 60_000], vec![1u8; 40_000]));
        heaplens::snapshot().save(&after).unwrap();
    });
    let diff = |limit: &str| run(&["diff", &before, &after, "--json", "--fail-above", limit]);
    let document = json(&ended_with(1, diff("50 kB")).0);
    assert_eq!(document["bytes"], -400_000);
    assert_eq!(document["limit"]["growth"], 100_000);
    assert_eq!(json(&printed(diff("100k")))["limit"]["exceeded"], false);
    let (_, log) = ended_with(1, diff("99,999"));
    assert_has(
        &log,
        &["over the limit: sites grew by 100,000 bytes, and the limit is 99,999"],
    );

    let text = printed(run(&["diff", &after, &after, "--fail-above", "0"]));
    assert_has(&text, &["within the limit"]);
    for (size, cause) in [
        ("1,500 kB", "comma"),
        ("-1", "negative"),
        ("1 elephant", "unit"),
    ] {
        assert_has(&complaint(diff(size)), &["--fail-above", size, cause]);
    }
}

#[test]
fn blocks_that_only_moved_to_another_stack_are_no_growth() {
    let folder = Scratch::create();
    let [before, after] = ["before", "after"].map(|name| path_in(&folder, name));
    heaplens::Scope::new().run(|| {
        let mut rows = black_box(vec![vec![0u8; 1000]; 100]);
        heaplens::snapshot().save(&before).unwrap();
        rows.iter_mut()
            .for_each(|row| *row = black_box(vec![1u8; 1000]));
        rows[0].reserve_exact(500);
        heaplens::snapshot().save(&after).unwrap();
    });
    let diff = printed(run(&[
        "diff",
        &before,
        &after,
        "--json",
        "--fail-above=1kB",
    ]));
    assert_eq!(json(&diff)["limit"]["growth"], 500);
}

#[test]
#[cfg(target_os = "linux")]
fn a_page_has_a_block_of_a_cycle_that_is_still_held() {
    struct Node(std::cell::OnceCell<std::rc::Rc<Node>>);
    isolated(|| {
        let node = std::rc::Rc::new(Node(Default::default()));
        node.0.get_or_init(|| node.clone());
        let folder = Scratch::create();
        let [file, page] = ["ring.heaplens", "page.html"].map(|name| path_in(&folder, name));
        let heap = heaplens::Capture::new().references(true).take().unwrap();
        heap.save(&file).unwrap();
        ended_with(0, run(&["report", &file, "-o", &page]));
        let page = fs::read_to_string(page).unwrap();
        let (_, cycle) = page.split_once(r#""isLost":false,"example":"#).unwrap();
        // The block starts with its two counts.
        let address = std::rc::Rc::as_ptr(black_box(&node)).addr() - 2 * size_of::<usize>();
        assert_has(
            cycle.split('}').next().unwrap(),
            &[&format!("{address:#x}")],
        );
    });
}

#[test]
fn a_page_compares_within_a_run() {
    let folder = Scratch::create();
    let page = path_in(&folder, "page.html");
    heaplens::snapshot()
        .save(path_in(&folder, "exit.heaplens"))
        .unwrap();
    for (file, name) in [(BEFORE, "1.heaplens"), (AFTER, "2.heaplens")] {
        fs::copy(file, folder.join(name)).unwrap();
    }
    ended_with(0, run(&["report", &path_in(&folder, ""), "-o", &page]));
    let page = fs::read_to_string(page).unwrap();
    let bases = page
        .split(r#""previous":"#)
        .skip(1)
        .filter_map(|rest| rest.split(',').next());
    assert_eq!(bases.collect::<Vec<_>>(), ["null", "0", "null"]);
}

#[test]
fn a_limit_does_not_pass_what_a_pause_or_sampling_may_hide() {
    isolated(|| {
        let folder = Scratch::create();
        let [first, second, third] = ["1", "2", "3"].map(|name| path_in(&folder, name));
        heaplens::snapshot().save(&first).unwrap();
        heaplens::pause();
        let _hidden = black_box(vec![0u8; 2 << 20]);
        heaplens::resume();
        heaplens::snapshot().save(&second).unwrap();
        heaplens::snapshot().save(&third).unwrap();
        let (text, _) = ended_with(2, run(&["diff", &first, &second, "--fail-above=1MB"]));
        assert_has(&text, &["cannot tell", "because tracking was paused"]);
        printed(run(&[
            "diff",
            &first,
            &second,
            "--fail-above=1MB",
            "--allow-incomplete",
        ]));
        printed(run(&["diff", &second, &third, "--fail-above=1MB"]));

        heaplens::start_sampling("4 KiB").unwrap();
        heaplens::snapshot().save(&first).unwrap();
        let diff = ["diff", &first, &first, "--fail-above=1MB", "--markdown"];
        let (markdown, log) = ended_with(2, run(&diff));
        assert_has(&log, &["cannot tell", "sampled"]);
        assert_has(
            markdown.split("<details>").next().unwrap(),
            &["`incomplete: sampled"],
        );
    });
}

#[test]
fn one_heap_or_the_memory_of_the_process_can_be_shown() {
    static ARENA: heaplens::Heap = heaplens::Heap::named("arena");
    isolated(|| {
        let folder = Scratch::create();
        let [before, after, profile] = ["1", "2", "3"].map(|name| path_in(&folder, name));
        heaplens::snapshot().save(&before).unwrap();
        let (chunk, _other) = black_box((vec![0u8; 4096], vec![0u8; 900_000]));
        ARENA.allocated(chunk.as_ptr(), 1234);
        heaplens::snapshot().save(&after).unwrap();
        for command in [
            &["show", &after, "--json"][..],
            &["diff", &before, &after, "--json", "--fail-above=2kB"],
            &["export", &after, "--since", &before, "--format=json"],
            &["export", &after, "--format=pprof", "-o", &profile, "--json"],
        ] {
            let of_heap = |name| run(&[command, &["--heap", name]].concat());
            assert_eq!(json(&printed(of_heap("arena")))["bytes"], 1234);
            assert_has(
                &complaint(of_heap("area")),
                &[&after, "\"area\"", "\"arena\""],
            );
        }
        let contents = fs::read(&profile).unwrap();
        assert_eq!(
            contents,
            heaplens::Snapshot::load(&after)
                .unwrap()
                .heap("arena")
                .to_pprof()
        );
        for command in [
            &["show", &after, "--view=memory"][..],
            &["diff", &before, &after, "--memory"],
        ] {
            assert_has(&printed(run(command)), &["Rust heap"]);
        }
    });
}

#[test]
fn show_lists_waste() {
    let depot = "../tracker/tests/fixtures/depot-v1.heaplens";
    assert_has(
        &printed(run(&["show", depot, "--view=waste"])),
        &[
            "Depot.backlog: Vec<u128>",
            "unused capacity: 3 of 100,000 elements in use",
            "`shrink_to_fit`",
            "Depot.tokens: Bytes buffer",
            "Event takes 328 B and could take 16 B; 10 of 1,000 are Inspected",
        ],
    );
    let all = json(&printed(run(&["show", depot, "--view=waste", "--json"])));
    let rows = all["rows"].as_array().unwrap().iter();
    let sum: u64 = rows.map(|row| row["bytes"].as_u64().unwrap()).sum();
    assert_eq!(all["bytes"], sum);
    assert_eq!(all["by_kind"]["unused_buffer"], 50 * (8192 - 16));
    for (file, cause) in [(AFTER, "references(true)"), (TRACED, "no figures of waste")] {
        assert_has(&complaint(run(&["show", file, "--view=waste"])), &[cause]);
    }
}

#[test]
fn show_and_diff_list_tasks() {
    let [before, after] =
        ["-before", ""].map(|end| format!("../tracker/tests/fixtures/relay-v1{end}.heaplens"));
    let stuck = "relay::forward  /relay/src/main.rs:29  on tokio::sync::oneshot::Receiver";
    assert_has(
        &printed(run(&["show", &after, "--view=tasks"])),
        &[
            "tasks: 15, of which 10 can never be woken",
            stuck,
            "message: String 10.0 kB",
            "finished but never joined",
            "on tokio::sync::Notify (Relay.ready)",
        ],
    );
    assert_has(
        &printed(run(&["diff", &before, &after])),
        &["+6, growing by", stuck],
    );

    let listed = json(&printed(run(&[
        "show",
        &after,
        "--view=tasks",
        "--json",
        "--top=1",
    ])));
    assert_eq!(
        (&listed["kind"], &listed["count"]),
        (&"tasks".into(), &3.into())
    );
    assert_eq!(listed["rows"].as_array().unwrap().len(), 1);
    assert_eq!(listed["rows"][0]["can_never_wake"], true);

    for (file, cause) in [(AFTER, "references(true)"), (TRACED, "did not read tasks")] {
        assert_has(&complaint(run(&["show", file, "--view=tasks"])), &[cause]);
    }
}
