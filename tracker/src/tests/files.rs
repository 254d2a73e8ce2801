//! Round trips, and files that are damaged or made to mislead.

use std::io::{Cursor, Read};
use std::sync::Arc;
use std::time::Duration;

use heaplens_analysis::model::file::container::{
    ChunkReader, ChunkWriter, HEADER_BYTES, Header, checksum,
};
use heaplens_analysis::model::file::schema::{self, Chunk};
use heaplens_analysis::model::file::*;
use heaplens_analysis::model::heap::{Block, Gaps};
use heaplens_analysis::model::names::SourceFrame;
use heaplens_analysis::model::protobuf::Message;
use heaplens_analysis::model::stacks::{Churn, Peak};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::tests::heaps::Run;

fn sample() -> Stored {
    let mut run = Run::new(9, 1);
    run.allocate(
        "app::main@src/main.rs:3 > app::load@src/lib.rs:9 > alloc::push",
        5 << 32,
    );
    let freed = run.allocate("app::main@src/main.rs:3 > 0x40", 7);
    run.free(freed);
    run.snapshot();
    run.allocate("app::main@src/main.rs:3 > ... > app::deep", 24);
    run.allocate("", 1);
    run.stored.heap.label = Some("später".into());
    run.stored.heap.gaps = Gaps {
        sample_interval: 0,
        paused: true,
        pauses: 2,
        missed_allocations: 3,
        missed_frees: 4,
    };
    run.stored.names.advice = Some("advice".into());
    run.stored.coverage.born_after = Some(0);
    let stacks = Arc::make_mut(&mut run.stored.heap.stacks);
    let churn = Churn {
        frees: 1,
        temporaries: 1,
        lifetime_ticks: 7,
        longest_ticks: 6,
        reallocations: 2,
        copied_bytes: 5,
        growths: 1,
    };
    stacks.churn = vec![churn; stacks.totals.len()];
    stacks.peak = Some(Peak {
        uptime: Duration::from_millis(30),
        stacks: stacks.totals[1..].to_vec(),
    });
    run.stored
}

pub(super) fn to_file(stored: &Stored) -> Vec<u8> {
    encode(Contents {
        heap: &stored.heap,
        coverage: stored.coverage,
        names: &stored.names,
        types: &stored.types,
        graph: stored.graph.as_ref(),
        listed: stored.listed.as_deref(),
    })
    .unwrap()
}

pub(super) fn from_file(file: &[u8]) -> Result<Stored, FileError> {
    decode(Cursor::new(file))
}

pub(super) fn cause(file: &[u8]) -> String {
    from_file(file)
        .expect_err("the file was accepted")
        .to_string()
}

pub(super) fn chunks_of(file: &[u8]) -> Vec<Vec<u8>> {
    let mut reader = ChunkReader::open(Cursor::new(file)).unwrap();
    std::iter::from_fn(|| reader.next_chunk().unwrap().map(<[u8]>::to_vec)).collect()
}

pub(super) fn file_of(chunks: &[Vec<u8>]) -> Vec<u8> {
    let mut writer = ChunkWriter::default();
    chunks.iter().for_each(|chunk| writer.push(chunk).unwrap());
    writer.finish().unwrap()
}

/// A file with right checksums around any payload.
fn sealed(payload: &[u8], content_bytes: u64) -> Vec<u8> {
    let payload_bytes = payload.len() as u64;
    let header = Header {
        payload_bytes,
        content_bytes,
        payload_checksum: checksum(payload),
    };
    [&header.to_bytes(), payload].concat()
}

/// The sample as a single chunk: concatenating protobuf messages merges them.
fn sample_chunk() -> Chunk {
    Chunk::decode(&chunks_of(&to_file(&sample())).concat()).unwrap()
}

