//! The page faults of the next program that this thread starts, from the kernel's perf events.
//!
//! A fault takes a microsecond and a stack is kilobytes, so no buffer keeps up with a burst of
//! stacks. Each fault is therefore sampled twice: briefly, which is what counts, and with its stack,
//! which may be lost. One thread empties the buffers, and another puts their records in order.

mod buffers;
mod record;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow};
use nix::time::{ClockId, clock_gettime};

use self::buffers::Buffers;
pub use self::buffers::{Refused, check_access};
pub use self::record::{Event, EventKind, Mapping, Sample};
use crate::fault_profile::Faults;

/// Stacks that wait to be unwound are dropped beyond this.
const MAX_QUEUED_BYTES: usize = 256 << 20;

/// Takes the events in order of time.
pub trait Consumer: Send + 'static {
    /// Called before each batch of events, when the program has gone past the last of them.
    fn catch_up(&mut self) {}

    fn take(&mut self, event: Event);
}

pub struct Recording<C> {
    is_over: Arc<AtomicBool>,
    reader: JoinHandle<Result<Faults>>,
    consumer: JoinHandle<C>,
    /// Whether faults inside system calls are sampled too, which takes a privilege.
    pub includes_kernel: bool,
}

struct Batch {
    events: Vec<Event>,
    /// No later batch has an event from before this.
    complete_until: u64,
}

impl<C: Consumer> Recording<C> {
    pub fn start(with_stacks: bool, consumer: C) -> Result<Self> {
        let includes_kernel = check_access()?;
        let mut buffers = Buffers::open(with_stacks, includes_kernel)?;
        let (is_over, queued) = (Arc::<AtomicBool>::default(), Arc::<AtomicUsize>::default());
        let (sender, batches) = mpsc::channel();
        let (must_stop, bytes) = (Arc::clone(&is_over), Arc::clone(&queued));
        let reader = thread::Builder::new().spawn(move || {
            // A record gets its time a moment before it can be read, so each batch lags by one.
            let (mut complete_until, mut is_last) = (0, false);
            while !is_last {
                buffers.wait();
                is_last = must_stop.load(Ordering::Acquire);
                if is_last {
                    buffers.disable()?;
                    complete_until = u64::MAX;
                }
                let start = now()?;
                let events = buffers.drain(bytes.load(Ordering::Relaxed) < MAX_QUEUED_BYTES);
                bytes.fetch_add(stack_bytes(&events), Ordering::Relaxed);
                sender.send(Batch {
                    events,
                    complete_until,
                })?;
                complete_until = start;
            }
            Ok(buffers.lost()?)
        });
        let consumer = thread::Builder::new().spawn(move || consume(batches, &queued, consumer));
        Ok(Self {
            is_over,
            reader: reader.context("cannot start a thread")?,
            consumer: consumer.context("cannot start a thread")?,
            includes_kernel,
        })
    }

    /// Also returns the faults whose brief samples were lost.
    pub fn finish(self) -> Result<(C, Faults)> {
        self.is_over.store(true, Ordering::Release);
        let has_panicked = |_| anyhow!("the reading of perf events has panicked");
        let lost = self.reader.join().map_err(has_panicked)?;
        let consumer = self.consumer.join().map_err(has_panicked)?;
        Ok((consumer, lost.context("cannot read the perf events")?))
    }
}

fn consume<C: Consumer>(batches: Receiver<Batch>, queued: &AtomicUsize, mut consumer: C) -> C {
    let mut waiting = Vec::new();
    for batch in batches {
        queued.fetch_sub(stack_bytes(&batch.events), Ordering::Relaxed);
        waiting.extend(batch.events);
        waiting.sort_by_key(|event| event.time);
        let due = waiting.partition_point(|event| event.time < batch.complete_until);
        consumer.catch_up();
        waiting.drain(..due).for_each(|event| consumer.take(event));
    }
    consumer
}

fn stack_bytes(events: &[Event]) -> usize {
    let of_event = |event: &Event| match &event.kind {
        EventKind::Stack(sample) => sample.stack.len(),
        _ => 0,
    };
    events.iter().map(of_event).sum()
}

/// On the clock of the events.
fn now() -> nix::Result<u64> {
    let time = clock_gettime(ClockId::CLOCK_MONOTONIC)?;
    Ok(std::time::Duration::from(time).as_nanos() as u64)
}
