//! Loads a snapshot file, and asks it everything. The mutator works inside the compression and the
//! checksums, so each input is a file that `cargo heaplens` can be tried on.

#![no_main]

use std::hint::black_box;
use std::io::Read;
use std::sync::LazyLock;

use cargo_heaplens::views::{Rows, Selection};
use fastrand::Rng;
use flate2::Crc;
use heaplens::__private::data_of;
use heaplens::__private::fuzzing::decode_snapshot;
use heaplens::{Diff, Snapshot};
use heaplens_analysis::export::style::Style;
use heaplens_fuzz::message::{Message, Value, unpack};
use heaplens_fuzz::{assert_printable, replace, small_snapshot};
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

const HEADER_BYTES: usize = 40;

/// Of the same run as the made-up ones, so that they have survivors.
static EARLIER: LazyLock<Snapshot> = LazyLock::new(|| {
    let file = |seed| file_of(vec![small_snapshot::chunk(&mut Rng::with_seed(seed))]);
    let mut loaded = (0..100).filter_map(|seed| decode_snapshot(&file(seed)).ok());
    loaded
        .find(Snapshot::has_references)
        .expect("made-up snapshots load")
});

fuzz_target!(|file: &[u8]| {
    match decode_snapshot(file) {
        Ok(heap) => use_all(&heap),
        Err(cause) => assert_printable(&cause.to_string()),
    }
});

fn use_all(heap: &Snapshot) {
    use_snapshot(heap);
    black_box((heap.to_folded(), format!("{heap:#} {:#}", heap.memory())));
    let selection = Selection::new(data_of(heap), "").unwrap();
    for view in [Rows::Types, Rows::Instances, Rows::Paths] {
        black_box((
            selection.text(view, &Style::default()),
            selection.json(view, Some(3)),
        ));
    }
    use_diff(&heap.diff(&EARLIER));
    let unchanged = heap.diff(heap);
    assert_eq!((unchanged.bytes(), unchanged.blocks()), (0, 0));
    for usage in heap.heaps().take(2) {
        black_box(usage.reserved_bytes());
        black_box(usage.misuses().flat_map(|misuse| misuse.frames()).count());
        use_snapshot(&heap.heap(usage.name()));
    }
    // These are slow, so a quarter of the inputs get them.
    if heap.instances().len().is_multiple_of(4) {
        black_box(heap.to_pprof());
        heap.write_flamegraph("/dev/null").unwrap();
        heap.diff(&EARLIER).write_flamegraph("/dev/null").unwrap();
        drop(heap.write_holder_flamegraph("/dev/null"));
        let file = data_of(heap)
            .encode()
            .expect("what was loaded can be saved");
        let again = decode_snapshot(&file).expect("what was saved can be loaded");
        assert_eq!(
            (again.bytes(), again.blocks()),
            (heap.bytes(), heap.blocks())
        );
    }
}

fn use_snapshot(heap: &Snapshot) {
    black_box(heap.to_string());
    assert_json(&heap.to_json());
    assert_eq!(
        heap.sites().map(|site| site.bytes()).sum::<u64>(),
        heap.bytes()
    );
    for site in heap.all_sites().take(8) {
        black_box((
            site.allocated_bytes(),
            site.frames().count(),
            site.paths_to_root().count(),
        ));
    }
    for kind in heap.types().take(8) {
        black_box((kind.retained_bytes(), kind.references().count()));
    }
    for block in heap.instances().take(16) {
        black_box((
            block.age(),
            block.snapshots_survived(),
            block.scope_name(),
            block.heap_name(),
        ));
        black_box((
            block.thread().map(|thread| thread.parent()),
            block.preview(),
            block.is_lost(),
        ));
        black_box((block.retained_bytes(), block.references().count()));
        black_box(block.path_to_root().map(|path| path.to_string()));
    }
}

