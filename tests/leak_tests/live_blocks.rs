//! What is lost fails a test, and what is held does not.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hint::black_box;
use std::io::Write;
use std::rc::Rc;
use std::sync::{LazyLock, Mutex};

use regex::Regex;

use crate::support::{ends, fails, harness, lose, must_fail, only, passes};

static NAMES: Mutex<Vec<String>> = Mutex::new(Vec::new());
thread_local!(static SCRATCH: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });

#[heaplens::test]
fn what_is_freed_passes() {
    let before = heaplens::snapshot();
    drop(black_box(vec![String::from("gone"); 10]));
    assert_eq!(heaplens::snapshot().diff(&before).bytes(), 0);
}

#[heaplens::test]
fn first_use_of_lazy_statics_passes() {
    static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[a-z]+[0-9]{2}").unwrap());
    static MAP: LazyLock<Mutex<HashMap<u32, String>>> = LazyLock::new(Mutex::default);
    assert!(WORD.is_match("route66"));
    MAP.lock().unwrap().insert(1, "one".into());
    std::io::stdout().flush().unwrap();
    black_box(std::thread::current());
}

#[test]
fn lazy_statics_pass_as_the_first_test_of_a_process() {
    let test = "live_blocks::first_use_of_lazy_statics_passes";
    passes(&mut only(test), &[]);
    passes(only(test).arg("--nocapture"), &[]);
}

#[heaplens::test]
fn what_a_thread_local_holds_passes() {
    SCRATCH.with_borrow_mut(|scratch| scratch.resize(500, 1));
}

must_fail! {
    ["leak: 1,234 B lost", "Vec<u8>", "support::lose", "leak_tests/support.rs:"],
    #[heaplens::test]
    fn a_forgotten_block() {
        lose(1234);
    }
}

must_fail! {
    ["leak: 4,000 B lost"],
    #[heaplens::test]
    fn a_block_whose_address_is_all_over_the_stack() {
        let address = Box::into_raw(Box::new([0u8; 4000]));
        black_box([address; 2000]);
    }
}

struct Node(RefCell<Option<Rc<Node>>>);

must_fail! {
    ["leak: 64 B lost", "cycle      Rc<Node> -> Rc<Node> -> (the first again)"],
    #[heaplens::test]
    fn a_cycle() {
        let first = Rc::new(Node(RefCell::new(None)));
        let second = Rc::new(Node(RefCell::new(Some(first.clone()))));
        *first.0.borrow_mut() = Some(black_box(second));
    }
}

must_fail! {
    ["leak: 77 B lost"],
    #[heaplens::test]
    fn a_loss_beside_held_blocks_and_output() {
        println!("some output");
        NAMES.lock().unwrap().push("held".repeat(1000));
        lose(77);
    }
}

#[heaplens::test(strict)]
fn strict_passes_what_only_prints() {
    struct Nested;
    impl std::fmt::Display for Nested {
        fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            write!(out, "{:>5000}", 1)
        }
    }
    println!("{}", black_box(1));
    eprintln!("{Nested}");
}

#[test]
fn strict_passes_what_prints_without_capture() {
    let mut test = only("live_blocks::strict_passes_what_only_prints");
    passes(test.arg("--nocapture"), &[]);
}

must_fail! {
    ["still held", "held by    static leak_tests::live_blocks::NAMES"],
    #[heaplens::test(strict)]
    fn strict_with_a_static() {
        NAMES.lock().unwrap().push("held".into());
    }
}

must_fail! {
    ["leak: 500 B still held", "held by    thread-local", "SCRATCH"],
    #[heaplens::test(strict)]
    fn strict_with_a_thread_local() {
        SCRATCH.with_borrow_mut(|scratch| scratch.resize(500, 1));
    }
}

must_fail! {
    ["leak: 3,000 B lost"],
    #[heaplens::test]
    fn a_formatter_that_leaks_while_it_is_printed() {
        struct Leaky;
        impl std::fmt::Display for Leaky {
            fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let mut buffer = Vec::new();
                write!(buffer, "{}", black_box("x".repeat(3000))).unwrap();
                std::mem::forget(black_box(buffer));
                out.write_str("leaky")
            }
        }
        println!("{Leaky}");
    }
}

must_fail! {
    ["cannot judge this test: tracking was paused"],
    #[heaplens::test]
    fn a_pause() {
        heaplens::pause();
        heaplens::resume();
    }
}

#[test]
fn without_a_graph_survivors_give_one_visible_notice() {
    let mut tests = harness();
    tests.env("HEAPLENS_REFERENCES", "off").args([
        "--exact",
        "live_blocks::a_forgotten_block::planted",
        "live_blocks::strict_with_a_static::planted",
        "live_blocks::first_use_of_lazy_statics_passes",
    ]);
    let output = ends(&mut tests, "3 passed; 0 failed", &[]);
    assert_eq!(output.matches("blocks outlive a test").count(), 1);
    assert_eq!(output.matches("heaplens: not checked: ").count(), 3);
}

/// The journal is how the command line learns of it.
#[test]
fn without_a_graph_a_test_that_leaves_blocks_is_not_checked_wherever_they_are() {
    for test in [
        "live_blocks::a_forgotten_block::planted",
        "threads::a_leak_in_a_thread_that_stays_when_the_test_is_alone::planted",
        "destructors::planted::loses",
    ] {
        let folder = heaplens_tests::Scratch::create();
        let journal = folder.join("journal");
        std::fs::write(&journal, "").unwrap();
        let mut command = only(test);
        command.env("HEAPLENS_REFERENCES", "off");
        let notice = format!("heaplens: not checked: {test}");
        passes(command.env("HEAPLENS_JOURNAL", &journal), &[&notice]);
        let entries = std::fs::read_to_string(journal).unwrap();
        let entry = format!(r#"{{"unchecked":"{test}""#);
        assert!(entries.contains(&entry), "{entries}");
    }
}

#[test]
fn without_a_graph_output_gives_no_notice() {
    let mut test = only("live_blocks::strict_passes_what_only_prints");
    let output = passes(test.env("HEAPLENS_REFERENCES", "off"), &[]);
    assert!(!output.contains("heaplens:"));
}

#[test]
fn a_wrong_setting_of_references_is_no_pass() {
    let mut test = only("live_blocks::a_forgotten_block::planted");
    fails(
        test.env("HEAPLENS_REFERENCES", "of"),
        &["HEAPLENS_REFERENCES"],
    );
}
