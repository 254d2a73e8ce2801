//! `watch` and `snapshot`, on processes and servers that the tests start.

use std::hint::black_box;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::{fs, thread};

use cargo_heaplens::files::load_runs;
use heaplens::{Counter, Monitor, Snapshot};
use heaplens_inspect::os::signal::send_signal;
use heaplens_tests::{Scratch, isolated};

use crate::support::*;

/// A process that knows nothing of heaplens, and runs until its input is closed.
fn untracked_process() -> Child {
    Command::new("cat").stdin(Stdio::piped()).spawn().unwrap()
}

#[test]
fn watch_ends_cleanly_with_its_process_an_interrupt_or_its_time() {
    for ending in ["exit", "interrupt", "time"] {
        let (folder, mut target) = (Scratch::create(), untracked_process());
        let (logs, id) = (path_in(&folder, "logs"), target.id().to_string());
        let mut command = heaplens(&["watch", &id, "-o", &logs, "--json", "--interval=100ms"]);
        command.args((ending == "time").then_some("--for=1s"));
        let command = command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut watch = command.spawn().unwrap();
        let samples = || load_runs(logs.as_ref()).map_or(0, |runs| runs.timelines[0].samples.len());
        while samples() < 2 && watch.try_wait().unwrap().is_none() {
            thread::sleep(std::time::Duration::from_millis(20));
        }
        match ending {
            // It is not waited for yet, so it stays as a zombie.
            "exit" => drop(target.stdin.take()),
            "interrupt" => send_signal(watch.id(), 2),
            _ => {}
        }
        let (out, log) = ended_with(0, watch.wait_with_output().unwrap());
        assert_eq!(log.contains("has exited"), ending == "exit", "{log}");
        assert!(json(&out)["diagnoses"][0]["kind"].is_string());
        let timeline = load_runs(logs.as_ref()).unwrap().timelines.remove(0);
        assert_eq!(timeline.samples[0].counters.get(Counter::Threads), Some(1));
        assert_eq!(timeline.samples[0].counters.get(Counter::HeapBytes), None);
        assert!(target.wait().unwrap().success());
    }
}

#[test]
fn a_process_that_cannot_answer_is_named_and_left_alone() {
    let (folder, mut target) = (Scratch::create(), untracked_process());
    let (output, id) = (path_in(&folder, "output"), target.id().to_string());
    // Above any limit on process ids.
    let nobody = "99999999";
    for (command, id) in [("snapshot", &*id), ("snapshot", nobody), ("watch", nobody)] {
        let error = complaint(run(&[command, id, "-o", &output]));
        assert!(error.contains(id) && error.lines().count() == 1, "{error}");
    }
    assert_eq!(fs::read_dir(&*folder).unwrap().count(), 0);
    assert!(target.wait().unwrap().success());
}

#[test]
fn snapshot_asks_a_process_or_its_endpoint() {
    isolated(|| {
        let folder = Scratch::create();
        let (file, token) = (path_in(&folder, "now.heaplens"), path_in(&folder, "token"));
        let monitor = Monitor::new().dir(folder.join("logs"));
        monitor.listen("0").token("secret").start().unwrap();
        let url = format!("http://{}", Monitor::address().unwrap());
        let _block = black_box(vec![0u8; 7_654_321]);
        fs::write(&token, "\u{feff}secret\r\n").unwrap();

        let ask = |program: &str| heaplens(&["snapshot", program, "-o", &file, "--json"]);
        let error = complaint(ask(&url).output().unwrap());
        assert_has(&error, &["401", "token"]);
        for command in [
            &mut ask(&std::process::id().to_string()),
            ask(&std::process::id().to_string()).arg("--references"),
            ask(&url).env("HEAPLENS_TOKEN", "secret"),
            ask(&url[7..]).args(["--token-file", &token, "--references"]),
        ] {
            let answer = json(&printed(command.output().unwrap()));
            let heap = Snapshot::load(&file).unwrap();
            assert_eq!(answer["bytes"], heap.bytes());
            assert_eq!(heap.sites().next().unwrap().bytes(), 7_654_321);
            let wants_references = command
                .get_args()
                .any(|argument| argument == "--references");
            assert_eq!(heap.has_references(), wants_references);
            fs::remove_file(&file).unwrap();
        }
    });
}

