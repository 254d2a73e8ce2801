//! Going on with an interrupted system call on aarch64, which may change only `x0`.

use libc::ucontext_t;

use crate::os::linux::freeze::restart::Timeout;
use crate::os::linux::freeze::tasks::Call;

pub(in super::super) const OVERWRITES_FIRST_ARGUMENT: bool = true;

const SVC_BYTES: u64 = 4;

/// `seen`, if that is the call that has just failed with `EINTR`.
pub(in super::super) fn interrupted_call(context: &ucontext_t, seen: Option<Call>) -> Option<Call> {
    let machine = &context.uc_mcontext;
    seen.filter(|call| {
        !call.is_continuation()
            && machine.regs[0] == -libc::EINTR as u64
            && machine.regs[8] == call.number as u64
            && machine.regs[1..6] == call.arguments[1..]
            && (machine.sp, machine.pc) == (call.stack_pointer, call.return_address)
    })
}

/// The registers that a thread goes on with.
#[derive(Clone, Copy)]
pub(in super::super) struct Resumption {
    pc: u64,
    x0: u64,
    x3: u64,
}

impl Resumption {
    pub fn returning(call: &Call, result: u64) -> Self {
        Self {
            pc: call.return_address,
            x0: result,
            x3: call.arguments[3],
        }
    }

    pub fn restarting(call: &Call) -> Self {
        Self {
            pc: call.return_address - SVC_BYTES,
            ..Self::returning(call, call.arguments[0])
        }
    }

    /// No register is free to wait elsewhere with. So only `epoll_pwait`, on which the timers of
    /// async runtimes rest, keeps its time, through its argument.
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
    }
}