/// Uses every view, on its own and against the file that it was made from.
pub(super) fn look_at(stored: Stored) {
    let (heap, original) = (super::snapshot(stored), super::snapshot(sample()));
    let _ = (
        format!("{heap} {heap:#} {heap:?}"),
        heap.to_json(),
        heap.to_folded(),
        heap.waste()
            .map(|all| all.map(|item| item.to_string()).collect::<String>()),
    );
    assert_eq!(
        heap.all_sites().map(|site| site.bytes()).sum::<u64>(),
        heap.bytes()
    );
    for site in heap.all_sites() {
        let _ = (
            site.allocated_bytes(),
            site.is_truncated(),
            site.frames().count(),
        );
    }
    if let Some((peak, churn)) = heap.peak().zip(heap.churn()) {
        let _ = format!("{peak} {peak:#} {churn} {churn:#}");
    }
    for block in heap.instances() {
        let ancestors = std::iter::successors(block.thread(), |thread| thread.parent());
        let _ = (block.age(), block.frames().count(), ancestors.count());
    }
    #[cfg(feature = "flamegraph")]
    if let Some(weighted_holders) = heap.0.weighted_holders() {
        heaplens_analysis::export::flamegraph::holders(&heap.0, weighted_holders);
    }
    for diff in [heap.diff(&original), original.diff(&heap), heap.diff(&heap)] {
        let _ = (
            format!("{diff}"),
            diff.to_json(),
            diff.to_folded(),
            diff.survivors(),
        );
        assert_eq!(
            diff.sites_by_blocks().map(|site| site.bytes()).sum::<i64>(),
            diff.bytes()
        );
        for site in diff
            .sites()
            .chain(diff.types().flat_map(|change| change.sites()))
        {
            let _ = (site.is_truncated(), site.frames().count());
        }
        #[cfg(feature = "flamegraph")]
        heaplens_analysis::export::flamegraph::diff(&diff.0);
    }
    #[cfg(feature = "flamegraph")]
    heaplens_analysis::export::flamegraph::snapshot(&heap.0);
    heap.0.encode().unwrap();
}

pub(super) type Damage = fn(&mut Chunk);

/// Each damage by itself must give a cause with its words.
pub(super) fn assert_refused(sound: &Chunk, cases: &[(&str, Damage)]) {
    for (expected, damage) in cases {
        let mut chunk = sound.clone();
        damage(&mut chunk);
        let cause = cause(&file_of(&[chunk.encode_to_vec()]));
        assert!(
            cause.contains(expected),
            "{cause:?} is not about {expected:?}"
        );
    }
}

#[test]
fn everything_survives_a_round_trip() {
    for stored in [sample(), Run::new(1, 1).stored] {
        assert_eq!(from_file(&to_file(&stored)).unwrap(), stored);
    }
}

#[test]
fn long_tables_span_chunks() {
    let mut run = Run::new(1, 1);
    for site in 0..30 {
        run.allocate(&format!("app::f{site}{}", "x".repeat(50_000)), 1);
    }
    let mut stored = run.stored;
    let model = stored.heap.blocks[0];
    stored.heap.blocks = (0..40_000u32)
        .map(|i| Block {
            address: u64::from(i) << 48,
            size: 1 << 40,
            epoch: i.wrapping_mul(0x9e37_79b9),
            age_ticks: u32::MAX - i,
            ..model
        })
        .collect();
    let file = to_file(&stored);
    assert!(chunks_of(&file).len() > 8);
    assert!(from_file(&file).unwrap() == stored);
}

#[test]
fn overlong_names_and_inlining_are_cut_and_not_refused() {
    let mut stored = sample();
    stored.heap.label = Some("€".repeat(30_000));
    let location = stored.heap.stacks.nodes[1].location;
    let frame = |line| SourceFrame {
        line: Some(line),
        ..SourceFrame::default()
    };
    stored
        .names
        .frames
        .insert(location, (1..=1100).map(frame).collect());
    let loaded = from_file(&to_file(&stored)).unwrap();
    assert_eq!(loaded.heap.label.unwrap().len(), 65_535);
    assert_eq!(
        loaded.names.frames[&location],
        (77..=1100).map(frame).collect::<Arc<[_]>>()
    );
}

