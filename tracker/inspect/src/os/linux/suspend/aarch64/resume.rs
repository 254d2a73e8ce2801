//! Going on with an interrupted system call on aarch64, which may change only `x0`.

use libc::ucontext_t;

use crate::os::linux::suspend::restart::{Timeout, words_at};
use crate::os::linux::suspend::tasks::Call;

pub(in super::super) const OVERWRITES_FIRST_ARGUMENT: bool = true;

/// `svc 0`
const SVC: u64 = 0xd400_0001;
const SVC_BYTES: u64 = 4;

/// The call that has just failed with `EINTR`, without its first argument.
pub(in super::super) fn failed_call(context: &ucontext_t) -> Option<Call> {
    let machine = &context.uc_mcontext;
    // The two instructions before it, of which the second is in the upper half.
    let is_after_call =
        || words_at(machine.pc.wrapping_sub(8)).is_some_and(|[code]| code >> 32 == SVC);
    (machine.regs[0] == -libc::EINTR as u64 && is_after_call()).then(|| Call {
        number: machine.regs[8] as i64,
        arguments: std::array::from_fn(|index| machine.regs[index]),
        stack_pointer: machine.sp,
        return_address: machine.pc,
    })
}

/// `seen`, the call that the thread was last seen in, if that is the one that has failed.
pub(in super::super) fn complete_call(failed: Call, seen: Option<Call>) -> Option<Call> {
    seen.filter(|call| {
        (failed.number == call.number || failed.is_continuation())
            && failed.arguments[1..] == call.arguments[1..]
            && failed.stack_pointer == call.stack_pointer
            && failed.return_address == call.return_address
    })
}

/// The registers that a thread goes on with.
#[derive(Clone, Copy)]
pub(in super::super) struct Resumption {
    pc: u64,
    x0: u64,
    x3: u64,
    /// The call's number, which the kernel overwrites when it continues a call.
    x8: u64,
}

impl Resumption {
    pub fn returning(call: &Call, result: u64) -> Self {
        Self {
            pc: call.return_address,
            x0: result,
            x3: call.arguments[3],
            x8: call.number as u64,
        }
    }

    pub fn restarting(call: &Call) -> Self {
        Self {
            pc: call.return_address - SVC_BYTES,
            ..Self::returning(call, call.arguments[0])
        }
    }

    /// No register is free for a detour through `ppoll`, as on x86_64. So only `epoll_pwait`, which
    /// drives the timers of async runtimes, keeps its deadline: its timeout argument is reduced.
    pub fn waiting(call: &Call, timeout: Timeout) -> Self {
        let mut resumption = Self::restarting(call);
        if call.number == libc::SYS_epoll_pwait {
            resumption.x3 = timeout.time.as_micros().div_ceil(1000) as u64;
        }
        resumption
    }

    pub fn apply(self, context: &mut ucontext_t) {
        let machine = &mut context.uc_mcontext;
        (machine.pc, machine.regs[0], machine.regs[3]) = (self.pc, self.x0, self.x3);
        machine.regs[8] = self.x8;
    }
}
