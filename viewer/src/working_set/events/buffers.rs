//! Opens the perf events, and empties their ring buffers.

use std::{fs, io};

use anyhow::{Context, Result, bail, ensure};
use nix::poll::PollTimeout;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use perf_event::events::Software;
use perf_event::{Builder, Clock, SampleFlag, Sampler};

use super::{Event, EventKind};
use crate::fault_profile::Faults;
use crate::working_set::processor::SAMPLED_REGISTERS;

/// Enough to tell apart the callers of a leaf such as `memset`.
const BRIEF_STACK_BYTES: u32 = 128;
/// The least and the most of a stack in a full sample. A record holds less than 64 KiB.
const FULL_STACK_BYTES: (usize, usize) = (16 << 10, 63 << 10);
/// For each of the two kinds of sample, over all processors. A limit on locked memory may allow less.
const MAX_BYTES: usize = 64 << 20;
const MIN_BUFFER_BYTES: usize = 64 << 10;
/// One fault in so many has a stack in a buffer apart, which lasts through a burst. It is a prime, so
/// that it does not fall in step with a loop.
const SPARSE_PERIOD: u64 = 251;
const POLL_MILLIS: u16 = 10;

const MINOR: Faults = Faults { minor: 1, major: 0 };
const MAJOR: Faults = Faults { minor: 0, major: 1 };

/// Why the kernel gives no perf events, and what to change.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refused {
    #[error(
        "perf events are refused, since kernel.perf_event_paranoid is {0}: \
         run `sudo sysctl kernel.perf_event_paranoid=2`"
    )]
    Paranoid(i32),
    #[error(
        "perf events are refused, although kernel.perf_event_paranoid allows them: let the sandbox \
         pass `perf_event_open`, as Docker does with `--cap-add PERFMON`"
    )]
    Sandbox,
    #[error(
        "perf events are refused, since this kernel or sandbox has none for page faults: \
         use a kernel that has CONFIG_PERF_EVENTS"
    )]
    Missing,
    #[error(
        "perf events are refused, since their buffers exceed the limit on locked memory: raise \
         `ulimit -l` or kernel.perf_event_mlock_kb"
    )]
    LockedMemory,
    #[error(
        "perf events are refused, since each processor takes five descriptors: raise `ulimit -n`"
    )]
    Descriptors,
}

impl Refused {
    fn of(error: &io::Error, paranoia: Option<i32>) -> Option<Self> {
        match (error.raw_os_error()?, paranoia) {
            (libc::EACCES | libc::EPERM, Some(level @ 3..)) => Some(Self::Paranoid(level)),
            (libc::EACCES | libc::EPERM, _) | (libc::ENOSYS, Some(_)) => Some(Self::Sandbox),
            (libc::ENOSYS | libc::ENOENT | libc::ENODEV | libc::EOPNOTSUPP, _) => {
                Some(Self::Missing)
            }
            _ => None,
        }
    }
}

/// Returns whether faults in the kernel may be sampled too. Fails with [`Refused`] if none may.
pub fn check_access() -> Result<bool> {
    let mut event = Builder::new(Software::PAGE_FAULTS_MIN);
    if let Err(error) = event.build() {
        let level = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid");
        let level = level.ok().and_then(|text| text.trim().parse().ok());
        return match Refused::of(&error, level) {
            Some(refused) => Err(refused.into()),
            None => Err(error).context("cannot open a perf event"),
        };
    }
    Ok(event.include_kernel().build().is_ok())
}

struct Buffer {
    sampler: Sampler,
    /// What one of its samples stands for, unless they only bring stacks.
    counts_as: Option<Faults>,
    received: u64,
}

pub struct Buffers {
    all: Vec<Buffer>,
    wakeups: Epoll,
}

