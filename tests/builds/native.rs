//! `track_native!` in each way of linking, against Valgrind.

use std::path::Path;
use std::process::Command;

use heaplens_tests::{Linkage, Scratch, compile_program, fixture, repetitions, run};

/// Builds the C and the C++ fixture in `folder`, as objects and as one shared library.
fn compile_libraries(folder: &Path) {
    for (compiler, source, object) in [("cc", "leaks.c", "c.o"), ("c++", "leaks.cpp", "cpp.o")] {
        let mut compile = Command::new(compiler);
        compile.args(["-g", "-O0", "-fPIC", "-c", "-o", object]);
        run(compile.arg(fixture(source)).current_dir(folder));
    }
    let arguments = ["-shared", "c.o", "cpp.o", "-o", "libleaks.so"];
    run(Command::new("c++").args(arguments).current_dir(folder));
}

#[test]
fn leaked_bytes_equal_valgrinds_however_the_library_is_linked() {
    let scratch = Scratch::create();
    compile_libraries(&scratch);
    let link = |file: &str| format!("-Clink-arg={}", scratch.join(file).display());
    let shared = [link("libleaks.so")];
    let statically = [link("c.o"), link("cpp.o"), "-Clink-arg=-lstdc++".to_owned()];
    let build = |linkage, libraries: &[String], flags: &[&str]| {
        let program = scratch.join("program");
        let flags: Vec<_> = libraries
            .iter()
            .map(String::as_str)
            .chain(flags.iter().copied())
            .collect();
        compile_program(&fixture("native.rs"), &program, linkage, &flags);
        program
    };

    let plain = build(Linkage::Dev, &shared, &["--cfg=plain"]);
    let verdict = run(Command::new("valgrind").arg("--leak-check=full").arg(plain));
    let (_, lost) = verdict.split_once("definitely lost: ").expect(&verdict);
    let lost = lost.lines().next().unwrap().replace(',', "");
    assert!(lost.ends_with(" in 14 blocks"), "{verdict}");

    let builds = [
        (Linkage::Dev, &shared[..], &["-g"][..]),
        (Linkage::Dev, &statically, &["-g"]),
        (Linkage::Lto, &shared, &["-O", "-Clto=fat"]),
    ];
    // The last takes a minute to link.
    for (linkage, libraries, flags) in builds.into_iter().take(repetitions(2, 3)) {
        let report = run(&mut Command::new(build(linkage, libraries, flags)));
        assert!(
            report.starts_with(&format!("left: {lost}\n")),
            "Valgrind: {lost}\n{report}"
        );
        for function in ["each_kind", "lose_with_new", "on_own_thread"] {
            assert!(
                report.contains(&format!("block  {function}  "))
                    || report.contains(&format!("block   {function}  ")),
                "{report}"
            );
        }
    }
}
