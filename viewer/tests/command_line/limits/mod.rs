//! What the program reads, at and past each limit, with little memory and time.

mod snapshots;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Output;
use std::thread;

use heaplens_tests::{Scratch, capped};

use crate::support::*;

const MEBIBYTES: u64 = 256;
/// For the tests that fill the longest tables, which `tests/soak` runs.
const MANY_MEBIBYTES: u64 = 4096;

const TIMELINE_START: &str = "{\"format\":\"heaplens-timeline\",\"version\":1,\"run\":\"a\",\
                              \"program\":\"a\",\"pid\":1,\"started_unix_ms\":0}\n";

fn run_in(mebibytes: u64, arguments: &[&str]) -> Output {
    capped(&heaplens(arguments), mebibytes).output().unwrap()
}

#[track_caller]
fn assert_refused(output: Output, cause: &str) {
    let error = complaint(output);
    assert_has(&error, &[cause]);
    assert_eq!(error.lines().count(), 1, "{error}");
}

/// Takes no room on disk beyond `start`.
fn sparse(path: &str, start: &[u8], length: u64) {
    let mut file = File::create(path).unwrap();
    file.write_all(start).unwrap();
    file.set_len(length).unwrap();
}

#[test]
fn no_input_is_read_without_end() {
    let folder = Scratch::create();
    let [output, failure] = ["output", "failure.txt"].map(|name| path_in(&folder, name));
    std::os::unix::fs::symlink("/dev/zero", &failure).unwrap();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap().to_string();
    let (zero, out) = ("/dev/zero", &*output);
    for (arguments, cause) in [
        (&["show", zero][..], "not a regular file"),
        (&["diagnose", zero], "not a regular file"),
        (
            &["symbolize", AFTER, "--debug-file", zero, "-o", out],
            "not a regular file",
        ),
        (&["report", &failure, "-o", out], "the limit of 16 MiB"),
        (
            &["snapshot", &address, "--token-file", zero, "-o", out],
            "the limit of 16 MiB",
        ),
    ] {
        assert_refused(run_in(MEBIBYTES, arguments), cause);
    }
}

#[test]
fn a_size_has_64_bits() {
    let diff = |size: &str| {
        run_in(
            MEBIBYTES,
            &[
                "diff",
                BEFORE,
                AFTER,
                "--allow-incomplete",
                "--fail-above",
                size,
            ],
        )
    };
    ended_with(0, diff(&u64::MAX.to_string()));
    for size in ["18446744073709551616".to_owned(), "9".repeat(130_000)] {
        assert_has(&complaint(diff(&size)), &["does not fit in 64 bits"]);
    }
}

fn diagnose(mebibytes: u64, lines: &str) -> Output {
    let folder = Scratch::create();
    let path = path_in(&folder, "a.timeline");
    fs::write(&path, [TIMELINE_START, lines].concat()).unwrap();
    run_in(mebibytes, &["diagnose", &path])
}

#[test]
fn a_timeline_is_read_up_to_its_limits() {
    let line = |bytes: usize| format!("{{\"type\":\"new\"}}{}\n", " ".repeat(bytes - 15));
    let nested = "[".repeat(1_000_000) + "\n";
    ended_with(0, diagnose(MEBIBYTES, &line(1 << 20)));
    ended_with(0, diagnose(MEBIBYTES, &"\n".repeat(999_999)));
    for (lines, cause) in [
        (line((1 << 20) + 1), "1048576 bytes in a line"),
        ("\n".repeat(1_000_000), "1000000 lines"),
        (nested, "corrupt in line 2"),
        (samples(500_000), "out of memory"),
        (others(500), "out of memory"),
    ] {
        assert_refused(diagnose(MEBIBYTES, &lines), cause);
    }

    let folder = Scratch::create();
    let path = path_in(&folder, "a.timeline");
    for (length, cause) in [(256 << 20, "in a line"), ((256 << 20) + 1, "in a timeline")] {
        sparse(&path, TIMELINE_START.as_bytes(), length);
        assert_refused(run_in(MEBIBYTES, &["diagnose", &path]), cause);
    }
}

fn samples(count: u64) -> String {
    let counters = |at| format!("{{\"heap_bytes\":{}}}", at * 1000 + at % 7 * 9000);
    let line = |at| {
        format!(
            "{{\"type\":\"sample\",\"ms\":{at}00,\"counters\":{}}}\n",
            counters(at)
        )
    };
    (1..=count).map(line).collect()
}

