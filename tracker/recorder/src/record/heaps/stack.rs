//! Finding the stack of a call on a named heap, and passing it to the job that needs it.

use super::marks;
use super::registry::{MisuseKind, Tag};
use crate::record::hook::{self, Insertion};
use crate::record::intrinsics::{compiler_barrier, deref, deref_mut};
use crate::record::live::{CachedPlace, Move, Record, UNLISTED};
use crate::record::live_bytes;
use crate::record::local::{Local, Mode, Phase, attach, detach};
use crate::record::owners::SCOPED;
use crate::record::sampling::as_sample;
use crate::record::scopes::scoped_owner;
use crate::record::sites::{Site, Sites};
use crate::record::stacks::STACKS;
use crate::record::status::STATUS;

pub(in crate::record) struct Request<'a> {
    /// The calling thread's.
    pub local: *mut Local,
    pub tag: Tag,
    pub job: Job<'a>,
}

pub(in crate::record) enum Job<'a> {
    /// Records a block of `malloc`'s, and ends the move that led to it.
    #[allow(dead_code)] // Where `malloc` can be tracked.
    Native {
        moving: Option<&'a Move>,
        is_sample: bool,
    },
    /// Marks a block as handed out. If the flag is set, an overlap is not misuse.
    HandOut(bool),
    Misuse(MisuseKind),
}

/// Reached through [`with_stack`](crate::record::unwind::with_stack), which adds its caller's
/// registers.
///
/// # Safety
/// The registers are those of a frame on this thread's stack, at a call, and the thread's mode is
/// below `Busy`.
pub(in crate::record) unsafe extern "C" fn record(
    address: usize,
    size: usize,
    request: &Request<'_>,
    return_address: usize,
    stack_pointer: usize,
    frame_pointer: usize,
) {
    let local = request.local;
    // SAFETY: `local` and its workspace are this thread's, and `Busy` keeps a signal handler out
    // of them. No lock is held while unwinding.
    unsafe {
        let mode = deref(local).mode;
        deref_mut(local).mode = Mode::Busy;
        compiler_barrier();
        if deref(local).workspace as usize == 0 {
            attach(local, None);
        }
        let workspace = deref(local).workspace;
        let mut site = const { std::ptr::null_mut::<Site>() };
        if workspace as usize != 0 {
            let sites = &raw mut (*workspace).sites;
            let unwinder = deref_mut(&raw mut (*workspace).unwinder);
            site = unwinder.site(sites, return_address, stack_pointer, frame_pointer);
            if site as usize != 0 {
                site = Sites::tagged(sites, site, &request.tag);
            }
        }
        let mut record = Record::ownerless(size, UNLISTED, deref_mut(local).clock.tick());
        if site as usize == 0 {
            STATUS.miss_allocation();
        } else if deref(site).stack != UNLISTED {
            record.stack = deref(site).stack;
            record.owner = deref(local).identity.owner;
            if record.owner >= SCOPED {
                record.owner = scoped_owner(local);
            }
        }
        let misuse = match request.job {
            Job::Native { moving, .. } if site as usize == 0 => {
                hook::carry_over(address, size, moving);
                None
            }
            Job::Native { moving, is_sample } => {
                if is_sample && record.is_listed() && record.owner < SCOPED {
                    record.owner = as_sample(local, site, address, size);
                }
                if record.is_listed() {
                    deref_mut(local).unreported += size as isize
                } else {
                    live_bytes::count(&{ record }, 1)
                }
                let place = CachedPlace::to(address);
                hook::store(&place, record, Insertion::New(local, site), moving);
                None
            }
            Job::HandOut(may_repeat) => {
                let overlaps = marks::put(local, request.tag.heap, address, record, site);
                if overlaps && !may_repeat {
                    Some(MisuseKind::Overlap)
                } else {
                    None
                }
            }
            Job::Misuse(kind) => Some(kind),
        };
        if let Some(kind) = misuse {
            let stack = if record.is_listed() { record.stack } else { 0 };
            let heap = request.tag.heap;
            STACKS.lock().named.count_misuse(heap, kind, stack);
        }
        if matches!(deref(local).phase, Phase::Exiting) && workspace as usize != 0 {
            detach(local);
        }
        compiler_barrier();
        deref_mut(local).mode = mode;
        if deref(local).unreported > deref(local).report_above || record.is_sample() {
            live_bytes::report_growth(local);
        }
    }
}
