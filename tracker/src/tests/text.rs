//! What the text shows, hides and merges.

use super::heaps::Run;

const START: &str = "_start > main > std::rt::lang_start@/rustc/abc/library/std/src/rt.rs:9";
const PUSH: &str = "alloc::vec::Vec<T>::push@/rustc/abc/library/alloc/src/vec/mod.rs:7";
const ALLOCATE: &str = "alloc::alloc::alloc > __rustc::__rust_alloc@src/main.rs:1";

/// The lines after the heading.
fn body(text: &str) -> &str {
    text.split_once("\n\n").unwrap().1
}

#[test]
fn own_frame_comes_first_and_look_alikes_merge() {
    let mut run = Run::new(1, 1);
    run.stored.heap.label = Some("busy".into());
    let callers = format!("{START} > app::main@src/main.rs:4 > app::load@src/load.rs:20");
    for (line, size) in [(1, 30_000), (2, 12_000)] {
        let parse = format!("json::parse@/c/registry/src/x/json-1.0/src/lib.rs:{line}");
        run.allocate(&format!("{callers} > {parse} > {PUSH} > {ALLOCATE}"), size);
    }
    run.allocate(
        &format!("{START} > std::io::stdout > {PUSH} > {ALLOCATE}"),
        35_000,
    );
    let heap = run.snapshot();
    assert_eq!(
        heap.to_string(),
        "snapshot 1 \"busy\": 77.0 kB in 3 blocks live
covers the whole process; pid 71, 1.5 s into the run; native memory is not tracked

  42.0 kB  2 blocks  app::load  src/load.rs:20
                       via  json::parse
                       from app::main  src/main.rs:4
  35.0 kB   1 block  std::io::stdout
                       via  alloc::vec::Vec<T>::push"
    );
    let full = format!("{heap:#}");
    assert_eq!(
        full.matches("at __rustc::__rust_alloc  src/main.rs:1")
            .count(),
        3,
        "{full}"
    );
    assert!(
        full.contains("push  library/alloc/src/vec/mod.rs:7"),
        "{full}"
    );
    assert!(
        full.contains("at json::parse  json-1.0/src/lib.rs:2"),
        "{full}"
    );
}

#[test]
fn symbols_alone_find_the_own_frame() {
    let mut run = Run::new(1, 1);
    run.allocate(
        "main > shop::main > shop::load > json::parse > alloc::raw_vec::finish_grow",
        8,
    );
    assert!(body(&run.snapshot().to_string()).starts_with("  8 B  1 block  shop::load\n"));
}

#[test]
fn unnamed_sites_stay_apart_past_the_allocators_frames() {
    let mut run = Run::new(1, 1);
    for caller in ["0xa0", "0xb0"] {
        run.allocate(
            &format!("{caller} > 0x8 > 0x7 > 0x6 > 0x5 > 0x4 > 0x3 > 0x2 > 0x1"),
            8,
        );
    }
    let text = run.snapshot().to_string();
    assert!(
        text.contains("from app+0xa0") && text.contains("from app+0xb0"),
        "{text}"
    );
}

#[test]
fn length_is_bounded_and_the_rest_is_summed() {
    let mut run = Run::new(1, 1);
    for size in 1..=40 {
        run.allocate(&format!("app::f{size}{}", "é".repeat(5000)), size);
    }
    let heap = run.snapshot();
    let text = heap.to_string();
    assert!(
        text.ends_with("  and 30 more sites: 465 B in 30 blocks"),
        "{text}"
    );
    assert!(text.lines().all(|line| line.chars().count() < 200));
    assert!(format!("{heap:.39}").ends_with("  and 1 more site: 1 B in 1 block"));
}

#[test]
fn nothing_is_missing_beyond_where_musl_starts_a_thread() {
    for (stack, is_truncated) in [
        ("... > start > app::work", false),
        ("... > libc_start_main_stage2 > main > app::main", false),
        ("... > qsort > app::compare", true),
        ("... > start@engine/start.c:4 > app::work", true),
        ("app::main > ... > start > app::work", true),
    ] {
        let mut run = Run::new(1, 1);
        let before = run.snapshot();
        run.allocate(stack, 8);
        let after = run.snapshot();
        let diff = after.diff(&before);
        let answers = [
            after.sites().next().unwrap().is_truncated(),
            diff.sites().next().unwrap().is_truncated(),
            after
                .to_string()
                .contains("frames of this stack are missing"),
            after.to_folded().contains("[frames missing]"),
        ];
        assert_eq!(answers, [is_truncated; 4], "{stack}");
    }
}

#[test]
fn gaps_and_advice_are_stated() {
    let mut run = Run::new(1, 1);
    let before = run.snapshot();
    run.allocate("app::main > ... > app::deep", 8);
    let gaps = &mut run.stored.heap.gaps;
    (gaps.pauses, gaps.missed_allocations, gaps.missed_frees) = (2, 3, 1);
    run.stored.names.advice = Some("build with debug = true".into());
    let after = run.snapshot();
    assert!(
        after
            .sites()
            .all(|site| site.is_truncated() && site.frames().count() == 2)
    );
    for text in [after.to_string(), after.diff(&before).to_string()] {
        for expected in [
            "incomplete: tracking was paused 2 times",
            "incomplete: 3 allocations could not be recorded",
            "incomplete: 1 free could not be recorded",
            "note: build with debug = true",
            "some frames of this stack are missing",
        ] {
            assert!(text.contains(expected), "no {expected:?} in {text}");
        }
    }
}

#[test]
fn a_diff_shows_growth_replacement_and_shrinkage() {
    let mut run = Run::new(1, 1);
    let old = [
        ("app::queue", 64),
        ("app::cache", 5000),
        ("app::table", 100),
    ]
    .map(|(stack, size)| run.allocate(stack, size));
    let before = run.snapshot();
    old.into_iter().for_each(|address| run.free(address));
    for (stack, size) in [("app::queue", 64), ("app::leak", 700), ("app::table", 200)] {
        run.allocate(stack, size);
    }
    assert_eq!(
        run.snapshot().diff(&before).to_string(),
        "-4,200 B in 0 blocks from snapshot 1 (5,164 B) to snapshot 2 (964 B)
covers the whole process; allocated in between and still live: 964 B in 3 blocks

grew:
  +700 B  +1 block  app::leak
  +100 B  0 blocks  app::table
                      (new: 200 B in 1 block; older blocks were freed)

new and still live, at sites that freed at least as much:
  64 B  1 block  app::queue

shrank:
  -5,000 B  -1 block  app::cache"
    );
}

#[test]
fn control_characters_are_spelled_out() {
    let mut run = Run::new(1, 1);
    let before = run.snapshot();
    run.stored.heap.label = Some("a\x1b[2J\nb\u{202e}".into());
    run.stored.names.advice = Some("c\x07".into());
    run.allocate("app::f\r\u{9b}@src/\x1b.rs:1 > lib::g\x08", 8);
    let after = run.snapshot();
    let diff = after.diff(&before);
    let frames: String = after
        .sites()
        .flat_map(|site| site.frames())
        .map(|frame| frame.to_string())
        .collect();
    for text in [
        format!("{after}"),
        format!("{after:#}"),
        format!("{diff}"),
        frames,
    ] {
        assert!(
            text.chars().all(|c| c == '\n' || (' '..='~').contains(&c)),
            "{text:?}"
        );
        assert!(text.contains(r"app::f\r\u{9b}  src/\u{1b}.rs:1"), "{text}");
    }
    assert!(
        after
            .to_string()
            .starts_with(r#"snapshot 2 "a\u{1b}[2J\nb\u{202e}": "#)
    );
}
