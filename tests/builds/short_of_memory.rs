//! Under `ulimit -v` the program goes on, and snapshots say what is missing or are refused. The
//! program is `fixtures/short_of_memory.rs`.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use heaplens_tests::{Scratch, repetitions, run};

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| crate::shared_program("short_of_memory"));

/// What `whole_run` prints under a limit, which must let it end well.
fn whole_run(kibibytes: &str) -> String {
    let (scratch, script) = (
        Scratch::create(),
        r#"ulimit -v "$1" && exec "$0" whole_run"#,
    );
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).arg(&*PROGRAM).arg(kibibytes);
    let output = run(shell.current_dir(&*scratch));
    assert!(output.ends_with("done\n"), "{output}");
    if output.contains("saved: Ok") {
        heaplens::Snapshot::load(scratch.join("heap.heaplens")).unwrap();
    }
    output
}

fn value_of<'a>(name: &str, output: &'a str) -> &'a str {
    let mut lines = output.lines();
    lines
        .find_map(|line| line.strip_prefix(name))
        .expect(output)
}

#[test]
fn a_program_gets_its_result_under_any_limit_that_fits_its_own_memory() {
    let unlimited = whole_run("unlimited");
    let least = value_of("size ", &unlimited).parse::<u64>().unwrap() / 1024 + 64;
    let program = PROGRAM.metadata().unwrap().len() / 1024;
    let steps_to_double = repetitions(1, 16) as f64;
    let extras = (0..).map(|step| (256.0 * (f64::from(step) / steps_to_double).exp2()) as u64);
    let extras = extras.take_while(|&extra| extra < (64 << 10) + 6 * program);
    let outputs: Vec<_> = extras
        .map(|extra| whole_run(&(least + extra).to_string()))
        .collect();

    for output in &outputs {
        assert_eq!(value_of("result ", output), value_of("result ", &unlimited));
    }
    for outcome in [
        "refused: not enough memory",
        "allocations could not be recorded",
        "names were left out",
    ] {
        let is_seen = outputs.iter().any(|output| output.contains(outcome));
        assert!(is_seen, "no `{outcome}` in\n{}", outputs.concat());
    }
    let last = outputs.last().unwrap();
    let lacks_nothing = !last.contains("left out") && !last.contains("incomplete");
    assert!(lacks_nothing && last.contains("program::kept"), "{last}");
}

/// In each of these, one table of the recorder or one kind of capture runs out.
macro_rules! cases {
    ($($(#[$condition:meta])? $name:ident),* $(,)?) => {$(
        #[test]
        $(#[$condition])?
        fn $name() {
            run(Command::new(&*PROGRAM).arg(stringify!($name)));
        }
    )*};
}

cases! {
    first_allocation,
    blocks,
    reallocs,
    stacks,
    frequent_stack,
    totals,
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    unwind_rules,
    deep_stack,
    threads,
    opening_scopes,
    entering_scopes,
    first_mark,
    marks,
    snapshot,
    snapshot_of_a_scope,
    snapshot_with_marks,
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    snapshot_with_references,
}