#[test]
fn a_wrong_answer_gets_one_line_and_leaves_the_output_alone() {
    let folder = Scratch::create();
    let file = path_in(&folder, "kept");
    fs::write(&file, "kept").unwrap();
    let cut = [b"HTTP/1.1 200 OK\r\n\r\n", &fs::read(AFTER).unwrap()[..100]].concat();
    for (answer, cause) in [
        (
            &b"HTTP/1.1 200 OK\r\n\r\n<html>"[..],
            "not a heaplens snapshot",
        ),
        (&cut, "truncated"),
        (
            b"HTTP/1.1 200 OK\r\nContent-Length: 9999999999\r\n\r\n",
            "larger",
        ),
        (b"HTTP/1.1 200 OK\r\nContent-Length: -1\r\n\r\n", "not HTTP"),
        (b"HTTP/1.1 2000 OK\r\n\r\n", "it answered 2000"),
        (
            b"HTTP/1.1 502 Bad Gateway\r\n\r\nno\x1b[2J\nmore",
            r"502 Bad Gateway: no\u{1b}",
        ),
        (b"220 mail\r\n", "not HTTP"),
        (b"", "no answer within"),
    ] {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = server.local_addr().unwrap().to_string();
        let timeout = if answer.is_empty() { "200ms" } else { "100s" };
        let error = thread::scope(|scope| {
            scope.spawn(|| {
                let (client, _) = server.accept().unwrap();
                let lines = BufReader::new(&client).lines().map_while(Result::ok);
                lines
                    .take_while(|line| answer.is_empty() || !line.is_empty())
                    .for_each(drop);
                let _ = (&client).write_all(answer);
            });
            complaint(run(&[
                "snapshot",
                &address,
                "-o",
                &file,
                "--timeout",
                timeout,
            ]))
        });
        assert_has(&error, &[&address, cause]);
        assert_eq!(error.lines().count(), 1, "{error}");
    }
    for (program, cause) in [
        ("shop", "process id"),
        ("https://", "curl"),
        ("http://a:b@", "token"),
    ] {
        assert_has(
            &complaint(run(&["snapshot", program, "-o", &file])),
            &[cause],
        );
    }
    assert_eq!(fs::read_to_string(&file).unwrap(), "kept");
}

#[test]
fn long_work_shows_progress_on_a_terminal_and_nowhere_else() {
    let folder = Scratch::create();
    let (id, logs) = (std::process::id().to_string(), path_in(&folder, "logs"));
    let watch = ["watch", &id, "-o", &logs, "--for=2s"];
    // `script` gives it a terminal.
    let mut script = Command::new("script");
    script.args([
        "-qec",
        &format!("'{PROGRAM}' '{}'", watch.join("' '")),
        "/dev/null",
    ]);
    let screen = heaplens_tests::run(script.envs([("TERM", "xterm"), ("NO_COLOR", "1")]));
    assert_has(&screen, &["Sampling", "undecided"]);
    assert!(
        !screen.contains("\x1b[1m") && !screen.contains("\x1b[3"),
        "{screen:?}"
    );
    let (_, log) = ended_with(0, run(&watch));
    assert!(!log.contains("Sampling") && !log.contains('\x1b'), "{log}");
}

#[inline(never)]
fn reserved() -> Vec<u8> {
    std::hint::black_box(Vec::with_capacity(1_000_000_000))
}

#[inline(never)]
fn touched() -> Vec<u8> {
    std::hint::black_box(vec![1; 20_000_000])
}

/// Every other page is read, so the kernel lists them in many runs.
#[inline(never)]
fn only_read() -> Vec<u8> {
    let block = std::hint::black_box(vec![0; 60_000_000]);
    assert!(block.iter().step_by(8192).all(|&byte| byte == 0));
    block
}

#[test]
fn the_memory_view_tells_a_reserved_block_from_a_touched_one() {
    isolated(|| {
        // The kernel merges their mappings, and gives one figure for all.
        let (folder, _blocks) = (Scratch::create(), [reserved(), touched(), only_read()]);
        let file = path_in(&folder, "large.heaplens");
        heaplens::snapshot().save(&file).unwrap();
        let snapshot = json(&printed(run(&["show", &file, "--view=memory", "--json"])));
        let large_blocks = |function: &str| {
            let mut sites = snapshot["sites"].as_array().unwrap().iter();
            let name = format!("command_line::processes::{function}");
            let site = sites
                .find(|site| site["own_frame"]["function"] == *name)
                .unwrap();
            ["bytes", "resident_bytes"].map(|key| site["large_blocks"][key].as_u64().unwrap())
        };
        assert_eq!(large_blocks("touched"), [20_000_000; 2]);
        // Its header may have made a huge page resident.
        assert!(matches!(
            large_blocks("reserved"),
            [1_000_000_000, ..5_000_000]
        ));
        assert!(matches!(large_blocks("only_read"), [_, ..5_000_000]));
        assert_has(
            &printed(run(&["show", &file, "--view=memory"])),
            &[
                "of 1.00 GB in 1 block  command_line::processes::reserved",
                "20.0 MB  of 20.0 MB in 1 block",
            ],
        );
    });
}