#[test]
fn unknown_fields_and_chunks_are_skipped() {
    let unknown_field = vec![0xa2, 0x06, 3, b'n', b'e', b'w'];
    let mut chunks = chunks_of(&to_file(&sample()));
    chunks[0].extend(&unknown_field);
    chunks.insert(1, unknown_field);
    assert_eq!(from_file(&file_of(&chunks)).unwrap(), sample());
}

#[test]
fn every_truncation_is_called_one() {
    let file = to_file(&sample());
    assert_eq!(cause(&[]), "it is empty");
    for length in 1..file.len() {
        assert!(
            cause(&file[..length]).starts_with("it is truncated"),
            "at {length}"
        );
    }
    assert_eq!(
        cause(&[&file[..], &[0]].concat()),
        "it is corrupt: there is data after its end"
    );
}

#[test]
fn every_flipped_bit_is_refused_with_its_cause() {
    let file = to_file(&sample());
    for bit in 0..file.len() * 8 {
        let mut damaged = file.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        let expected = match bit {
            0..96 => "not a heaplens snapshot",
            // The lowest bit of the version, which makes it 0.
            96 => "checksum",
            97..128 => "newer than",
            _ => "checksum",
        };
        assert!(
            cause(&damaged).contains(expected),
            "bit {bit}: {}",
            cause(&damaged)
        );
    }
}

#[test]
fn stated_lengths_are_checked_before_they_are_believed() {
    let header = Header {
        payload_bytes: u64::MAX,
        content_bytes: 0,
        payload_checksum: 0,
    };
    assert!(cause(&header.to_bytes()).ends_with("the limit is 2147483648 bytes in a file"));
    let file = to_file(&sample());
    let payload = &file[HEADER_BYTES..];
    assert!(cause(&sealed(payload, 5 << 30)).ends_with("bytes after decompression"));
    assert!(cause(&sealed(payload, 3 << 30)).contains("do not decompress to their stated length"));
    assert!(cause(&sealed(payload, 10)).contains("longer than stated"));

    for (byte, expected) in [(0, "a chunk is empty"), (0xff, "bytes in a chunk")] {
        let mut bomb = Vec::new();
        let content = std::io::repeat(byte).take(100_000);
        flate2::read::DeflateEncoder::new(content, Default::default())
            .read_to_end(&mut bomb)
            .unwrap();
        assert!(cause(&sealed(&bomb, 100_000)).ends_with(expected));
    }
}

