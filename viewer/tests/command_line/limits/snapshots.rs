//! Snapshot files, made here from the tags in `docs/file-formats.md`.

use std::io::{Cursor, Read, Write};

use cargo_heaplens::views::{Rows, Selection};
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use flate2::{Compress, Compression, Crc, FlushCompress};
use heaplens_analysis::export::style::Style;
use heaplens_analysis::model::file::decode;
use heaplens_analysis::snapshot::SnapshotData;
use heaplens_inspect::THIS_PROCESS;
use heaplens_simulation::Random;

use super::*;

/// Chunks, each with how often it is repeated.
type Chunks = Vec<(Vec<u8>, u64)>;

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

fn number(tag: u64, value: u64) -> Vec<u8> {
    [varint(tag << 3), varint(value)].concat()
}

fn field(tag: u64, bytes: &[u8]) -> Vec<u8> {
    [&varint(tag << 3 | 2), &varint(bytes.len() as u64), bytes].concat()
}

/// Columns that have one value in all their rows.
fn columns(rows: u64, values: &[(u64, u8)]) -> Vec<u8> {
    let column = |&(tag, value): &(u64, u8)| field(tag, &vec![value; rows as usize]);
    values.iter().map(column).collect::<Vec<_>>().concat()
}

fn checksum(bytes: &[u8]) -> u32 {
    let mut crc = Crc::new();
    crc.update(bytes);
    crc.sum()
}

pub fn header(payload_bytes: u64, content_bytes: u64, payload_checksum: u32) -> Vec<u8> {
    let mut header = b"\x89heaplens\r\n\x1a\x01\0\0\0".to_vec();
    header.extend(payload_bytes.to_le_bytes());
    header.extend(content_bytes.to_le_bytes());
    header.extend(payload_checksum.to_le_bytes());
    header.extend(checksum(&header).to_le_bytes());
    header
}

/// A repeated chunk is compressed once, so a file of gigabytes is made at once.
fn file(chunks: &Chunks) -> Vec<u8> {
    let (mut payload, mut content_bytes) = (Vec::new(), 0);
    for (chunk, times) in chunks {
        let content = [&(chunk.len() as u32).to_le_bytes(), &chunk[..]].concat();
        let mut packed = Vec::with_capacity(content.len() * 2 + 100);
        Compress::new(Compression::new((*times > 1).into()), false)
            .compress_vec(&content, &mut packed, FlushCompress::Full)
            .unwrap();
        payload.extend(packed.repeat(*times as usize));
        content_bytes += content.len() as u64 * times;
    }
    payload.extend(b"\x01\0\0\xff\xff");
    [
        header(payload.len() as u64, content_bytes, checksum(&payload)),
        payload,
    ]
    .concat()
}

fn show(mebibytes: u64, chunks: &Chunks) -> Output {
    let folder = Scratch::create();
    let path = path_in(&folder, "file");
    fs::write(&path, file(chunks)).unwrap();
    run_in(mebibytes, &["show", &path])
}

fn once(chunk: Vec<u8>) -> Chunks {
    vec![(chunk, 1)]
}

/// So many rows, where `chunk` makes a chunk of some.
fn table(rows: u64, chunk: impl Fn(u64) -> Vec<u8>) -> Chunks {
    let chunks = [(50_000, rows / 50_000), (rows % 50_000, 1)];
    let chunks = chunks.into_iter().filter(|chunk| chunk.0 * chunk.1 != 0);
    chunks.map(|(rows, times)| (chunk(rows), times)).collect()
}

fn same_rows(rows: u64, tag: u64, row: &[u8]) -> Chunks {
    table(rows, |rows| field(tag, row).repeat(rows as usize))
}

fn numbered_rows(rows: u64, tag: u64, row: impl Fn(u64) -> Vec<u8>) -> Chunks {
    let ids = |first: u64| first..(first + 20_000).min(rows + 1);
    let chunk = |first| {
        ids(first)
            .map(|id| field(tag, &row(id)))
            .collect::<Vec<_>>()
            .concat()
    };
    (1..=rows)
        .step_by(20_000)
        .map(|first| (chunk(first), 1))
        .collect()
}

