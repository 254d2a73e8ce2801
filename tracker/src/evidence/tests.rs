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
    assert!(first.len() <= NAME_BYTES && first != second);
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

#[test]
fn this_binary_is_recognised() {
    let build = Build::at(&env::current_exe().unwrap(), None);
    assert_eq!(build.package.as_deref(), Some("heaplens"));
    assert_eq!(build.target, "heaplens");
    let command = command::rerun(&build, Runner::Cargo, Some("a::b")).unwrap();
    assert!(
        command.contains("cargo test -p heaplens --lib"),
        "{command}"
    );
    assert!(command.contains("tracking"), "{command}");
    assert!(command.contains(" -- --exact a::b"), "{command}");
}

#[test]
fn each_runner_has_its_own_flag_for_a_profile() {
    let mut build = Build::at(Path::new("/nowhere/server-0123456789abcdef"), None);
    build.profile = Some("fast".to_owned());
    for (runner, expected) in [
        (Runner::Cargo, "cargo test --profile fast"),
        (Runner::Nextest, "cargo nextest run --cargo-profile fast"),
    ] {
        let command = command::rerun(&build, runner, None).unwrap();
        assert!(command.ends_with(expected), "{command}");
    }
    let program = Build::at(Path::new("/nowhere/server"), None);
    assert_eq!(command::rerun(&program, Runner::Cargo, None), None);
}
