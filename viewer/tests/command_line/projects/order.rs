//! `cargo heaplens order`

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use heaplens_inspect::os::signal::send_signal;

use super::Project;
use crate::support::*;

const STEP_COUNT: usize = 256;

/// It has 2 MB of functions, and calls one in each 128 kB.
fn source() -> String {
    let mut source = include_str!("../sources/steps.rs").to_owned();
    for number in 0..STEP_COUNT {
        source += &format!(
            "#[unsafe(naked)] extern \"C\" fn step_{number:03}_() {{
                std::arch::naked_asm!(\"ret\", \".space 8192, {number}\")
            }}\n"
        );
    }
    let names: Vec<_> = (0..STEP_COUNT)
        .map(|number| format!("step_{number:03}_"))
        .collect();
    source
        + &format!(
            "static STEPS: [extern \"C\" fn(); {STEP_COUNT}] = [{}];",
            names.join(", ")
        )
}

fn project(name: &str) -> Project {
    Project::new(
        name,
        "[profile.dev]\nstrip = true",
        &[("src/main.rs", &source())],
    )
}

/// Without ptrace or lld, all there is to test is that the message says what to do.
fn is_refused(output: &Output) -> bool {
    let log = String::from_utf8_lossy(&output.stderr);
    let lacks_lld = !cfg!(target_arch = "x86_64") && log.contains("It takes lld");
    let is_refused = log.contains("ptrace is refused") || lacks_lld;
    if is_refused {
        let remedies = ["ptrace_scope=1", "--cap-add SYS_PTRACE", "-fuse-ld=lld"];
        assert!(remedies.iter().any(|remedy| log.contains(remedy)), "{log}");
        assert_eq!(output.status.code(), Some(2));
    }
    is_refused
}

/// The numbers of the steps in an ordering file.
fn steps(project: &Project, file: &str) -> Vec<usize> {
    let text = fs::read_to_string(project.path(file)).unwrap();
    let number = |line: &str| line.split_once("step_")?.1.get(..3)?.parse().ok();
    text.lines().filter_map(number).collect()
}

fn usual_steps() -> Vec<usize> {
    (0..STEP_COUNT).step_by(16).rev().collect()
}

fn wait_until(is_so: impl Fn() -> bool) {
    let mut pauses = (0..30_000).map(|_| std::thread::sleep(Duration::from_millis(10)));
    assert!(pauses.any(|()| is_so()));
}

#[test]
fn the_order_of_first_calls_cuts_resident_code_and_lasts_until_an_edit() {
    let project = project("ordered-steps");
    let output = project.run("order --json");
    if is_refused(&output) {
        return;
    }
    let (out, log) = ended_with(0, output);
    assert_eq!(log.matches("done\n").count(), 3);
    assert_eq!(steps(&project, "ordered-steps.order"), usual_steps());
    let outcome = json(&out);
    let resident = |side: &str| outcome[side]["resident_pages"].as_u64().unwrap();
    assert!(
        outcome["gain"] == true && resident("after") * 4 < resident("before") * 3,
        "{out}"
    );
    let faults = |side: &str| outcome[side]["code_faults"].as_u64();
    match (faults("before"), faults("after")) {
        (Some(before), Some(after)) => assert!(after < before, "{out}"),
        _ => assert_has(&log, &["faults are not counted"]),
    }

    let (out, _) = ended_with(0, project.run("order --merge other"));
    assert_has(
        &out,
        &[
            "from 2 runs",
            "resident code fell by",
            "--symbol-ordering-file=",
        ],
    );
    assert_eq!(
        steps(&project, "ordered-steps.order"),
        [usual_steps(), vec![5]].concat()
    );

    // The lines that it prints do order the user's own build.
    project.write(".cargo/config.toml", outcome["config"].as_str().unwrap());
    let (out, log) = ended_with(0, project.run("order"));
    assert_has(&log, &["linked in the file's order already"]);
    assert_has(&out, &["from 1 run", "resident pages"]);

    assert_has(&ended_with(0, project.run("order --check")).0, &["has all"]);
    project.write("src/main.rs", &source().replace("step_016_", "renamed"));
    let stale = ["has gone stale", "no longer has 1 of"];
    assert_has(&ended_with(1, project.run("order --check")).0, &stale);

    let (_, log) = ended_with(2, project.run("order -o Cargo.toml"));
    assert_has(
        &log,
        &["Cargo.toml: it was not written by `cargo heaplens order`"],
    );
}

