//! Projects that have never heard of heaplens.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::{Project, failed_tests};
use crate::support::{self, assert_has, ended_with};

const LOSE: &str = "std::mem::forget(std::hint::black_box(vec![1u8; 100]))";

fn manifest(name: &str, edition: u32, rest: &str) -> String {
    format!("[package]\nname = '{name}'\nedition = '{edition}'\n{rest}")
}

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| match fs::read(&path) {
        Ok(bytes) => [(path, bytes)].into(),
        Err(_) => contents(&path),
    });
    files.collect()
}

#[test]
fn every_kind_of_test_in_a_workspace_is_a_leak_test() {
    let sections = "[dev-dependencies]\ntokio = { version = '1', features = ['macros', 'rt'] }\n\
                    [[test]]\nname = 'own'\nharness = false\n[workspace]\nmembers = ['derive', 'old']";
    let bad = format!("#[test] fn bad_in_NAME() {{ {LOSE} }}");
    let old = format!("/// ```\n/// {LOSE};\n/// ```\npub fn old() {{}}");
    let files = [
        ("Cargo.toml", &*manifest("untouched", 2024, sections)),
        ("src/lib.rs", include_str!("../sources/plain_library.rs")),
        ("tests/own.rs", "fn main() {}"),
        ("tests/outside.rs", &bad.replace("NAME", "integration")),
        (
            "derive/Cargo.toml",
            &manifest("derive", 2021, "[lib]\nproc-macro = true"),
        ),
        ("derive/src/lib.rs", &bad.replace("NAME", "macro")),
        ("old/Cargo.toml", &manifest("old", 2015, "")),
        ("old/src/lib.rs", &old),
    ];
    let project = Project::new("untouched", "", &files);
    let before = contents(&project.folder);
    let leaks = heaplens_tests::Scratch::create();
    let summary = |line: &str, code| {
        let output = project.command(line).arg("-o").arg(&*leaks).output();
        support::json(&ended_with(code, output.unwrap()).0)
    };

    let mut expected = vec![
        "bad_in_integration",
        "bad_in_macro",
        "old/src/lib.rs - old (line 1)",
        "src/lib.rs - lose (line 12)",
        "tests::bad_async",
        "tests::bad_generated",
        "tests::bad_panic",
    ];
    let by_cargo = summary("test --workspace --json", 101);
    assert_eq!(failed_tests(&by_cargo), expected);
    assert_eq!(by_cargo["other_failures"], json!(["tests::otherwise"]));
    assert_eq!(
        (&by_cargo["checked"], &by_cargo["passed"]),
        (&json!(12), &json!(6))
    );
    assert_eq!(by_cargo["not_checked"].as_array().unwrap().len(), 1);
    assert_eq!(by_cargo["not_checked"][0]["name"], "tests/own.rs");
    let failures = by_cargo["failures"].as_array().unwrap();
    let generated = failures
        .iter()
        .find(|failure| failure["test"] == expected[5]);
    let parts = [
        "100 B lost",
        "Vec<u8>",
        "untouched::lose  src/lib.rs:24",
        "rerun:    cargo heaplens test",
    ];
    assert_has(generated.unwrap()["message"].as_str().unwrap(), &parts);

    expected.retain(|name| !name.contains("(line"));
    let by_nextest = summary("nextest run --workspace --lib --test outside --json", 100);
    assert_eq!(failed_tests(&by_nextest), expected);
    assert_eq!(by_nextest["other_failures"], json!(["tests::otherwise"]));
    assert_eq!(
        (&by_nextest["checked"], &by_nextest["passed"]),
        (&json!(8), &json!(3))
    );
    assert_eq!(by_nextest["not_checked"], json!([]));

    assert_eq!(summary("test --lib good --json", 0)["checked"], 3);
    // The lock file is ours, which cargo would cut down to this project's packages.
    assert!(contents(&project.folder) == before);
}

