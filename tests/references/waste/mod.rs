//! Unused and repeated bytes, against what the remedy then saves.

#![allow(dead_code, reason = "the fields are there to take up room")]

mod layouts;

use std::borrow::Cow;
use std::collections::{BinaryHeap, HashMap, HashSet, VecDeque};
use std::hint::black_box;
use std::io::{BufWriter, Sink, sink};
use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex};
use std::task::{Context, Waker};

use bytes::{Buf, Bytes, BytesMut};
use heaplens::{Snapshot, WasteKind};
use heaplens_tests::isolated;

use crate::support::{Mark, apart, capture};

/// Of the holders whose name starts so.
fn wasted(heap: &Snapshot, holder: &str, kind: WasteKind) -> u64 {
    let all = heap.waste().expect("waste is looked for");
    let own = all.filter(|waste| waste.kind() == kind && waste.holder().starts_with(holder));
    own.map(|waste| waste.bytes()).sum()
}

fn listing(heap: &Snapshot) -> String {
    let lines = heap.waste().unwrap().map(|waste| format!("{waste}\n"));
    lines.collect()
}

fn saved_by(remedy: impl FnOnce()) -> u64 {
    let before = heaplens::snapshot();
    remedy();
    -heaplens::snapshot().diff(&before).bytes() as u64
}

#[derive(Default)]
struct Store {
    rows: Vec<[u64; 4]>,
    text: String,
    queue: VecDeque<u32>,
    heap: BinaryHeap<u16>,
    maps: Vec<HashMap<u32, u64>>,
    sets: Vec<HashSet<u8>>,
    hidden: Option<MaybeUninit<String>>,
    borrowed_or_not: Cow<'static, [u32]>,
    locked: Mutex<Vec<u8>>,
    log: Option<BufWriter<Sink>>,
}

#[test]
fn unused_capacity_is_what_shrinking_saves() {
    isolated(|| {
        let mut store = black_box(Box::<Store>::default());
        apart(|| {
            store.rows.reserve(1000);
            store.rows.extend([[1; 4]; 3]);
            store.text = "text".repeat(500);
            store.text.truncate(7);
            store.queue.extend(0..900);
            store.queue.drain(..800);
            store.heap.reserve(300);
            store.heap.push(1);
            for len in 0..120 {
                store.maps.push((0..100).map(|key| (key, 0)).collect());
                store.maps[len].retain(|&key, _| (key as usize) < len);
                store.sets.push((0..100).collect());
                store.sets[len].retain(|&key| (key as usize) < len);
            }
            store.hidden = Some(MaybeUninit::new(String::with_capacity(555)));
            store.borrowed_or_not = Cow::Owned(Vec::with_capacity(100));
            store.locked = Mutex::new(Vec::with_capacity(777));
            store.log = Some(BufWriter::new(sink()));
        });
        let heap = capture();
        let check = |field: &str, saved: u64| {
            let found = wasted(&heap, field, WasteKind::UnusedCapacity);
            assert!(
                saved > 0 && found == saved,
                "{field} saved {saved}\n{}",
                listing(&heap)
            );
        };
        check("Store.rows", saved_by(|| store.rows.shrink_to_fit()));
        check("Store.text", saved_by(|| store.text.shrink_to_fit()));
        check("Store.queue", saved_by(|| store.queue.shrink_to_fit()));
        check("Store.heap", saved_by(|| store.heap.shrink_to_fit()));
        let maps = saved_by(|| {
            store.maps.iter_mut().for_each(HashMap::shrink_to_fit);
            store.maps.shrink_to_fit();
        });
        check("Store.maps", maps);
        let sets = saved_by(|| {
            store.sets.iter_mut().for_each(HashSet::shrink_to_fit);
            store.sets.shrink_to_fit();
        });
        check("Store.sets", sets);
        check("Store.hidden", 555);
        check("Store.borrowed_or_not", 400);
        check("Store.locked", 777);
        assert_eq!(wasted(&heap, "Store.log", WasteKind::UnusedCapacity), 0);
    });
}

#[test]
fn the_length_in_a_variable_that_was_moved_from_is_not_believed() {
    isolated(|| {
        let rows = black_box(Vec::with_capacity(1000));
        let mut store = Box::new(Store {
            rows,
            ..Store::default()
        });
        store.rows.resize(1000, [1; 4]);
        let heap = capture();
        let mut all = heap.waste().unwrap();
        assert!(
            all.all(|waste| waste.type_name() != "Vec<[u64; 4]>"),
            "{}",
            listing(&heap)
        );
        black_box(store);
    });
}

#[test]
fn a_length_is_not_believed_while_more_is_in_use() {
    fn filled(mut jobs: Vec<u32>) -> Vec<u32> {
        jobs.extend(0..9999);
        jobs
    }
    fn check(what: &str) {
        let heap = capture();
        let is_of_jobs = |it: &heaplens::Waste| it.type_name().ends_with("<u32>") && it.bytes() > 4;
        let is_empty = !heap.waste().unwrap().any(|it| is_of_jobs(&it));
        assert!(is_empty, "{what}\n{}", listing(&heap));
        assert_eq!(wasted(&heap, "Store.rows", WasteKind::UnusedCapacity), 320);
    }
    isolated(|| {
        let mut store = black_box(Box::<Store>::default());
        store.rows.reserve(10);
        let mut jobs = Box::new((Vec::<u32>::new(), VecDeque::from_iter(0..10_000u32)));
        (jobs.0).extend((0..10_000).map(|at| {
            _ = (at == 9999).then(|| check("extend"));
            at + 1
        }));
        let mut task = Box::pin(async {
            for _ in jobs.0.drain(..).zip(jobs.1.drain(..)) {
                std::future::pending::<()>().await;
            }
        });
        _ = task.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        check("drain");
        let (first, second) = (Vec::with_capacity(10_000), Vec::with_capacity(10_000));
        let (iterator, slice) = (filled(first).into_iter(), &*filled(second).leak());
        check("moved");
        black_box((&iterator, &slice, &store));
    });
}