fn use_diff(diff: &Diff) {
    black_box((format!("{diff} {}", diff.memory()), diff.to_folded()));
    assert_json(&diff.to_json());
    black_box(diff.survivors().map(|survivors| survivors.bytes()));
}

fn assert_json(text: &str) {
    serde_json::from_str::<serde_json::Value>(text).expect("it is JSON");
}

fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    let mut rng = Rng::with_seed(seed.into());
    let file = match (rng.u8(..16), chunks_of(&data[..size])) {
        (0, _) => return fuzzer_mutate(data, size, most),
        (1..5, _) | (_, None) => file_of(vec![small_snapshot::chunk(&mut rng)]),
        (5, Some(chunks)) => {
            let mut content = content_of(&chunks);
            let length = content.len();
            content.resize(length + 64, 0);
            let length = fuzzer_mutate(&mut content, length, length + 64);
            seal(&content[..length])
        }
        (_, Some(mut chunks)) => {
            let at = rng.usize(..chunks.len());
            chunks[at].mutate(&mut rng);
            file_of(chunks)
        }
    };
    replace(data, size, most, &file)
});

fn chunks_of(file: &[u8]) -> Option<Vec<Message>> {
    let mut content = Vec::new();
    let decoder = flate2::read::DeflateDecoder::new(file.get(HEADER_BYTES..)?);
    decoder.take(1 << 20).read_to_end(&mut content).ok()?;
    let (mut rest, mut chunks) = (&content[..], Vec::new());
    while let Some((&length, after)) = rest.split_first_chunk() {
        rest = after;
        chunks.push(Message::decode(
            rest.split_off(..u32::from_le_bytes(length) as usize)?,
        )?);
    }
    Some(chunks).filter(|chunks| !chunks.is_empty())
}

/// Makes the summary agree with the blocks, so that a new size is not refused.
fn file_of(mut chunks: Vec<Message>) -> Vec<u8> {
    let tables = chunks
        .iter()
        .flat_map(|chunk| chunk.bytes_of(9))
        .filter_map(Message::decode);
    let sizes = |table: Message| {
        table
            .bytes_of(2)
            .filter_map(unpack)
            .flatten()
            .collect::<Vec<_>>()
    };
    let sizes: Vec<_> = tables.flat_map(sizes).collect();
    for field in chunks.iter_mut().flat_map(|chunk| &mut chunk.0) {
        if let (2, Value::Bytes(bytes)) = field
            && let Some(mut summary) = Message::decode(bytes)
        {
            summary.0.retain(|field| !matches!(field.0, 13 | 14));
            let sum = sizes.iter().copied().fold(0, u64::wrapping_add);
            *bytes = summary
                .number(13, sizes.len() as u64)
                .number(14, sum)
                .encode();
        }
    }
    seal(&content_of(&chunks))
}

fn content_of(chunks: &[Message]) -> Vec<u8> {
    let framed = |chunk: Vec<u8>| [&(chunk.len() as u32).to_le_bytes(), &chunk[..]].concat();
    chunks
        .iter()
        .map(Message::encode)
        .map(framed)
        .collect::<Vec<_>>()
        .concat()
}

fn seal(content: &[u8]) -> Vec<u8> {
    let checksum = |bytes: &[u8]| {
        let mut crc = Crc::new();
        crc.update(bytes);
        crc.sum().to_le_bytes()
    };
    // Stored blocks, which need no compressor, and then an empty last one.
    let mut payload = Vec::new();
    for block in content.chunks(u16::MAX.into()).chain([&[][..]]) {
        let length = block.len() as u16;
        payload.push(block.is_empty().into());
        payload.extend([length, !length].map(u16::to_le_bytes).concat());
        payload.extend(block);
    }
    let mut file = b"\x89heaplens\r\n\x1a\x01\0\0\0".to_vec();
    file.extend((payload.len() as u64).to_le_bytes());
    file.extend((content.len() as u64).to_le_bytes());
    file.extend(checksum(&payload));
    file.extend(checksum(&file));
    [file, payload].concat()
}