#[test]
fn each_broken_invariant_is_named() {
    fn summary(chunk: &mut Chunk) -> &mut schema::Summary {
        chunk.summary.as_mut().unwrap()
    }
    fn blocks(chunk: &mut Chunk) -> &mut schema::Blocks {
        chunk.blocks.as_mut().unwrap()
    }
    fn nodes(chunk: &mut Chunk) -> &mut schema::Nodes {
        chunk.nodes.as_mut().unwrap()
    }
    let cases: &[(&str, Damage)] = &[
        ("no summary", |chunk| {
            (chunk.summary, chunk.blocks) = (None, None)
        }),
        ("100000000 blocks", |chunk| summary(chunk).blocks = u64::MAX),
        ("live bytes", |chunk| summary(chunk).bytes = 1 << 62),
        ("do not add up", |chunk| summary(chunk).blocks = 99_000_000),
        ("do not add up", |chunk| blocks(chunk).sizes.fill(u64::MAX)),
        ("more blocks than stated", |chunk| summary(chunk).blocks = 1),
        ("a string is missing", |chunk| summary(chunk).label = 999),
        ("bytes in a string", |chunk| {
            chunk.strings.push("x".repeat(70_000))
        }),
        ("bytes in a build id", |chunk| {
            chunk.modules[0].build_id = vec![0; 300]
        }),
        ("a module is missing", |chunk| chunk.locations[0].module = 2),
        ("columns differ", |chunk| chunk.locations[0].lines.clear()),
        ("columns differ", |chunk| blocks(chunk).age_steps.push(0)),
        ("caller is missing", |chunk| {
            nodes(chunk).caller_distances[0] = 0
        }),
        ("caller is missing", |chunk| {
            nodes(chunk).caller_distances[0] = 2
        }),
        ("code address is missing", |chunk| {
            nodes(chunk).locations[0] = 999
        }),
        ("addresses in a stack", |chunk| {
            *nodes(chunk) = schema::Nodes {
                caller_distances: vec![1; 1025],
                locations: vec![1; 1025],
            }
        }),
        ("a stack is missing", |chunk| {
            chunk.totals.as_mut().unwrap().stack_steps[1] = u32::MAX
        }),
        ("totals are out of order", |chunk| {
            chunk.totals.as_mut().unwrap().stack_steps[1] = 0
        }),
        ("the peak has no time", |chunk| {
            chunk.peak_uptime_nanos = None
        }),
        ("churn but no peak", |chunk| {
            (chunk.peak_uptime_nanos, chunk.peak) = (None, None)
        }),
        ("churn is not of every stack", |chunk| chunk.churn = None),
        ("columns differ", |chunk| {
            chunk.churn.as_mut().unwrap().frees.push(0)
        }),
        ("has never allocated", |chunk| {
            chunk.peak.as_mut().unwrap().stack_steps[0] -= 1
        }),
        ("live bytes", |chunk| {
            chunk.peak.as_mut().unwrap().bytes.fill(u64::MAX)
        }),
        ("threads are out of order", |chunk| chunk.threads.reverse()),
        ("older than its parent", |chunk| {
            chunk.threads[0].parent = Some(1)
        }),
        ("blocks are out of order", |chunk| {
            blocks(chunk).address_steps[1] = u64::MAX
        }),
        ("stack or owner is missing", |chunk| {
            blocks(chunk).stacks[0] = 999
        }),
        ("stack or owner is missing", |chunk| {
            blocks(chunk).owners[0] = 2
        }),
    ];
    assert_eq!(
        from_file(&file_of(&[sample_chunk().encode_to_vec()])).unwrap(),
        sample()
    );
    assert_refused(&sample_chunk(), cases);
}

#[test]
fn extreme_values_overflow_no_view() {
    let mut chunk = sample_chunk();
    let summary = chunk.summary.as_mut().unwrap();
    (summary.epoch, summary.born_after_epoch) = (u32::MAX, Some(u32::MAX));
    (summary.unix_nanos, summary.uptime_nanos, summary.bytes) = (u64::MAX, u64::MAX, 1 << 61);
    let blocks = chunk.blocks.as_mut().unwrap();
    (blocks.sizes, blocks.age_steps) = (vec![0, 1 << 61, 0], vec![-1, 0, 0]);
    chunk.totals.as_mut().unwrap().bytes.fill(u64::MAX);
    chunk.modules[0].bias = u64::MAX;
    chunk.strings.fill(String::new());
    look_at(from_file(&file_of(&[chunk.encode_to_vec()])).unwrap());
}

#[test]
fn no_mutation_panics_the_reader_or_a_view() {
    mutate(&sample_chunk());
}

/// Overwrites bytes behind recomputed checksums, and looks at every file that still loads.
pub(super) fn mutate(chunk: &Chunk) {
    let content = chunk.encode_to_vec();
    let file = file_of(std::slice::from_ref(&content));
    let byte = prop_oneof![0..8u8, any::<u8>()];
    let edits = prop::collection::vec((any::<Index>(), byte), 1..4);
    let config = heaplens_simulation::repeatable(1500, 1);
    let loaded = std::cell::Cell::new(0);
    proptest!(config, |(edits in edits)| {
        let (mut content, mut payload) = (content.clone(), file[HEADER_BYTES..].to_vec());
        for (at, byte) in edits {
            *at.get_mut(&mut content) = byte;
            *at.get_mut(&mut payload) = byte;
        }
        for file in [sealed(&payload, content.len() as u64 + 4), file_of(&[content])] {
            if let Ok(stored) = from_file(&file) {
                loaded.set(loaded.get() + 1);
                look_at(stored);
            }
        }
    });
    assert!(
        loaded.get() > 100,
        "only {} mutants reached the views",
        loaded.get()
    );
}
