//! `fixtures/toolchain.rs` as other toolchains build and start it. What this one cannot make is
//! edited into the program's debug info.

#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]

mod edited;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use heaplens_tests::{Linkage, Scratch, compile_program, fixture, outcome, run, target_folder};

use self::edited::Edited;

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let (scratch, path) = (Scratch::create(), target_folder().join("tmp/toolchain"));
    fs::rename(compile(&scratch, &[]), &path).unwrap();
    path
});

fn compile(folder: &Path, flags: &[&str]) -> PathBuf {
    let (program, flags) = (folder.join("program"), [&["--test", "-g"], flags].concat());
    compile_program(&fixture("toolchain.rs"), &program, Linkage::Dev, &flags);
    program
}

fn results(tests: &mut Command) -> String {
    let evidence = Scratch::create();
    tests.envs([("RUST_TEST_THREADS", "1"), ("RUST_BACKTRACE", "0")]);
    outcome(tests.env("CARGO_TARGET_DIR", &*evidence)).1
}

#[track_caller]
fn assert_right(tests: &mut Command) {
    let output = results(tests);
    let source = fs::read_to_string(fixture("toolchain.rs")).unwrap();
    let line = source
        .lines()
        .position(|line| line.ends_with("allocating line."));
    let allocated = output
        .lines()
        .find(|line| line.contains("allocated  program::handle "));
    let place = format!("toolchain.rs:{}", line.unwrap() + 1);
    assert!(
        allocated.is_some_and(|line| line.ends_with(&place)),
        "{output}"
    );
    for part in [
        "2 passed; 3 failed",
        "passes_printing ... ok",
        "passes_with_an_integer_for_a_pointer ... ok",
        "2,002 B lost",
        "Rc<Node>.next",
        "Arc<Peer>.other",
        "4 B per iteration",
    ] {
        assert!(output.contains(part), "no `{part}` in\n{output}");
    }
}

fn printed_by(program: &str, arguments: &[&str]) -> String {
    run(Command::new(program).args(arguments)).trim().to_owned()
}

#[test]
fn this_toolchain() {
    assert_right(&mut Command::new(&*PROGRAM));
}

#[test]
fn a_standard_library_in_a_distributions_folder() {
    let version = printed_by("rustc", &["-vV"]);
    let commit = version
        .lines()
        .find_map(|line| line.strip_prefix("commit-hash: "));
    let (mut program, official) = (Edited::of(&PROGRAM), format!("/rustc/{}", commit.unwrap()));
    let debians = format!("{:0<1$}", "/usr/src/rustc-1.", official.len());
    // A distribution's own toolchain needs no edit.
    program.replace(&official, &debians);
    assert!(program.has("/usr/src/rustc-1."));
    assert_right(&mut program.command());
}

#[test]
fn rc_and_arc_in_other_modules() {
    let mut program = Edited::of(&PROGRAM);
    for path in [
        std::any::type_name::<std::rc::Rc<()>>(),
        std::any::type_name::<std::sync::Arc<()>>(),
    ] {
        let (parent, module) = path.rsplit_once("::").unwrap().0.rsplit_once("::").unwrap();
        let other = module.replace('c', "z");
        program.rename_module(module, &other);
        for form in [&format!("{parent}::M::"), "M.rs\0"] {
            assert!(program.replace(&form.replace('M', module), &form.replace('M', &other)) > 0);
        }
    }
    assert_right(&mut program.command());
}

#[test]
fn usize_as_another_name_for_u64() {
    let mut program = Edited::of(&PROGRAM);
    program.make_usize_a_typedef();
    assert_right(&mut program.command());
}

#[test]
fn a_layout_that_heaplens_misreads_gives_no_verdict_and_names_the_toolchain() {
    let mut program = Edited::of(&PROGRAM);
    assert!(program.replace("cap\0", "max\0") > 0);
    let output = results(&mut program.command());
    let version = printed_by("rustc", &["-V"]).replace("rustc", "rustc version");
    let refusal = format!("not trusted with this toolchain ({version}): heaplens misreads a `Vec`");
    // Only the test that leaves no block needs no graph.
    assert!(output.contains("1 passed; 4 failed"), "{output}");
    assert_eq!(output.matches(&refusal).count(), 4, "{output}");
}

#[test]
fn a_dynamic_standard_library_is_tracked_or_refused() {
    let folder = Scratch::create();
    let mut tests = Command::new(compile(&folder, &["-Cprefer-dynamic"]));
    tests.env(
        "LD_LIBRARY_PATH",
        printed_by("rustc", &["--print=target-libdir"]),
    );
    let output = results(&mut tests);
    match output.matches("Build without `-C prefer-dynamic`").count() {
        0 => assert_right(&mut tests),
        refusals => assert!(refusals == 5 && output.contains("5 failed"), "{output}"),
    }
}

#[test]
fn a_program_that_is_named_like_the_loader_or_started_through_it() {
    let folder = Scratch::create();
    let renamed = folder.join("ld-linux-tests");
    fs::hard_link(&*PROGRAM, &renamed).unwrap();
    assert_right(&mut Command::new(renamed));

    let headers = printed_by("readelf", &["--program-headers", PROGRAM.to_str().unwrap()]);
    let loader = headers
        .split("interpreter: ")
        .nth(1)
        .unwrap()
        .split(']')
        .next();
    assert_right(Command::new(loader.unwrap()).arg(&*PROGRAM));
}
