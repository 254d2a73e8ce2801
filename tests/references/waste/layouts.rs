//! What the layout of enums, structs and futures wastes, against what the remedy then saves.

use std::collections::{BTreeMap, HashMap};
use std::hint::black_box;
use std::pin::Pin;
use std::sync::Mutex;
use std::task::{Context, Waker};

use heaplens::WasteKind;
use heaplens_tests::isolated;

use super::{listing, wasted};
use crate::support::capture;

enum Message<Large> {
    Ping,
    Move(u64, u64),
    Photo(Large),
}

struct Padded {
    id: u64,
    is_read: bool,
}

#[repr(align(64))]
struct OwnCacheLine(u64);

struct Sender {
    avatar: Mutex<Option<[u64; 20]>>,
    key: Option<[u64; 20]>,
    last_seen: Option<u64>,
}

struct Mail {
    rare: Vec<Message<[u64; 50]>>,
    in_tree: BTreeMap<u64, Option<Message<[u64; 60]>>>,
    in_table: HashMap<u64, Message<[u64; 80]>>,
    senders: Vec<Sender>,
    common: Vec<Message<[u64; 70]>>,
    optional: Vec<Option<[u64; 30]>>,
    padded: Vec<[Padded; 2]>,
    aligned: Vec<OwnCacheLine>,
}

/// Of a thousand, every `period`th is large.
fn messages<Large>(period: u64, large: fn() -> Large) -> impl Iterator<Item = Message<Large>> {
    (0..1000).map(move |at| match at % period {
        0 => Message::Photo(large()),
        1 => Message::Ping,
        _ => Message::Move(at, at),
    })
}

/// The bytes that a value has on the heap.
fn live<T>(make: impl FnOnce() -> T) -> u64 {
    heaplens::measure(|| black_box(make())).1.live_bytes()
}

#[test]
fn a_rare_variant_wastes_what_boxing_it_saves() {
    isolated(|| {
        let padded = || Padded {
            id: 1,
            is_read: true,
        };
        let sender = |_| Sender {
            avatar: Mutex::new(None),
            key: Some([1; 20]),
            last_seen: None,
        };
        let optional = |at| (at % 10 == 0).then_some([at; 30]);
        let mail = black_box(Box::new(Mail {
            rare: messages(20, || [1; 50]).collect(),
            in_tree: (0..).zip(messages(20, || [1; 60]).map(Some)).collect(),
            in_table: (0..).zip(messages(20, || [1; 80])).collect(),
            senders: (0..100).map(sender).collect(),
            common: messages(1, || [1; 70]).collect(),
            optional: (0..1000).map(optional).collect(),
            padded: (0..1000).map(|_| [padded(), padded()]).collect(),
            aligned: (0..1000).map(OwnCacheLine).collect(),
        }));
        let heap = capture();
        let rare = live(|| Vec::from_iter(messages(20, || [1u64; 50])))
            - live(|| Vec::from_iter(messages(20, || Box::new([1u64; 50]))));
        let optional = live(|| Vec::from_iter((0..1000).map(optional)))
            - live(|| Vec::from_iter((0..1000).map(|at| optional(at).map(Box::new))));
        let found = |field, kind| wasted(&heap, &format!("Mail.{field}"), kind);
        let variants = ["rare", "optional", "common"].map(|it| found(it, WasteKind::LargeVariant));
        assert_eq!(variants, [rare, optional, 0], "{}", listing(&heap));
        // Each node's share is rounded down.
        let in_tree = live(|| BTreeMap::from_iter((0u64..).zip(messages(20, || [1u64; 60]))))
            - live(|| BTreeMap::from_iter((0u64..).zip(messages(20, || Box::new([1u64; 60])))));
        assert!((in_tree - 200..=in_tree).contains(&found("in_tree", WasteKind::LargeVariant)));
        fn table<Large>(large: fn() -> Large) -> HashMap<u64, Message<Large>> {
            (0..).zip(messages(20, large)).collect()
        }
        let in_table = live(|| table(|| [1u64; 80])) - live(|| table(|| Box::new([1u64; 80])));
        assert_eq!(found("in_table", WasteKind::LargeVariant), in_table);
        assert_eq!(found("senders", WasteKind::LargeVariant), 100 * 160);
        assert!(listing(&heap).contains("Sender.avatar: Option<[u64; 20]> takes 168 B"));
        assert!(listing(&heap).contains("takes 408 B and could take 24 B; 50 of 1,000 are Photo"));
        let padding = ["padded", "aligned"].map(|it| found(it, WasteKind::Padding));
        assert_eq!(padding, [14_000, 0]);
        assert!(heap.waste().unwrap().map(|it| it.bytes()).sum::<u64>() < heap.bytes());
        black_box(mail);
    });
}

