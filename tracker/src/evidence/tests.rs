use super::invocation::{Invocation, Runner};
use super::*;

#[test]
fn any_name_becomes_one_component() {
    for (name, expected) in [
        ("tests::größe::r#match", "tests.größe.r#match"),
        ("../../etc", "_.._.._etc_"),
        ("..", "_.._"),
        ("", "__"),
        ("a b\n\u{1b}\\c", "a_b___c"),
        ("aux::works", "_aux.works_"),
    ] {
        assert_eq!(file_name(name), expected);
    }
    let [first, second] = ["1", "2"].map(|end| file_name(&("é".repeat(300) + end)));
    assert!(first.len() <= MAX_NAME_BYTES && first != second);
}

#[cfg(unix)]
#[test]
fn a_shell_reads_a_quoted_word_back() {
    for word in ["plain::name", "r#match", "it's $(true) `true` *", "", "~"] {
        let script = format!("printf %s {}", quoted(word));
        let mut shell = std::process::Command::new("sh");
        let output = shell.args(["-c", &script]).output().unwrap();
        assert_eq!(output.stdout, word.as_bytes());
    }
}

const METADATA: &str = r#"{
    "target_directory": "/app/target", "build_directory": "/builds",
    "workspace_default_members": ["app"],
    "packages": [
        {"name": "app", "targets": [
            {"kind": ["lib"], "name": "app", "src_path": "/app/src/lib.rs"},
            {"kind": ["bin"], "name": "app", "src_path": "/app/src/main.rs"},
            {"kind": ["test"], "name": "a-b", "src_path": "/app/tests/a-b.rs"}]},
        {"name": "part", "targets": [
            {"kind": ["cdylib", "rlib"], "name": "part", "src_path": "/app/part/src/lib.rs"}]}]}"#;
const HASH: &str = "0123456789abcdef";

fn invocation(line: &str) -> Option<Invocation> {
    let runner = if line.starts_with("nextest") {
        Runner::Nextest
    } else {
        Runner::Cargo
    };
    Invocation::parse(runner, &line.split(' ').collect::<Vec<_>>(), "/app".into())
}

/// A test of the package `app`, in the new layout below `folder`.
fn build(folder: &str, name: &str, line: &str) -> Build {
    let path = format!("{folder}/build/app/{HASH}/out/{name}-{HASH}");
    Build {
        layout: Layout::at(path.as_ref()),
        package: Some("app".to_owned()),
        invocation: invocation(line),
        workspace: heaplens_analysis::model::json::from_slice(METADATA.as_bytes()),
    }
}

fn arguments(build: &Build, runner: Runner, source: &str) -> String {
    let words = command::arguments(build, runner, Some(source.as_ref()));
    words.unwrap().join(" ")
}

#[test]
fn what_decides_the_build_is_repeated_and_nothing_else() {
    for (line, expected) in [
        ("t --tests slow -j 2 -- --release", "-p app --test a-b"),
        (
            "test -qrpapp -F=x",
            "-p app --test a-b --release --features x",
        ),
        (
            "--color never -Zx test --config=a=b -m c",
            "-p app --test a-b -Z x --config a=b --manifest-path c",
        ),
        ("test --workspace --lib", "--test a-b --workspace"),
        (
            "test -p app -p part",
            "--test a-b --package app --package part",
        ),
        ("test -p *", "--test a-b --package *"),
    ] {
        let build = build("/builds/debug", "a_b", line);
        let found = arguments(&build, Runner::Cargo, "tests/a-b.rs");
        assert_eq!(found, format!("test {expected}"), "{line}");
    }
    let build = build("/builds/x", "a_b", "nextest r -Eprefix --cargo-profile x");
    let expected = "nextest run -p app --test a-b --cargo-profile x";
    assert_eq!(arguments(&build, Runner::Nextest, "any.rs"), expected);
}

#[test]
fn targets_of_one_name_all_run_unless_the_source_tells_which() {
    let build = build("/builds/debug", "app", "test");
    for (source, expected) in [
        ("src/main.rs", "test -p app --bin app"),
        (
            "src/orders.rs",
            "test -p app --lib --bin app --no-fail-fast",
        ),
    ] {
        assert_eq!(arguments(&build, Runner::Cargo, source), expected);
    }
}

#[test]
fn a_command_line_that_hides_the_options_gives_a_marked_guess() {
    for line in ["my-alias test", "bench", "nextest run --archive-file=a"] {
        assert!(invocation(line).is_none(), "{line}");
    }
    let triple = format!("{}-some-system", env::consts::ARCH);
    let build = build(&format!("/builds/{triple}/fast"), "a_b", "my-alias");
    assert_eq!(build.layout.root(), Some("/builds".as_ref()));
    for (runner, start) in [
        (Runner::Cargo, "test -p app --test a-b --profile"),
        (
            Runner::Nextest,
            "nextest run -p app --test a-b --cargo-profile",
        ),
    ] {
        let expected = format!("{start} fast --target {triple}");
        assert_eq!(arguments(&build, runner, "any.rs"), expected);
    }
    let line = command::rerun(&build, None, None).unwrap();
    assert!(line.ends_with("# add the features that you used"), "{line}");
}

#[test]
fn a_copied_test_has_no_profile_and_a_program_no_command() {
    let copy = Layout::at(format!("/nowhere/fast/deps/app-{HASH}").as_ref());
    assert_eq!((copy.kind, copy.profile()), (Kind::Test, None));
    let mut program = build("/builds/debug", "app", "test");
    program.layout = Layout::at("/nowhere/app".as_ref());
    assert_eq!(command::rerun(&program, None, None), None);
}
