//! Help, colour, progress and pipes.

use heaplens_tests::Scratch;

use crate::support::*;

#[test]
fn every_subcommand_has_help_with_examples_and_json() {
    let help = printed(run(&["--help"]));
    for name in
        "run test show diff report export watch diagnose snapshot symbolize faults order".split(' ')
    {
        assert_has(&help, &[&format!("\n  {name} "), "Exit codes"]);
        let example = format!("Examples:\n  cargo heaplens {name}");
        let help = printed(run(&["heaplens", name, "--help"]));
        assert_has(&help, &[&example, "--json", "--color"]);
    }
}

#[test]
fn colour_follows_the_option_and_the_environment() {
    let diff = |variables: &[&str], options: &[&str]| {
        let mut command = heaplens(&["diff", BEFORE, AFTER]);
        command.envs(variables.iter().map(|name| (name, "1")));
        printed(command.args(options).output().unwrap())
    };
    let (plain, painted) = (diff(&[], &[]), diff(&["CLICOLOR_FORCE"], &[]));
    assert!(!plain.contains('\x1b'));
    assert_has(&painted, &["\x1b[31m+20.0 kB\x1b[0m", "\x1b[32m-50.0 kB"]);
    assert_eq!(anstream::adapter::strip_str(&painted).to_string(), plain);
    assert_eq!(diff(&["CLICOLOR_FORCE", "NO_COLOR"], &[]), plain);
    assert_eq!(diff(&["CLICOLOR_FORCE"], &["--color=never"]), plain);
    assert_eq!(diff(&[], &["--color", "always"]), painted);
    json(&diff(&["CLICOLOR_FORCE"], &["--json"]));
    assert_eq!(
        diff(&["CLICOLOR_FORCE"], &["--markdown"]),
        diff(&[], &["--markdown"])
    );
}

#[test]
fn colour_changes_no_text() {
    for arguments in [
        &["show", AFTER][..],
        &["show", AFTER, "--all-frames"],
        &["show", AFTER, "--view=types"],
        &["show", AFTER, "--view=instances"],
        &[
            "diff",
            BEFORE,
            AFTER,
            "--fail-above=1GB",
            "--allow-incomplete",
        ],
    ] {
        let painted = printed(run(&[arguments, &["--color=always"]].concat()));
        assert!(painted.starts_with("\x1b[1m"), "{painted}");
        let stripped = anstream::adapter::strip_str(&painted).to_string();
        assert_eq!(stripped, printed(run(arguments)));
    }
}

#[test]
fn names_cannot_steer_the_terminal() {
    let folder = Scratch::create();
    let [before, after] = hostile_pair(&folder);
    for arguments in [
        &["show", &after][..],
        &["show", &after, "--all-frames"],
        &["show", &after, "--view=types"],
        &["show", &after, "--view=instances"],
        &["show", &after, "--view=instances", "--json"],
        &["diff", &before, &after],
        &["diff", &before, &after, "--json"],
        &["export", &after, "--format=json"],
        &["export", &after, "--format=folded"],
    ] {
        let text = printed(run(arguments));
        assert_has(&text, &["odd</details>"]);
        let is_raw = text.contains(['\x1b', '\u{9b}']) || text.contains("\n# b");
        assert!(!is_raw, "{text}");
    }
    let document = json(&printed(run(&["show", &after, "--json"])));
    assert_eq!(document["label"], HOSTILE);
    let error = complaint(run(&["show", HOSTILE]));
    assert!(error.lines().count() == 1 && !error.contains(['\x1b', '\u{9b}']));
}

#[test]
fn a_closed_pipe_is_no_error_and_hides_no_verdict() {
    for (arguments, code) in [
        (&["show", AFTER][..], 0),
        (&["show", AFTER, "--color=always"], 0),
        (&["show", AFTER, "--json"], 0),
        (&["export", AFTER, "--format=pprof"], 0),
        (&["--help"], 0),
        (&["diff", BEFORE, AFTER, "--fail-above=1"], 1),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = heaplens(arguments).stdout(writer).output().unwrap();
        assert_eq!(ended_with(code, output).1, "");
    }
}

#[test]
#[cfg(not(target_os = "linux"))]
fn faults_and_order_refuse_other_systems() {
    for name in ["faults", "order"] {
        assert_has(&complaint(run(&[name])), &["works only on Linux"]);
    }
}