impl Buffers {
    /// The kernel maps an inherited event only if it is bound to one processor.
    pub fn open(with_stacks: bool, includes_kernel: bool) -> Result<Self> {
        let online = fs::read_to_string("/sys/devices/system/cpu/online");
        let processors = online.ok().and_then(|list| numbers(&list));
        let processors = processors.context("cannot list the processors: /sys is missing")?;
        let mut bytes = (MAX_BYTES / processors.len()).next_power_of_two();
        loop {
            match Self::with_size(&processors, bytes, with_stacks, includes_kernel) {
                Err(error) if matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOMEM)) => {
                    bytes /= 2;
                    ensure!(bytes >= MIN_BUFFER_BYTES, Refused::LockedMemory);
                }
                Err(error) if error.raw_os_error() == Some(libc::EMFILE) => {
                    bail!(Refused::Descriptors)
                }
                opened => return opened.context("cannot open the perf events"),
            }
        }
    }

    fn with_size(
        processors: &[usize],
        bytes: usize,
        with_stacks: bool,
        includes_kernel: bool,
    ) -> io::Result<Self> {
        let full_stack_bytes = (bytes / 64).clamp(FULL_STACK_BYTES.0, FULL_STACK_BYTES.1) as u32;
        // Major faults are slow, so they need less room.
        let part = |divisor: usize| (bytes / divisor).max(MIN_BUFFER_BYTES);
        let kinds = [
            (Software::PAGE_FAULTS_MIN, Some(MINOR), 1, bytes),
            (Software::PAGE_FAULTS_MAJ, Some(MAJOR), 1, part(32)),
            (Software::PAGE_FAULTS_MIN, None, 1, part(2)),
            (Software::PAGE_FAULTS_MIN, None, SPARSE_PERIOD, part(2)),
            (Software::PAGE_FAULTS_MAJ, None, 1, part(8)),
        ];
        let mut buffers = Self {
            all: Vec::new(),
            wakeups: Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?,
        };
        for &(kind, counts_as, period, bytes) in &kinds[..if with_stacks { 5 } else { 2 }] {
            // It is off in this process, and comes on in a child at its `exec`.
            let mut event = Builder::new(kind);
            event.inherit(true).enable_on_exec(true);
            event.exclude_kernel(!includes_kernel);
            event.sample_period(period).wakeup_watermark(bytes / 16);
            event.clockid(Clock::MONOTONIC).sample_id_all(true);
            event.sample(SampleFlag::TID | SampleFlag::TIME | SampleFlag::ADDR);
            if with_stacks {
                event.sample(SampleFlag::REGS_USER | SampleFlag::STACK_USER);
                event.sample_regs_user(SAMPLED_REGISTERS);
                event.sample_stack_user(counts_as.map_or(full_stack_bytes, |_| BRIEF_STACK_BYTES));
            }
            if counts_as == Some(MINOR) {
                event.mmap(true).mmap2(true).mmap_data(true);
                event.comm(true).comm_exec(true).task(true);
            }
            for &processor in processors {
                let sampler = event.one_cpu(processor).build()?.sampled(bytes)?;
                buffers.watch(&sampler)?;
                buffers.all.push(Buffer {
                    sampler,
                    counts_as,
                    received: 0,
                });
            }
        }
        Ok(buffers)
    }

    #[allow(unsafe_code)]
    fn watch(&self, sampler: &Sampler) -> nix::Result<()> {
        use std::os::fd::{AsRawFd, BorrowedFd};
        // SAFETY: `sampler` keeps its descriptor open for as long as it is borrowed here.
        let file = unsafe { BorrowedFd::borrow_raw(sampler.as_raw_fd()) };
        self.wakeups
            .add(file, EpollEvent::new(EpollFlags::EPOLLIN, 0))
    }

    /// Returns when a buffer begins to fill, or after a moment.
    pub fn wait(&self) {
        // A signal only ends the wait early.
        let _ = (self.wakeups).wait(&mut [EpollEvent::empty()], PollTimeout::from(POLL_MILLIS));
    }

    pub fn drain(&mut self, wants_stacks: bool) -> Vec<Event> {
        /// A buffer that refills as fast as it is read must not keep the others waiting.
        const MAX_STACKS: usize = 64;
        let (mut events, mut has_more) = (Vec::new(), true);
        // So many empty the largest buffer.
        let mut rounds = 0..MAX_BYTES / FULL_STACK_BYTES.1 / MAX_STACKS + 1;
        while std::mem::take(&mut has_more) && rounds.next().is_some() {
            for buffer in &mut self.all {
                let is_wanted = wants_stacks || buffer.counts_as.is_some();
                let mut left = buffer.counts_as.map_or(MAX_STACKS, |_| usize::MAX);
                while left > 0
                    && let Some(record) = buffer.sampler.next_record()
                {
                    left -= 1;
                    if is_wanted && let Some(event) = Event::of(&record, buffer.counts_as) {
                        buffer.received += u64::from(matches!(event.kind, EventKind::Fault(..)));
                        events.push(event);
                    }
                }
                has_more |= left == 0;
            }
        }
        events
    }

    /// Also in children that outlive the program.
    pub fn disable(&mut self) -> io::Result<()> {
        self.all
            .iter_mut()
            .try_for_each(|buffer| buffer.sampler.disable())
    }

    /// By the counts, since the kernel reports a loss only with the next record that fits.
    pub fn lost(&mut self) -> io::Result<Faults> {
        let mut lost = Faults::default();
        for buffer in &mut self.all {
            if let Some(each) = buffer.counts_as {
                let missing = buffer.sampler.read()?.saturating_sub(buffer.received);
                lost.minor += each.minor * missing;
                lost.major += each.major * missing;
            }
        }
        Ok(lost)
    }
}

/// Reads a list such as `0-3,8`.
fn numbers(list: &str) -> Option<Vec<usize>> {
    let mut all = Vec::new();
    for part in list.trim().split(',') {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        all.extend(first.parse::<usize>().ok()?..=last.parse().ok()?);
    }
    Some(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn processors_may_have_gaps() {
        assert_eq!(numbers("0-2,8\n"), Some(vec![0, 1, 2, 8]));
        assert_eq!(numbers(""), None);
    }

    #[test]
    fn a_refusal_names_its_cause() {
        let of = |code, level| Refused::of(&io::Error::from_raw_os_error(code), level);
        let paranoid = of(libc::EACCES, Some(4)).unwrap().to_string();
        assert!(paranoid.contains("is 4: run `sudo sysctl kernel.perf_event_paranoid=2`"));
        assert_eq!(of(libc::EPERM, Some(2)), Some(Refused::Sandbox));
        assert_eq!(of(libc::ENOSYS, None), Some(Refused::Missing));
        assert_eq!(of(libc::EMFILE, Some(2)), None);
    }
}