enum Wide<Large> {
    Small(u128),
    Large(Large),
}

enum Siblings {
    Both(Message<[u64; 32]>, Message<[i64; 32]>),
    Other([u64; 60]),
}

#[repr(align(256))]
struct OwnLines(Option<[u64; 16]>);

struct Layouts {
    wide: Vec<Wide<[u128; 10]>>,
    empty: Vec<Option<[u64; 32]>>,
    full: Vec<Option<[u64; 32]>>,
    siblings: Vec<Siblings>,
    aligned: Vec<OwnLines>,
}

#[test]
fn a_variant_is_promised_only_what_its_field_can_save() {
    isolated(|| {
        let both = |_| Siblings::Both(Message::Ping, Message::Ping);
        let layouts = black_box(Box::new(Layouts {
            wide: (0..100).map(Wide::Small).collect(),
            empty: vec![None; 100],
            full: vec![Some([1; 32]); 100],
            siblings: (0..100).map(both).collect(),
            aligned: (0..100).map(|_| OwnLines(None)).collect(),
        }));
        let heap = capture();
        let found = ["wide", "empty", "full", "siblings", "aligned"]
            .map(|it| wasted(&heap, &format!("Layouts.{it}"), WasteKind::LargeVariant) as usize);
        let wide = size_of::<Wide<[u128; 10]>>() - size_of::<Wide<Box<u8>>>();
        let siblings = size_of::<Siblings>() - size_of::<[u64; 60]>();
        let expected = [wide, 256, 0, siblings, 0].map(|each| 100 * each);
        assert_eq!(found, expected, "{}", listing(&heap));
        black_box(layouts);
    });
}

async fn upload() {
    let buffer = black_box([0u8; 8000]);
    let checksum = black_box(None::<[u64; 4]>);
    std::future::pending::<()>().await;
    black_box((&buffer, &checksum));
}

async fn session<Upload: Future>(is_uploading: bool, upload: fn() -> Upload) {
    if is_uploading {
        upload().await;
    }
    std::future::pending().await
}
const UPLOAD_LINE: u32 = line!() - 4;

struct Server(Vec<Pin<Box<dyn Future<Output = ()>>>>);

impl Server {
    /// The large state is that of a future inside the one that is boxed.
    fn new<Upload: Future + 'static>(upload: fn() -> Upload) -> Box<Self> {
        let start = |at| {
            let mut future = Box::pin(async move { session(at % 50 == 0, upload).await });
            _ = future
                .as_mut()
                .poll(&mut Context::from_waker(Waker::noop()));
            future as _
        };
        Box::new(Self((0..200).map(start).collect()))
    }
}

#[test]
fn a_large_future_wastes_about_what_boxing_its_largest_await_saves() {
    isolated(|| {
        let server = black_box(Server::new(upload));
        let heap = capture();
        let saved = live(|| Server::new(upload)) - live(|| Server::new(|| Box::pin(upload())));
        let found = wasted(&heap, "", WasteKind::LargeFuture);
        let text = listing(&heap);
        assert!(found.abs_diff(saved) < saved / 100, "{saved}\n{text}");
        assert!(
            text.contains(&format!("4 of 200 are at layouts.rs:{UPLOAD_LINE}")),
            "{text}"
        );
        black_box(server);
    });
}

async fn download() {
    let first = {
        let buffer = black_box([0u8; 8000]);
        buffer[0]
    };
    std::future::pending::<()>().await;
    black_box(first);
}

#[test]
fn a_variable_that_waiting_futures_keep_wastes_what_ending_its_scope_saves() {
    fn parked<Work: Future<Output = ()> + 'static>(work: fn() -> Work) -> Box<Server> {
        let start = |_| {
            let mut future = Box::pin(work());
            _ = (future.as_mut()).poll(&mut Context::from_waker(Waker::noop()));
            future as _
        };
        Box::new(Server((0..200).map(start).collect()))
    }
    isolated(|| {
        let servers = black_box((parked(upload), parked(download)));
        let heap = capture();
        let saved = live(|| parked(upload)) - live(|| parked(download));
        let (found, text) = (wasted(&heap, "", WasteKind::LargeFuture), listing(&heap));
        assert!(found.abs_diff(saved) < saved / 100, "{saved}\n{text}");
        assert!(text.contains("`buffer: [u8; 8000]`"), "{text}");
        drop(servers);

        async fn send(packet: [u8; 4000]) {
            std::future::pending::<()>().await;
            black_box(&packet);
        }
        let server = black_box(parked(|| send([1; 4000])));
        assert_eq!(wasted(&capture(), "", WasteKind::LargeFuture), 200 * 4000);
        black_box(server);
    });
}