#[test]
fn the_ordered_program_has_the_features_that_the_workspace_gives_it() {
    let manifest =
        |name: &str, rest: &str| format!("[package]\nname = '{name}'\nedition = '2024'\n{rest}");
    let main = "fn main() { println!(\"{} {}\", dep::has_feature(), cfg!(flagged)) }";
    let project = Project::new(
        "unified-steps",
        "",
        &[
            (
                "Cargo.toml",
                "[workspace]\nresolver = '3'\nmembers = ['app', 'other']",
            ),
            (
                ".cargo/config.toml",
                "build.rustflags = ['--cfg=flagged', '-Aunexpected_cfgs']",
            ),
            (
                "app/Cargo.toml",
                &manifest("unified-steps", "[dependencies]\ndep.path = '../dep'"),
            ),
            ("app/src/main.rs", main),
            (
                "other/Cargo.toml",
                &manifest(
                    "other",
                    "[dependencies]\ndep = { path = '../dep', features = ['x'] }",
                ),
            ),
            ("other/src/lib.rs", ""),
            ("dep/Cargo.toml", &manifest("dep", "[features]\nx = []")),
            (
                "dep/src/lib.rs",
                "pub fn has_feature() -> bool { cfg!(feature = \"x\") }",
            ),
        ],
    );
    let output = project.run("order");
    if !is_refused(&output) {
        let (out, _) = ended_with(0, output);
        let runs: Vec<_> = out.lines().take(3).collect();
        assert!(
            runs[0].starts_with("true ") && runs == [runs[0]; 3],
            "{out}"
        );
    }
}

#[test]
fn code_that_fits_in_what_the_kernel_maps_at_once_has_no_gain() {
    // Without `std`, it has one page of code.
    let source = "#![no_std] #![no_main]
        #[link(name = \"c\")] unsafe extern \"C\" {}
        #[panic_handler] fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }
        #[unsafe(no_mangle)] extern \"C\" fn main() -> i32 { 3 }";
    let profile = "[profile.dev]\npanic = 'abort'";
    let output = Project::new("tiny-steps", profile, &[("src/main.rs", source)]).run("order");
    if !is_refused(&output) {
        let (out, log) = ended_with(3, output);
        assert_has(&log, &["tiny-steps exited with code 3"]);
        assert!(
            out.contains("no gain") && !out.contains("rustflags"),
            "{out}"
        );
    }
}

#[test]
fn threads_children_signals_and_input_work_as_they_do_untraced() {
    let project = project("busy-steps");
    let mut command = project.command("order busy");
    let piped = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"words").unwrap();
    let output = child.wait_with_output().unwrap();
    if is_refused(&output) {
        return;
    }
    let (out, _) = ended_with(0, output);
    let each_run = "signal 5\nsignal 40\nchild 0, exit status: 0, read \"words\"\n";
    assert!(out.starts_with(&each_run.repeat(3)), "{out}");
    assert_eq!(
        steps(&project, "busy-steps.order"),
        [usual_steps(), vec![1, 2]].concat()
    );

    let (_, log) = ended_with(0, project.run("order daemon"));
    assert_has(&log, &["a child of busy-steps still runs"]);
    project.write("go", "");
    wait_until(|| project.files("", ".survived").len() == 3);
}

#[test]
fn a_crash_or_an_interrupt_is_named_and_leaves_no_process() {
    let project = project("ended-steps");
    let output = project.run("order crash");
    if is_refused(&output) {
        return;
    }
    let crash = "ended-steps was ended by SIGABRT, so ended-steps.order was not written";
    assert_has(&ended_with(128 + 6, output).1, &[crash]);
    let panic = "exited with code 101, so ended-steps.order was not written";
    assert_has(&ended_with(101, project.run("order panic")).1, &[panic]);
    assert!(project.files("", ".order").is_empty());

    let serve = |mut command: Command, signal| {
        let piped = command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let (mut child, mut id) = (piped.spawn().unwrap(), String::new());
        BufReader::new(child.stdout.as_mut().unwrap())
            .read_line(&mut id)
            .unwrap();
        send_signal(child.id(), signal);
        let output = child.wait_with_output().unwrap();
        let state = || fs::read_to_string(format!("/proc/{}/stat", id.trim()));
        wait_until(|| state().map_or(true, |state| state.contains(") Z ")));
        output
    };
    serve(project.command("order serve"), 9);
    assert!(project.files("", ".order").is_empty());
    let (out, log) = ended_with(128 + 15, serve(project.command("order serve"), 15));
    assert_has(&log, &["interrupted, so the file has the calls until then"]);
    assert_has(&out, &["--symbol-ordering-file="]);
    assert_eq!(steps(&project, "ended-steps.order"), usual_steps());
}