fn others(thousands: usize) -> String {
    let others = [r#"{"pid":1,"name":"","counters":{}}"#; 1000].join(",");
    format!("{{\"type\":\"sample\",\"ms\":1,\"counters\":{{}},\"others\":[{others}]}}\n")
        .repeat(thousands)
}

#[test]
#[ignore = "takes a minute"]
fn the_longest_timeline_is_diagnosed() {
    let (diagnosis, _) = ended_with(1, diagnose(MANY_MEBIBYTES, &samples(500_000)));
    assert_has(&diagnosis, &["heap-leak", "36.0 MB per hour"]);
    ended_with(0, diagnose(MANY_MEBIBYTES, &others(500)));
    assert_refused(
        diagnose(MANY_MEBIBYTES, &samples(500_001)),
        "500000 samples",
    );
    assert_refused(diagnose(MANY_MEBIBYTES, &others(501)), "of other processes");
}

/// Asks a server that sends `start`, and then `filler` for as long as it can.
fn download(start: &[u8], filler: u8) -> Output {
    let folder = Scratch::create();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap().to_string();
    thread::scope(|scope| {
        scope.spawn(|| {
            let (mut client, _) = server.accept().unwrap();
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            lines.take_while(|line| !line.is_empty()).for_each(drop);
            let _ = client.write_all(start);
            while client.write_all(&[filler; 1 << 16]).is_ok() {}
        });
        run_in(
            MEBIBYTES,
            &["snapshot", &address, "-o", &path_in(&folder, "file")],
        )
    })
}

#[test]
fn an_answer_is_read_up_to_its_limits() {
    let head = |bytes: usize| format!("HTTP/1.0 200 OK\r\nA: {}\r\n\r\n", "b".repeat(bytes - 24));
    let answer = |bytes, body: &[u8]| [head(bytes).as_bytes(), body].concat();
    let snapshot = fs::read(AFTER).unwrap();
    ended_with(0, download(&answer(64 << 10, &snapshot), 0));
    let stating = |bytes: u64| answer(30, &snapshots::header(bytes - 40, 0, 0));
    for (start, cause) in [
        (
            answer((64 << 10) + 1, &snapshot),
            "the limit is 65536 bytes",
        ),
        (Vec::new(), "the limit is 65536 bytes"),
        (b"HTTP/1.0 500 Oh\r\n\r\n".to_vec(), "it answered 500"),
        (answer(30, &[]), "not a heaplens snapshot"),
        (stating(2 << 30), "out of memory"),
        (stating((2 << 30) + 1), "2147483648 bytes in a file"),
    ] {
        assert_refused(download(&start, b'a'), cause);
    }
}

/// An ELF file whose `.debug_info` starts at its end, and is stored as it is or with zlib.
#[cfg(all(target_pointer_width = "64", target_endian = "little"))]
fn elf(length: u64, is_compressed: bool) -> Vec<u8> {
    let words = |words: &[u64]| {
        words
            .iter()
            .flat_map(|word| word.to_le_bytes())
            .collect::<Vec<_>>()
    };
    let (names, names_at, data_at) = (b"\0.debug_info\0\0\0\0", 256, 272);
    let (flags, stored) = if is_compressed {
        (0x800, length / 1000)
    } else {
        (0, length)
    };
    [
        b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec(),
        // An executable with three sections from offset 64, whose names are in the second.
        words(&[
            1 << 32 | 2,
            0,
            0,
            64,
            64 << 32,
            1 << 48 | 3 << 32 | 64 << 16,
        ]),
        words(&[0; 8]),
        words(&[3 << 32, 0, 0, names_at, names.len() as u64, 0, 1, 0]),
        words(&[1 << 32 | 1, flags, 0, data_at, stored, 0, 1, 0]),
        names.to_vec(),
        words(&[1, length, 1]),
    ]
    .concat()
}

#[test]
#[cfg(all(target_pointer_width = "64", target_endian = "little"))]
fn a_debug_file_is_read_up_to_its_limit() {
    let folder = Scratch::create();
    let [path, output] = ["debug", "output"].map(|name| path_in(&folder, name));
    for is_compressed in [false, true] {
        for (length, cause) in [
            (4 << 30, "no build id"),
            ((4 << 30) + 1, "bytes in a section"),
        ] {
            sparse(&path, &elf(length, is_compressed), 5 << 30);
            let symbolize = ["symbolize", AFTER, "--debug-file", &path, "-o", &output];
            assert_refused(run_in(MEBIBYTES, &symbolize), cause);
        }
    }
}
