//! Tasks that something can still wake, however well it hides.

use std::future::{pending, poll_fn};
use std::hint::black_box;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::task::{Poll, Waker};
use std::thread;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use heaplens::TaskState;
use heaplens_tests::{isolated, repetitions};
use tokio::net::TcpListener;
use tokio::runtime::Builder;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::sleep;

use super::{HOUR, Slot, park, runtime, stuck, wait_in};
use crate::support::capture;

async fn own_waker() -> Waker {
    poll_fn(|context| Poll::Ready(context.waker().clone())).await
}

/// Parks for good, after `keep` has got its only waker. The variable stays behind, moved from.
pub async fn hands_over(keep: impl FnOnce(Waker)) {
    let waker = own_waker().await;
    black_box(&waker);
    keep(waker);
    pending().await
}

/// The same for the sender of the channel that it waits on.
pub async fn sends_away(keep: impl FnOnce(oneshot::Sender<()>)) {
    let (sender, receiver) = oneshot::channel();
    black_box(&sender);
    keep(sender);
    _ = receiver.await;
}

fn keep_on_a_thread(value: impl Send + 'static) {
    thread::spawn(move || {
        thread::sleep(HOUR);
        drop(value);
    });
}

fn keep_in_malloc<T>(value: T) {
    // SAFETY: the chunk is large enough, and aligned for any of the values.
    unsafe {
        black_box(libc::malloc(size_of::<T>()))
            .cast::<T>()
            .write(value)
    }
}

fn keep_in_a_mapping<T>(value: T) {
    let (access, flags) = (
        libc::PROT_READ | libc::PROT_WRITE,
        libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
    );
    // SAFETY: a new mapping overlaps nothing, and a page is large enough.
    unsafe {
        let page = libc::mmap(std::ptr::null_mut(), 4096, access, flags, -1, 0);
        assert_ne!(page, libc::MAP_FAILED);
        page.cast::<T>().write(value);
    }
}

/// As a reactor may, which gets the address back with each event.
async fn waits_for_the_kernel() {
    let waker = Box::new(own_waker().await);
    let (socket, _peer) = UnixStream::pair().unwrap();
    let mut event = libc::epoll_event {
        events: libc::EPOLLIN as u32,
        u64: (&raw const *waker).addr() as u64,
    };
    // SAFETY: the event is valid for the call.
    let result = unsafe {
        let epoll = libc::epoll_create1(0);
        libc::epoll_ctl(epoll, libc::EPOLL_CTL_ADD, socket.as_raw_fd(), &mut event)
    };
    assert_eq!(result, 0);
    pending().await
}

/// Debug info describes only one of two variables of the same name.
async fn shadows(first: oneshot::Sender<()>, second: oneshot::Sender<()>) {
    let sender = first;
    black_box(&sender);
    let sender = second;
    sleep(HOUR).await;
    drop(sender);
}

/// Its only pointer to the channel is not aligned.
async fn packs(sender: oneshot::Sender<()>) {
    #[repr(C, packed)]
    struct Packed(u8, oneshot::Sender<()>);
    #[repr(align(8))]
    struct Aligned(Packed);
    let packed = Aligned(Packed(1, sender));
    sleep(HOUR).await;
    black_box(packed.0);
}

/// The channel is left with the bytes of a waker that it has dropped.
async fn stops_listening() {
    let (_sender, mut receiver) = oneshot::channel::<()>();
    _ = futures_util::poll!(&mut receiver);
    receiver.close();
    hands_over(keep_on_a_thread).await;
}