/// The most, what of, and a file with so many.
type Limit = (u64, &'static str, fn(u64) -> Chunks);

/// The files have no summary, which is the last thing that is found out about them.
fn try_each(mebibytes: u64, limits: &[Limit]) {
    for (most, of, make) in limits {
        assert_refused(show(mebibytes, &make(*most)), "it has no summary");
        assert_refused(
            show(mebibytes, &make(most + 1)),
            &format!("the limit is {most} {of}"),
        );
    }
}

fn frames(count: u64) -> Vec<u8> {
    field(4, &columns(count, &[(3, 0), (4, 0), (5, 0)]))
}

/// The columns of so many blocks of one byte, which have stack `stack`.
fn blocks(rows: u64, stack: u8) -> Vec<u8> {
    field(
        9,
        &columns(rows, &[(1, 0), (2, 1), (3, stack), (4, 0), (5, 0), (6, 0)]),
    )
}

/// The summary of so many blocks of one byte, and their owner.
fn stating(blocks: u64) -> Vec<u8> {
    let summary = [number(13, blocks), number(14, blocks)].concat();
    [field(2, &summary), field(8, &[])].concat()
}

#[test]
fn a_snapshot_is_read_up_to_its_limits() {
    try_each(
        MEBIBYTES,
        &[
            (1 << 20, "bytes in a chunk", |n| {
                once(field(99, &vec![0; n as usize - 5]))
            }),
            (64 << 10, "bytes in a string", |n| {
                once(columns(n, &[(1, b'a')]))
            }),
            (256, "bytes in a build id", |n| {
                once(field(3, &columns(n, &[(2, 0)])))
            }),
            (100_000, "modules", |n| same_rows(n, 3, &[])),
            (1024, "frames at one address", |n| once(frames(n))),
            (1024, "addresses in a stack", |n| {
                once(field(5, &columns(n, &[(1, 1), (2, 0)])))
            }),
            (1024, "reasons", |n| once(columns(n, &[(18, 0)]))),
            (1024, "other processes", |n| same_rows(n, 30, &number(1, 1))),
            (1 << 61, "live bytes", |n| {
                once(field(22, &[number(1, 1), number(7, n)].concat()))
            }),
            (500_000_000, "references", |n| {
                once([field(19, &[]), number(20, n)].concat())
            }),
        ],
    );
}

#[test]
fn a_preview_is_read_up_to_its_limit() {
    let show = |bytes| {
        let preview = field(16, &columns(bytes, &[(2, b'a')]));
        show(
            MEBIBYTES,
            &once([stating(1), blocks(1, 0), preview].concat()),
        )
    };
    assert_refused(show(1024), "parts of references, but states none");
    assert_refused(show(1025), "the limit is 1024 bytes in a preview");
}

#[test]
fn a_source_file_past_its_limit_is_left_out() {
    let folder = Scratch::create();
    let [snapshot, source, page] =
        ["a.heaplens", "main.rs", "a.html"].map(|name| path_in(&folder, name));
    let tables = [
        field(1, b"app::main"),
        field(1, source.as_bytes()),
        field(4, &columns(1, &[(3, 1), (4, 2), (5, 1)])),
        field(5, &columns(1, &[(1, 1), (2, 1)])),
        stating(1),
        blocks(1, 1),
    ];
    fs::write(&snapshot, file(&once(tables.concat()))).unwrap();
    let report = |bytes| {
        fs::write(&source, "\n".repeat(bytes)).unwrap();
        let arguments = ["report", &snapshot, "--source", "-o", &page];
        ended_with(0, run_in(128, &arguments));
        fs::read(&page).unwrap()
    };
    let without_source = report(0);
    assert!(report(8 << 20) != without_source);
    assert!(report((8 << 20) + 1) == without_source);
}

#[test]
fn what_a_snapshot_states_takes_no_memory() {
    let summary = |tag, value| show(MEBIBYTES, &once(field(2, &number(tag, value))));
    assert_refused(summary(13, 100_000_000), "do not add up");
    assert_refused(summary(13, 100_000_001), "the limit is 100000000 blocks");
    ended_with(0, summary(22, 1 << 30));
    assert_refused(summary(22, (1 << 30) + 1), "bytes between samples");

    let folder = Scratch::create();
    let path = path_in(&folder, "file");
    for (payload_bytes, content_bytes, cause) in [
        ((2 << 30) - 40, 4 << 30, "data after its end"),
        ((2 << 30) - 39, 0, "2147483648 bytes in a file"),
        (0, (4 << 30) + 1, "4294967296 bytes after decompression"),
    ] {
        sparse(&path, &header(payload_bytes, content_bytes, 0), 3 << 30);
        assert_refused(run_in(MEBIBYTES, &["show", &path]), cause);
    }
}

/// Rows of a few bytes, whose field `name` becomes a copy of a long string.
fn copies(table: u64, name: u64) -> Chunks {
    let text = once(columns(64 << 10, &[(1, b'a')]));
    [text, same_rows(10_000, table, &number(name, 1))].concat()
}

#[test]
fn a_bomb_is_refused_when_memory_runs_out() {
    let frames = columns(1024, &[(3, 0), (4, 0), (5, 0)]);
    let location = |address| field(4, &[&number(2, address), &frames[..]].concat());
    for bomb in [
        [
            once(stating(100_000_000)),
            table(100_000_000, |rows| blocks(rows, 0)),
        ]
        .concat(),
        vec![(columns(64 << 10, &[(1, b'a')]), 8000)],
        (1..2000)
            .map(|address| (location(address), 1))
            .collect::<Vec<_>>(),
        same_rows(4_000_000, 19, &[]),
        copies(3, 1),
    ] {
        assert_refused(show(64, &bomb), "out of memory");
    }
    assert_refused(show(MEBIBYTES, &copies(30, 2)), "536870912 bytes of text");
}

#[test]
fn a_report_without_room_is_an_error() {
    const COUNT: u64 = 1_000_000;
    let folder = Scratch::create();
    let path = path_in(&folder, "file");
    let chunks = [once(stating(COUNT)), table(COUNT, |rows| blocks(rows, 0))];
    fs::write(&path, file(&chunks.concat())).unwrap();
    for arguments in [
        &["show", &path][..],
        &["diff", &path, &path],
        &["diff", &path, &path, "--markdown"],
    ] {
        // A thread's own arena would take address space at a moment that varies.
        let run = |cap| capped(heaplens(arguments).env("MALLOC_ARENA_MAX", "1"), cap).output();
        let runs = (64..MEBIBYTES).step_by(16).map(|cap| run(cap).unwrap());
        let first_to_load = runs
            .map(complaint)
            .find(|error| !error.contains("cannot load"));
        assert_eq!(
            first_to_load.as_deref(),
            Some("error: cannot print the report: out of memory\n")
        );
    }
}

#[test]
#[ignore = "takes minutes"]
fn the_longest_tables_are_read_up_to_their_limits() {
    fn region(id: u64) -> Vec<u8> {
        [number(1, id), number(2, 1), b"\x25rw-p".to_vec()].concat()
    }
    /// Each node's caller is a whole chunk before it, which keeps the stacks within their limit.
    fn nodes(rows: u64) -> Chunks {
        let chunk = |distances: Vec<u64>| {
            let packed: Vec<_> = distances.iter().copied().flat_map(varint).collect();
            field(
                5,
                &[
                    field(1, &packed),
                    columns(distances.len() as u64, &[(2, 0)]),
                ]
                .concat(),
            )
        };
        // The empty stack is a node too, and has no row.
        let rest = table(rows - 50_001, |rows| chunk(vec![50_000; rows as usize]));
        [once(chunk((1..=50_000).collect())), rest].concat()
    }
    try_each(
        MANY_MEBIBYTES,
        &[
            (32_000_000, "stack nodes", nodes),
            (32_000_000, "stacks with misuse", |n| {
                [
                    once(field(22, &number(1, 1))),
                    same_rows(n, 25, &number(1, 1)),
                ]
                .concat()
            }),
            (8_000_000, "strings", |n| same_rows(n, 1, &[])),
            (4_000_000, "code addresses", |n| same_rows(n, 4, &[])),
            (16_000_000, "source frames", |n| {
                vec![(frames(1000), n / 1000), (frames(n % 1000), 1)]
            }),
            (4_000_000, "threads", |n| {
                numbered_rows(n, 7, |id| number(1, id))
            }),
            (16_000_000, "owners", |n| same_rows(n, 8, &[])),
            (4_000_000, "scopes", |n| {
                numbered_rows(n, 10, |id| number(1, id))
            }),
            (4_000_000, "types", |n| table(n, |n| columns(n, &[(13, 0)]))),
            (4_000_000, "field labels", |n| {
                table(n, |n| columns(n, &[(17, 0)]))
            }),
            (4_000_000, "roots", |n| same_rows(n, 19, &[])),
            (4_000_000, "regions", |n| numbered_rows(n, 31, region)),
        ],
    );
}

#[test]
fn no_damage_that_still_loads_panics_a_view() {
    let original = include_bytes!("../../../../tracker/tests/fixtures/club-v1.heaplens");
    let mut content = Vec::new();
    let mut payload = DeflateDecoder::new(&original[header(0, 0, 0).len()..]);
    payload.read_to_end(&mut content).unwrap();
    let (mut random, mut loaded) = (Random(1), 0);
    for _ in 0..300 {
        let mut damaged = content.clone();
        for _ in 0..random.between(1, 3) {
            let at = random.between(0, content.len() as u64 - 1);
            damaged[at as usize] = random.between(0, 7) as u8;
        }
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::none());
        encoder.write_all(&damaged).unwrap();
        let payload = encoder.finish().unwrap();
        let header = header(
            payload.len() as u64,
            damaged.len() as u64,
            checksum(&payload),
        );
        let Ok(stored) = decode(Cursor::new([header, payload].concat())) else {
            continue;
        };
        let snapshot = SnapshotData::from_stored(&THIS_PROCESS, stored);
        let selection = Selection::new(&snapshot, "").unwrap();
        for view in [Rows::Types, Rows::Instances, Rows::Paths] {
            selection.text(view, &Style::default());
            selection.json(view, Some(3));
        }
        loaded += 1;
    }
    assert!(loaded > 100, "only {loaded} files reached the views");
}