#[derive(Default)]
struct Proxy {
    alone: Vec<Bytes>,
    shared: Vec<Bytes>,
    cached: Vec<MaybeUninit<Bytes>>,
    inboxes: Vec<BytesMut>,
    partly_known: Vec<Bytes>,
    disguised: Vec<[usize; 4]>,
}

#[test]
fn a_buffer_is_unused_where_no_slice_covers_it() {
    isolated(|| {
        let mut proxy = black_box(Box::<Proxy>::default());
        let marks = apart(|| {
            let mut alone = Bytes::from(vec![1; 1000]);
            alone.advance(990);
            proxy.alone.push(alone);

            let whole = Bytes::from(vec![2; 2000]);
            let slices = [0..10, 5..20, 5..20, 100..130].map(|range| whole.slice(range));
            proxy.shared.extend(slices);

            let mut read = BytesMut::zeroed(3000);
            proxy
                .cached
                .push(MaybeUninit::new(read.split_to(16).freeze()));

            let (mut split, mut advanced) = (BytesMut::zeroed(4000), BytesMut::zeroed(5000));
            drop(split.split());
            advanced.advance(4900);
            proxy.inboxes.extend([split, advanced]);

            let whole = Bytes::from(vec![3; 6000]);
            proxy.partly_known.push(whole.slice(..1));
            // SAFETY: a `Bytes` is four initialised words, and this one is never used again.
            proxy
                .disguised
                .push(unsafe { std::mem::transmute::<Bytes, [usize; 4]>(whole) });
            [
                proxy.alone[0].as_ptr(),
                read.as_ptr(),
                proxy.inboxes[1].as_ptr(),
            ]
            .map(Mark::of)
        });
        let heap = capture();
        let fields = [
            "alone",
            "shared",
            "cached",
            "inboxes",
            "partly_known",
            "disguised",
        ];
        let found = fields.map(|it| wasted(&heap, &format!("Proxy.{it}"), WasteKind::UnusedBuffer));
        assert_eq!(found, [990, 1950, 2984, 8900, 0, 0], "{}", listing(&heap));
        for mark in marks {
            assert_eq!(mark.find(&heap).type_name(), Some("Bytes buffer"));
        }
        // The `Vec` inside a shared buffer has a length too, which means nothing.
        let is_of_buffer = |waste: &heaplens::Waste| waste.type_name() == "Bytes buffer";
        let mut of_buffers = heap.waste().unwrap().filter(is_of_buffer);
        assert!(of_buffers.all(|waste| waste.kind() == WasteKind::UnusedBuffer));
        black_box(proxy);
    });
}

struct Names {
    roomy: Vec<String>,
    mixed: (Vec<u8>, Box<str>, Arc<str>, Bytes),
    one_arc: Vec<Arc<str>>,
    many_arcs: Vec<Arc<str>>,
    distinct: Vec<Vec<u8>>,
    large: Vec<Vec<u8>>,
    short_pairs: Vec<Box<str>>,
    arrays: Vec<(Box<[u8; 64]>,)>,
}

#[test]
fn each_copy_of_a_value_counts_once_and_without_its_spare_capacity() {
    isolated(|| {
        let roomy = |_| String::with_capacity(100) + "a header's value";
        let (text, mut large) = ("the same in four types", vec![vec![7; 300_001]; 3]);
        large[2][300_000] = 8;
        // They differ in one bit, or only in their length.
        let with_bit = |bit: usize| (0..21).map(move |at| u8::from(at == bit / 8) << (bit % 8));
        let distinct = (0..168).map(|bit| with_bit(bit).collect());
        let names = black_box(Box::new(Names {
            roomy: (0..50).map(roomy).collect(),
            mixed: (
                text.into(),
                text.into(),
                text.into(),
                Bytes::copy_from_slice(text.as_bytes()),
            ),
            one_arc: vec![Arc::from("shared already"); 50],
            many_arcs: (0..50).map(|_| Arc::from("apart")).collect(),
            distinct: distinct.chain((100..140).map(|len| vec![0; len])).collect(),
            large,
            short_pairs: (0..100).map(|at| format!("{:08}", at / 2).into()).collect(),
            arrays: (0..10).map(|_| (Box::new([9; 64]),)).collect(),
        }));
        let heap = capture();
        let fields = [
            "roomy",
            "mixed",
            "one_arc",
            "many_arcs",
            "distinct",
            "large",
            "short_pairs",
            "arrays",
        ];
        let found = fields.map(|it| wasted(&heap, &format!("Names.{it}"), WasteKind::Duplicate));
        assert_eq!(
            found,
            [
                50 * 16 - 32,
                3 * 22,
                0,
                49 * 24,
                0,
                2 * 300_001 - 300_024,
                0,
                10 * 64 - 80
            ],
            "{}",
            listing(&heap)
        );
        assert_eq!(
            wasted(&heap, "Names.roomy", WasteKind::UnusedCapacity),
            50 * 84
        );
        black_box(names);
    });
}