#[test]
fn an_allocator_is_wrapped_in_a_module_and_in_a_dependency() {
    let sections = "[dependencies]\ncounting.path = 'counting'\ninstalled.path = 'installed'";
    let tests = |name: &str, allocator: &str| {
        format!(
            "#[test] fn bad_{name}() {{ {LOSE} }}
            #[test] fn good() {{
                assert!({allocator}.sees_an_allocation());
                assert_eq!(file!(), \"tests/{name}.rs\");
                assert!(include_str!(\"../Cargo.toml\").contains(\"wrapped\"));
            }}"
        )
    };
    let module = "#![deny(warnings)]\n#[path = \"../common.rs\"] mod common;\n".to_owned();
    let installed = "[dependencies]\ncounting.path = '../counting'";
    let program = format!("fn main() {{ assert!(installed::A.sees_an_allocation()); {LOSE} }}");
    let files = [
        ("counting/Cargo.toml", &*manifest("counting", 2024, "")),
        (
            "counting/src/lib.rs",
            include_str!("../sources/counting.rs"),
        ),
        (
            "installed/Cargo.toml",
            &manifest("installed", 2015, installed),
        ),
        (
            "installed/src/lib.rs",
            "#![forbid(unsafe_code)]\ncounting::install!(A); // no newline",
        ),
        ("common.rs", "counting::install!(A);"),
        ("tests/module.rs", &(module + &tests("module", "common::A"))),
        ("tests/dependency.rs", &tests("dependency", "installed::A")),
        ("src/main.rs", &program),
    ];
    let project = Project::new("wrapped", sections, &files);
    let summary = support::json(&ended_with(101, project.run("test --json -o leaks")).0);
    assert_eq!(failed_tests(&summary), ["bad_dependency", "bad_module"]);
    assert_eq!(
        (&summary["checked"], &summary["passed"]),
        (&json!(4), &json!(2))
    );
    let (_, log) = ended_with(0, project.run("test -o leaks good"));
    assert!(!log.contains("Compiling"), "{log}");

    project.write("common.rs", "counting::install!(A); broken");
    assert_has(
        &ended_with(101, project.run("test -o leaks")).1,
        &["--> tests/../common.rs:1"],
    );
    let (out, _) = ended_with(0, project.run("run -o logs"));
    assert_has(&out, &["wrapped::main  src/main.rs:1"]);
}

#[test]
fn the_users_settings_keep_working_and_their_build_stays_fresh() {
    let config = "[build]\nrustflags = ['--cfg=flagged']\nrustc-wrapper = './wrapper'\n\
                  [target.'cfg(unix)']\nrunner = ['env', 'RUNNER=yes']";
    let source = r#"
        #![allow(unexpected_cfgs)]
        fn main() {
            assert!(cfg!(all(flagged, wrapped)) && std::env::var("RUNNER").is_ok());
            println!("{} {}", env!("SCRIPT"), file!());
        }
        #[test] fn good() { main() }"#;
    let files = [
        (".cargo/config.toml", config),
        ("wrapper", "#!/bin/sh\nexec \"$@\" --cfg=wrapped"),
        (
            "build.rs",
            r#"fn main() { println!("cargo::rustc-env=SCRIPT=scripted") }"#,
        ),
        ("src/main.rs", source),
    ];
    let project = Project::new("configured", "", &files);
    fs::set_permissions(project.path("wrapper"), fs::Permissions::from_mode(0o755)).unwrap();
    let plain_build = || ended_with(0, project.cargo("build").output().unwrap()).1;
    assert_has(&plain_build(), &["Compiling configured"]);
    assert_has(
        &ended_with(0, project.run("run")).0,
        &["scripted src/main.rs"],
    );
    assert_has(&ended_with(0, project.run("test")).0, &["1 test checked"]);
    let log = plain_build();
    assert!(!log.contains("Compiling"), "{log}");

    fs::remove_file(project.path("Cargo.lock")).unwrap();
    ended_with(0, project.run("test"));
    assert!(!project.folder.join("Cargo.lock").exists());
}

#[test]
fn a_release_build_has_lines_and_malloc_is_tracked_on_request() {
    let source = "unsafe extern \"C\" { safe fn malloc(size: usize) -> usize; }\n\
                  #[test] fn bad() {\nstd::hint::black_box(malloc(4321));\n}";
    let profile = "[profile.release]\nlto = true\nstrip = true\ndebug = false";
    let project = Project::new("released", profile, &[("src/lib.rs", source)]);
    ended_with(0, project.run("test --lib --release -o leaks"));
    let (out, _) = ended_with(101, project.run("test --lib --release --native -o leaks"));
    assert_has(
        &out,
        &["4,321 B lost", "released::bad  src/lib.rs:3", "--native"],
    );
    ended_with(0, project.run("test --lib --release -o leaks"));
}

#[test]
fn what_cannot_take_the_tracker_runs_unchanged_and_is_named() {
    let source = "#[core::prelude::v1::global_allocator]\n\
                  static A: std::alloc::System = std::alloc::System;\n\
                  fn main() {}\n#[test] fn good() {}";
    let project = Project::new("stubborn", "", &[("src/main.rs", source)]);
    // The second time, cargo builds nothing.
    for _ in 0..2 {
        let (out, log) = ended_with(2, project.run("test -o leaks"));
        assert_has(
            &out,
            &[
                "1 test passed",
                "not checked:",
                "global_allocator",
                "  src/main.rs",
            ],
        );
        assert_has(&log, &["nothing was checked"]);
    }
    let (_, log) = ended_with(2, project.run("run -o logs"));
    assert_has(&log, &["stubborn has no tracker", "global_allocator"]);

    project.write(
        "src/main.rs",
        &format!("fn main() {{}}\n#[test] fn bad() {{ {LOSE} }}"),
    );
    let mut command = project.command("test -o leaks");
    let (out, _) = ended_with(
        2,
        command.env("HEAPLENS_REFERENCES", "off").output().unwrap(),
    );
    assert_has(
        &out,
        &["0 tests checked", "HEAPLENS_REFERENCES", "  stubborn/bad"],
    );
}

#[test]
fn an_allocator_gets_only_the_programs_calls_and_none_before_its_constructor() {
    let source = include_str!("../sources/capped.rs");
    let project = Project::new("capped", "", &[("src/lib.rs", source)]);
    let line = "test --lib --json -o leaks -- --test-threads=1";
    let summary = support::json(&ended_with(101, project.run(line)).0);
    assert_eq!(failed_tests(&summary), ["bad"]);
    assert_eq!(summary["passed"], 2);
}

#[test]
fn no_verdict_is_lost_to_an_exit_a_cleared_environment_or_a_namesake() {
    let same = format!("#[test] fn same() {{ {LOSE} }}");
    let early = format!(
        "#[test] fn a() {{ for (name, _) in std::env::vars_os() {{ unsafe {{ std::env::remove_var(name) }} }} }}
        #[test] fn b() {{ {LOSE} }}
        #[test] fn c() {{ std::process::exit(0) }}"
    );
    let doctests = format!(
        "/// ```should_panic\n/// {LOSE}; panic!();\n/// ```\n\
         /// ```compile_fail,E0001\n/// let _: u8 = ();\n/// ```\npub fn f() {{}}\n"
    );
    let files = [
        ("src/lib.rs", &*(doctests + &same)),
        ("src/main.rs", &format!("fn main() {{}}\n{same}")),
        ("tests/early.rs", &early),
    ];
    let project = Project::new("awkward", "", &files);
    let summary = |targets: &str, code| {
        let line = format!("test {targets} --json -o leaks -- --test-threads=1");
        support::json(&ended_with(code, project.run(&line)).0)
    };
    assert_eq!(
        failed_tests(&summary("--lib --bins", 101)),
        ["same", "same"]
    );
    let early = summary("--test early", 1);
    assert_eq!(failed_tests(&early), ["b"]);
    assert_eq!(early["not_checked"][0]["name"], "early/c");
    let doctests = summary("--doc", 1);
    assert_eq!(failed_tests(&doctests), ["src/lib.rs - f (line 1)"]);
    assert_eq!(
        (&doctests["passed"], &doctests["success"]),
        (&json!(1), &json!(false))
    );
}
