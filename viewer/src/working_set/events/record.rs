//! The kernel's records, as far as they are needed.

use std::ffi::OsString;
use std::ops::Range;

use perf_event::data::Record;

use crate::fault_profile::Faults;

const MISC_COMM_EXEC: u16 = 1 << 13;

pub struct Event {
    /// Nanoseconds of the monotonic clock.
    pub time: u64,
    pub process: u32,
    pub kind: EventKind,
}

pub enum EventKind {
    /// One fault, with the top of its stack.
    Fault(Sample, Faults),
    /// A second sample of a fault, with more of the stack. It comes just before or after the first.
    Stack(Sample),
    /// Nothing reports an unmapping, or a mapping that `mremap` moves.
    Map(Mapping),
    Fork {
        parent: u32,
    },
    Exec,
    ThreadStart {
        thread: u32,
    },
    ThreadExit {
        thread: u32,
    },
}

pub struct Sample {
    pub thread: u32,
    /// What was touched.
    pub address: u64,
    pub registers: Vec<u64>,
    /// From the stack pointer up.
    pub stack: Vec<u8>,
}

pub struct Mapping {
    pub addresses: Range<u64>,
    pub file_offset: u64,
    pub is_code: bool,
    /// A path, `//anon`, or a label such as `[heap]`.
    pub name: OsString,
}

impl Event {
    /// `counts_as` is what a sample of this buffer stands for, unless it only brings a stack.
    pub(super) fn of(raw: &perf_event::Record, counts_as: Option<Faults>) -> Option<Self> {
        let (process, kind) = match raw.parse_record().ok()? {
            Record::Sample(parsed) => {
                let registers = parsed.regs_user().map(|user| user.regs.to_vec());
                let sample = Sample {
                    thread: parsed.tid()?,
                    address: parsed.addr()?,
                    registers: registers.unwrap_or_default(),
                    stack: parsed.stack_user().unwrap_or_default().to_vec(),
                };
                return Some(Self {
                    time: parsed.time()?,
                    process: parsed.pid()?,
                    kind: match counts_as {
                        Some(faults) => EventKind::Fault(sample, faults),
                        None => EventKind::Stack(sample),
                    },
                });
            }
            Record::Mmap2(map) => {
                let mapping = Mapping {
                    addresses: map.addr..map.addr.checked_add(map.len)?,
                    file_offset: map.pgoff,
                    is_code: map.prot & libc::PROT_EXEC as u32 != 0,
                    name: map.filename_os().to_owned(),
                };
                (map.pid, EventKind::Map(mapping))
            }
            Record::Fork(task) if task.pid != task.ppid => {
                (task.pid, EventKind::Fork { parent: task.ppid })
            }
            Record::Fork(task) => (task.pid, EventKind::ThreadStart { thread: task.tid }),
            Record::Exit(task) => (task.pid, EventKind::ThreadExit { thread: task.tid }),
            Record::Comm(name) if raw.misc() & MISC_COMM_EXEC != 0 => (name.pid, EventKind::Exec),
            _ => return None,
        };
        // The parser keeps the time of these to itself. As they are set up, it is their last word.
        let time = u64::from_ne_bytes(*raw.to_contiguous().last_chunk()?);
        Some(Self {
            time,
            process,
            kind,
        })
    }
}
