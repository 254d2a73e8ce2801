//! Tasks that can never be woken.

use std::future::{pending, poll_fn};
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::stream::{FuturesUnordered, StreamExt};
use heaplens_tests::isolated;
use tokio::runtime::Builder;
use tokio::sync::{Mutex, Notify, mpsc, oneshot, watch};
use tokio::task::JoinSet;

use super::{HOUR, Slot, elsewhere, owns_its_sender, park, runtime, stuck, wait_in};
use crate::support::capture;

async fn has_no_waker() {
    pending().await
}

async fn waits_for_peer(sender: oneshot::Sender<()>, receiver: oneshot::Receiver<()>) {
    _ = receiver.await;
    _ = sender.send(());
}

async fn actor() {
    let (own_address, mut inbox) = mpsc::channel(4);
    own_address.send(String::from("first")).await.unwrap();
    while inbox.recv().await.is_some() {}
}

async fn alone_with(notify: Arc<Notify>) {
    notify.notified().await;
}

async fn watches_itself() {
    let (_sender, mut receiver) = watch::channel(0);
    _ = receiver.changed().await;
}

async fn takes_both(first: Arc<Mutex<()>>, second: Arc<Mutex<()>>) {
    let _first = first.lock().await;
    tokio::task::yield_now().await;
    let _second = second.lock().await;
}

async fn joins_stuck_child() {
    _ = tokio::spawn(has_no_waker()).await;
}

async fn supervises() {
    let mut set = JoinSet::new();
    set.spawn(has_no_waker());
    set.join_next().await;
}

async fn polls_a_set() {
    let mut set: FuturesUnordered<_> = (0..3).map(|_| owns_its_sender()).collect();
    set.next().await;
}

/// The channel has a waker of the shared future, and that has the task's.
async fn shares() {
    owns_its_sender().shared().await;
}

#[test]
fn each_kind_of_deadlock_is_proved() {
    isolated(|| {
        let runtime = runtime();
        park(&runtime, || {
            for _ in 0..3 {
                tokio::spawn(owns_its_sender());
                // Live neighbours in the runtime's list keep none of them awake.
                tokio::spawn(tokio::time::sleep(HOUR));
            }
            tokio::spawn(has_no_waker());
            let (there, back) = (oneshot::channel(), oneshot::channel());
            tokio::spawn(waits_for_peer(there.0, back.1));
            tokio::spawn(waits_for_peer(back.0, there.1));
            tokio::spawn(actor());
            tokio::spawn(alone_with(Arc::default()));
            tokio::spawn(watches_itself());
            let (one, other) = (Arc::<Mutex<()>>::default(), Arc::<Mutex<()>>::default());
            tokio::spawn(takes_both(one.clone(), other.clone()));
            tokio::spawn(takes_both(other, one));
            tokio::spawn(joins_stuck_child());
            tokio::spawn(supervises());
            tokio::spawn(polls_a_set());
            tokio::spawn(shares());
            tokio::spawn(wait_in(Slot::default()));
        });
        let heap = capture();
        let expected = "actor alone_with has_no_waker has_no_waker has_no_waker joins_stuck_child \
                        owns_its_sender owns_its_sender owns_its_sender polls_a_set shares \
                        supervises takes_both takes_both wait_in waits_for_peer waits_for_peer \
                        watches_itself";
        assert_eq!(stuck(&heap).join(" "), expected, "{heap:.100}");
    });
}

/// Each channel is made where the one before it was, and is copied to the heap with what that left.
#[test]
fn a_task_that_can_be_woken_clears_none_of_those_before_it() {
    async fn receives(is_shared: bool, shared: Arc<std::sync::Mutex<Vec<Box<dyn Send>>>>) {
        let (once, (many, mut inbox)) = (oneshot::channel::<Vec<u8>>(), mpsc::channel::<()>(1));
        let (latest, mut changes) = watch::channel(None::<String>);
        if is_shared {
            shared.lock().unwrap().push(Box::new(many.clone()));
        }
        _ = tokio::join!(once.1, inbox.recv(), changes.changed());
        drop((once.0, many, latest));
    }
    isolated(|| {
        let (runtime, shared) = (runtime(), Arc::default());
        park(&runtime, || {
            for index in 0..100 {
                tokio::spawn(receives(index % 10 == 9, Arc::clone(&shared)));
            }
        });
        let heap = capture();
        assert_eq!(stuck(&heap).len(), 90, "{heap}");
    });
}

#[test]
fn a_stale_address_clears_no_task_whose_wakers_are_all_known() {
    async fn tells_its_address(addresses: std::sync::mpsc::Sender<usize>, is_notified: bool) {
        let address = poll_fn(|context| Poll::Ready(context.waker().data().addr())).await;
        addresses.send(address).unwrap();
        match is_notified {
            true => alone_with(Arc::default()).await,
            false => owns_its_sender().await,
        }
    }
    isolated(|| {
        let (runtime, (sender, receiver)) = (runtime(), std::sync::mpsc::channel());
        park(&runtime, || {
            for is_notified in [false, true] {
                tokio::spawn(tells_its_address(sender.clone(), is_notified));
            }
        });
        let on_stack = [(); 2].map(|()| receiver.recv().unwrap());
        let in_block = on_stack.to_vec();
        assert_eq!(stuck(&capture()), ["tells_its_address"; 2]);
        std::hint::black_box((&on_stack, in_block));
    });
}

#[test]
fn a_task_is_stuck_from_when_its_last_waker_is_out_of_reach() {
    isolated(|| {
        let runtime = runtime();
        let mut held = park(&runtime, || {
            let notify = Arc::new(Notify::new());
            tokio::spawn(alone_with(notify.clone()));
            Box::new(Some(notify))
        });
        assert!(stuck(&capture()).is_empty());
        elsewhere(|| *held = None);
        assert_eq!(stuck(&capture()), ["alone_with"]);
    });
}

#[test]
fn the_stacks_of_idle_workers_keep_no_task_awake() {
    isolated(|| {
        let mut builder = Builder::new_multi_thread();
        let runtime = builder.worker_threads(3).enable_all().build().unwrap();
        elsewhere(|| (0..300).for_each(|_| drop(runtime.spawn(owns_its_sender()))));
        let deadline = Instant::now() + Duration::from_secs(40);
        loop {
            let heap = capture();
            if stuck(&heap).len() == 300 {
                break;
            }
            assert!(Instant::now() < deadline, "{heap}");
        }
    });
}