#[test]
fn no_task_is_accused_whose_waker_is_in_reach() {
    static WAKERS: Mutex<Vec<Waker>> = Mutex::new(Vec::new());
    static WEAK: Mutex<Weak<Mutex<Option<Waker>>>> = Mutex::new(Weak::new());
    static NOTIFY: Notify = Notify::const_new();
    isolated(|| {
        let runtime = runtime();
        let _held = park(&runtime, || {
            tokio::spawn(sleep(HOUR));
            tokio::spawn(sleep(Duration::MAX));
            tokio::spawn(NOTIFY.notified());
            tokio::spawn(async {
                let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
                _ = listener.accept().await;
            });
            tokio::spawn(async {
                let mut set: FuturesUnordered<_> = (0..3).map(|_| sleep(HOUR)).collect();
                set.next().await
            });
            tokio::spawn(async { tokio::spawn(sleep(HOUR)).await });
            tokio::spawn(hands_over(|waker| WAKERS.lock().unwrap().push(waker)));
            tokio::spawn(hands_over(keep_on_a_thread));
            tokio::spawn(hands_over(keep_in_malloc));
            tokio::spawn(hands_over(keep_in_a_mapping));
            tokio::spawn(hands_over(|waker| {
                _ = heaplens::untracked(|| Box::leak(Box::new(waker)))
            }));
            tokio::spawn(sends_away(keep_on_a_thread));
            tokio::spawn(sends_away(keep_in_malloc));
            // These two can be woken only through a task that sleeps.
            tokio::spawn(sends_away(|first| {
                tokio::spawn(sends_away(|second| {
                    drop(tokio::spawn(shadows(first, second)))
                }));
            }));
            tokio::spawn(sends_away(|sender| drop(tokio::spawn(packs(sender)))));
            tokio::spawn(stops_listening());
            tokio::spawn(waits_for_the_kernel());

            let slot = Slot::default();
            *WEAK.lock().unwrap() = Arc::downgrade(&slot);
            tokio::spawn(wait_in(slot));
            let slot = Slot::default();
            let disguised = !Arc::into_raw(slot.clone()).addr();
            tokio::spawn(wait_in(slot));
            (
                disguised,
                tokio::spawn(pending::<()>()),
                tokio::spawn(pending::<()>()).abort_handle(),
            )
        });
        let heap = capture();
        assert!(stuck(&heap).is_empty(), "{heap:.100}");
        let parked = heap.tasks().filter(|it| it.state() == TaskState::Parked);
        assert_eq!(parked.map(|it| it.count()).sum::<u64>(), 25, "{heap}");
    });
}

/// Nothing in the process tells this sender from one that was forgotten.
#[test]
fn a_task_whose_sender_is_out_of_sight_gets_a_note_and_no_verdict() {
    isolated(|| {
        let (runtime, (mut there, mut back)) = (runtime(), UnixStream::pair().unwrap());
        park(&runtime, || {
            let notify = Arc::new(Notify::new());
            let address = Arc::into_raw(notify.clone()).expose_provenance();
            there.write_all(&address.to_ne_bytes()).unwrap();
            tokio::spawn(async move { notify.notified().await });
        });
        let heap = capture();
        assert!(stuck(&heap).is_empty(), "{heap}");
        let note = "1 parked task may be stuck";
        assert!(heap.to_string().contains(note), "{heap}");

        let mut address = [0; 8];
        back.read_exact(&mut address).unwrap();
        let notify = std::ptr::with_exposed_provenance(usize::from_ne_bytes(address));
        // SAFETY: the address is the one from `into_raw`, and is used once.
        unsafe { Arc::<Notify>::from_raw(notify) }.notify_one();
        park(&runtime, || ());
        assert_eq!(runtime.metrics().num_alive_tasks(), 0);
    });
}

/// Passes numbers round a ring of tasks, each of which can be woken only by the one before it.
async fn relay(mut from: mpsc::Receiver<u64>, to: mpsc::Sender<u64>, is_over: Arc<AtomicBool>) {
    while let Some(number) = from
        .recv()
        .await
        .filter(|_| !is_over.load(Ordering::Relaxed))
    {
        let (sender, receiver) = oneshot::channel();
        match number % 4 {
            0 => drop(tokio::spawn(async move { sender.send(()) })),
            1 => drop(tokio::task::spawn_blocking(move || sender.send(()))),
            2 => drop((tokio::task::yield_now().await, sender)),
            _ => drop((sleep(Duration::from_millis(1)).await, sender)),
        }
        _ = receiver.await;
        _ = to.send(number + 1).await;
    }
}

#[test]
fn no_task_is_accused_while_workers_pass_wakers_around() {
    isolated(|| {
        let mut builder = Builder::new_multi_thread();
        let runtime = builder.worker_threads(3).enable_all().build().unwrap();
        let is_over = Arc::new(AtomicBool::new(false));
        for _ in 0..2 {
            let (first, mut from) = mpsc::channel(1);
            first.try_send(0).unwrap();
            for _ in 0..20 {
                let (to, next) = mpsc::channel(1);
                runtime.spawn(relay(
                    std::mem::replace(&mut from, next),
                    to,
                    is_over.clone(),
                ));
            }
            runtime.spawn(relay(from, first, is_over.clone()));
        }
        for _ in 0..repetitions(10, 200) {
            let heap = capture();
            assert!(stuck(&heap).is_empty(), "{heap:.100}");
            assert!(
                heap.tasks().map(|it| it.count()).sum::<u64>() >= 42,
                "{heap}"
            );
        }
        is_over.store(true, Ordering::Relaxed);
    });
}
