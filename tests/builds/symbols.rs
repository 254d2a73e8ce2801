//! However a program is built, its report has names or one line that says how to get them.

use heaplens_tests::Linkage;

use crate::leaky::Leaky;

/// The lines that tell the user what to change in the build.
fn advice(report: &str) -> Vec<&str> {
    let names_a_setting = |line: &&str| {
        ["debug =", "strip =", "split-debuginfo"]
            .iter()
            .any(|s| line.contains(s))
    };
    report.lines().filter(names_a_setting).collect()
}

#[track_caller]
fn assert_demangled(report: &str) {
    let is_hash = |part: &str| {
        let digits = part.strip_prefix('h').and_then(|rest| rest.get(..16));
        digits.is_some_and(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()))
    };
    assert!(!report.split("::").any(is_hash), "{report}");
    for mangling in ["_ZN", "_RN", "$LT$", "program[", ".llvm."] {
        assert!(!report.contains(mangling), "{report}");
    }
}

/// The first frame shown is the leaking line, in a function that was inlined into the next.
#[track_caller]
fn assert_fully_named(program: &Leaky, report: &str) {
    let mut frames = report.lines().filter(|line| line.contains(".rs:"));
    let (first, second) = (frames.next().unwrap_or(""), frames.next().unwrap_or(""));
    assert!(
        first.contains("inlined_helper") && first.contains(&program.leaking_line),
        "{report}"
    );
    assert!(second.contains("growing_site"), "{report}");
    assert_eq!(advice(report), [""; 0], "{report}");
    assert_demangled(report);
}

#[track_caller]
fn assert_build_is_fully_named(flags: &[&str]) {
    let program = Leaky::build(flags);
    assert_fully_named(&program, &program.report(&[]));
}

#[track_caller]
fn assert_functions_and_advice(report: &str) {
    assert!(report.contains("program::growing_site"), "{report}");
    assert_eq!(advice(report).len(), 1, "{report}");
    assert_demangled(report);
}

#[test]
fn full_debug_info() {
    assert_build_is_fully_named(&["-Cdebuginfo=2"]);
}

#[test]
fn limited_debug_info() {
    assert_build_is_fully_named(&["-Cdebuginfo=1"]);
}

#[test]
fn line_tables_only() {
    assert_build_is_fully_named(&["-Cdebuginfo=line-tables-only"]);
}

/// What cargo does for `debug = 0`.
#[test]
fn no_debug_info() {
    assert_functions_and_advice(&Leaky::build(&["-Cdebuginfo=0", "-Cstrip=debuginfo"]).report(&[]));
}

#[test]
fn debug_info_only_in_dependencies() {
    assert_functions_and_advice(&Leaky::build(&["-Cdebuginfo=0"]).report(&[]));
}

#[test]
fn stripped() {
    let program = Leaky::build(&["-Cdebuginfo=2", "-Cstrip=symbols"]);
    let report = program.report(&[]);
    assert!(
        matches!(advice(&report)[..], [line] if line.contains("strip")),
        "{report}"
    );

    // Stacks without names are still kept apart.
    let snapshot = program.snapshot(3);
    let largest: Vec<_> = snapshot.sites().take(2).map(|site| site.bytes()).collect();
    assert_eq!(largest, [30_000, 5000]);
    assert_eq!(advice(&snapshot.to_string()), advice(&report));
}

#[test]
fn split_debug_info_packed() {
    assert_build_is_fully_named(&["-Cdebuginfo=2", "-Csplit-debuginfo=packed"]);
}

#[test]
fn split_debug_info_unpacked() {
    assert_build_is_fully_named(&["-Cdebuginfo=2", "-Csplit-debuginfo=unpacked"]);
}

#[test]
#[cfg(target_os = "linux")]
fn compressed_debug_info() {
    let compress = "-Clink-arg=-Wl,--compress-debug-sections=zlib";
    assert_build_is_fully_named(&["-Cdebuginfo=2", compress]);
}

#[test]
fn panic_abort() {
    assert_build_is_fully_named(&["-Cdebuginfo=2", "-Cpanic=abort"]);
}

#[test]
fn v0_names() {
    assert_build_is_fully_named(&["-Cdebuginfo=2", "-Csymbol-mangling-version=v0"]);
}

#[test]
fn not_position_independent() {
    assert_build_is_fully_named(&["-Cdebuginfo=2", "-Crelocation-model=static"]);
}

#[test]
#[ignore = "builds heaplens once more: `tests/optimised` runs it"]
fn fat_lto_with_panic_abort() {
    let flags = [
        "-Cdebuginfo=line-tables-only",
        "-Copt-level=3",
        "-Clto=fat",
        "-Cpanic=abort",
    ];
    let program = Leaky::build_edited(Linkage::Lto, &flags, |source| source);
    assert_fully_named(&program, &program.report(&[]));
}

#[test]
fn the_binary_deleted_while_it_runs() {
    let program = Leaky::build(&["-Cdebuginfo=2"]);
    let report = program.report(&["delete-self"]);
    assert!(!program.executable.exists());
    assert_fully_named(&program, &report);
}

#[test]
fn the_binary_rebuilt_while_it_runs() {
    let program = Leaky::build(&["-Cdebuginfo=2"]);
    let rename = |source: String| source.replace("growing_site", "renamed_site");
    let rebuilt = Leaky::build_edited(Linkage::Dev, &["-Cdebuginfo=2"], rename);
    let report = program.report(&["replace-self", rebuilt.executable.to_str().unwrap()]);
    assert_fully_named(&program, &report);
    assert!(
        program.report(&[]).contains("renamed_site"),
        "the binary was not replaced"
    );
}
