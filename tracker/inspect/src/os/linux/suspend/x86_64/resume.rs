//! Going on with an interrupted system call on x86_64, which may change `rax`, `rcx` and `r11`.

use std::arch::naked_asm;
use std::time::Duration;

use heaplens_common::toolchain::glibc;
use libc::{
    REG_R8, REG_R9, REG_R10, REG_R11, REG_RAX, REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI,
    REG_RSP, ucontext_t,
};

use crate::os::interface::STACK_POINTER;
use crate::os::linux::stack::is_readable;
use crate::os::linux::suspend::restart::{Awaited, Timeout};
use crate::os::linux::suspend::tasks::Call;
use crate::os::linux::suspend::{ReadWords, Registers};

/// Here a call's result overwrites its number, in `rax`.
pub(in super::super) const OVERWRITES_FIRST_ARGUMENT: bool = false;

const SYSCALL_BYTES: u64 = 2;

/// With this, the observer puts a call's number in `r11`, where the processor has left the flags.
pub(super) const OBSERVED: u64 = 1 << 32;
/// In place of the number, if another signal has made the call fail.
pub(super) const NO_CALL: u64 = OBSERVED - 1;

pub(in super::super) fn is_observed(context: &ucontext_t) -> bool {
    context.uc_mcontext.gregs[REG_R11 as usize] as u64 & OBSERVED != 0
}

/// The call that has just failed with `EINTR`. Its number is -1 unless it was observed.
pub(in super::super) fn failed_call(context: &ucontext_t) -> Option<Call> {
    let register = |index: i32| context.uc_mcontext.gregs[index as usize] as u64;
    let has_failed = register(REG_RAX) == -libc::EINTR as u64
        && register(REG_RCX) == register(REG_RIP)
        && register(REG_R11) != OBSERVED | NO_CALL;
    has_failed.then(|| Call {
        number: if is_observed(context) {
            (register(REG_R11) ^ OBSERVED) as i64
        } else {
            -1
        },
        arguments: [REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9].map(register),
        stack_pointer: register(REG_RSP),
        return_address: register(REG_RIP),
    })
}

/// `failed` with its number, if that is known. `seen` is the call that the thread was last seen in.
pub(in super::super) fn complete_call(failed: Call, seen: Option<Call>) -> Option<Call> {
    if failed.number >= 0 && !failed.is_continuation() {
        return Some(failed);
    }
    let call = |number| Call { number, ..failed };
    let (after, stack) = (failed.return_address, failed.stack_pointer);
    let same = seen.filter(|seen| *seen == call(seen.number));
    // The thread may have woken and begun another call in the instant before the signal.
    (number_on_stack(after, stack).map(call))
        .or(same)
        .or_else(|| number_in_code(after).map(call))
}

/// The bytes that end at `address`, in the code or on the stack of a stopped thread.
fn bytes_before<const N: usize>(address: u64) -> Option<[u8; N]> {
    let start = address.checked_sub(N as u64)? as usize;
    let can_read = is_readable(start) && is_readable(address as usize - 8);
    // SAFETY: both ends were just found readable, and are less than a page apart.
    can_read.then(|| unsafe { (start as *const [u8; N]).read() })
}

/// glibc makes every cancellable call in one function. That function's caller was given the call's
/// number as its seventh argument, which lies on the stack just above the caller's return address.
fn number_on_stack(after_call: u64, stack: u64) -> Option<i64> {
    let word = |address: u64| bytes_before(address + 8).map(u64::from_ne_bytes);
    if bytes_before(after_call + 1)? != glibc::END_OF_CANCELLABLE_CALL {
        return None;
    }
    let caller: [u8; 32] = bytes_before(word(stack)?)?;
    let mut instructions = caller.windows(5);
    let load = instructions.rfind(|bytes| bytes[..4] == glibc::LOAD_OF_NUMBER)?;
    let place = stack + 8 + u64::from(load[4]);
    let is_return_address = word(place - 8)?.abs_diff(after_call) < glibc::MAX_CODE_BYTES;
    Some(word(place)? as i64).filter(|number| is_return_address && (0..512).contains(number))
}

fn number_in_code(after_call: u64) -> Option<i64> {
    let code: [u8; 8] = bytes_before(after_call)?;
    match code {
        // A prefix would make the instruction one for `r8d`.
        [0x41, 0xb8, ..] | [_, _, _, 0x45, 0x31, 0xc0, ..] => None,
        // `mov eax, NUMBER` or `xor eax, eax`, and then `syscall`.
        [_, 0xb8, low, high @ 0..=1, 0, 0, 0x0f, 0x05] => {
            Some(u16::from_le_bytes([low, high]).into())
        }
        [.., 0x31, 0xc0, 0x0f, 0x05] => Some(libc::SYS_read),
        _ => None,
    }
}

/// The registers that a thread goes on with.
#[derive(Clone, Copy)]
pub(in super::super) struct Resumption {
    rip: u64,
    rax: u64,
    r11: u64,
}

impl Resumption {
    pub fn returning(call: &Call, result: u64) -> Self {
        Self {
            rip: call.return_address,
            rax: result,
            r11: 0,
        }
    }

    pub fn restarting(call: &Call) -> Self {
        Self {
            rip: call.return_address - SYSCALL_BYTES,
            rax: call.number as u64,
            r11: 0,
        }
    }

    pub fn waiting(call: &Call, timeout: Timeout) -> Self {
        // Rounded up, so that it never ends early.
        let time = timeout.time.saturating_add(Duration::from_nanos(1 << 10));
        if time.as_secs() >> 27 != 0 {
            return Self::restarting(call);
        }
        let awaited = match timeout.awaited {
            Awaited::Nothing => 0,
            Awaited::TimeInSecond => 0x40,
            Awaited::TimeInFourth => 0x80,
            Awaited::Descriptor(events) => events as u64,
            Awaited::List => 1 << 63,
        };
        let time = time.as_secs() << 20 | u64::from(time.subsec_nanos() >> 10);
        Self {
            rip: wait_then_restart as *const () as u64,
            rax: call.number as u64,
            r11: time << 16 | (timeout.error as u64) << 8 | awaited,
        }
    }

    pub fn apply(self, context: &mut ucontext_t) {
        let registers = &mut context.uc_mcontext.gregs;
        registers[REG_RIP as usize] = self.rip as i64;
        registers[REG_RAX as usize] = self.rax as i64;
        registers[REG_R11 as usize] = self.r11 as i64;
    }
}

/// The red zone, nine saved words, a `timespec` and a `pollfd`.
const FRAME_BYTES: u64 = 128 + 12 * 8;
/// More than the code of `wait_then_restart`.
const CODE_BYTES: u64 = 512;

/// Stands in for the `syscall` instruction before `rcx`. It waits in `ppoll`, and then makes the
/// call if that need not wait any more, or gives the result of a timeout.
///
/// | Bits of `r11` | Hold |
/// |---|---|
/// | 0 to 5 | the events to wait for on the descriptor in `rdi`, if any |
/// | 6, 7 | whether the time is at `rsi` or at `r10` instead |
/// | 8 to 15 | the error of a timeout |
/// | 16 to 35, 36 to 62 | the time, as nanoseconds over 1,024 and as seconds |
/// | 63 | whether `rdi` and `rsi` are a list for `ppoll` already |
// SAFETY: it is only jumped to, stays clear of the red zone, and restores the flags and every
// register that a system call keeps.
#[unsafe(naked)]
unsafe extern "C" fn wait_then_restart() {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_def_cfa rsp, 0",
        ".cfi_register rip, rcx",
        "lea rsp, [rsp - {frame}]",
        ".cfi_def_cfa_offset {frame}",
        "mov [rsp + 88], rcx",
        ".cfi_rel_offset rip, 88",
        "mov [rsp + 72], rax",
        "pushfq",
        ".cfi_adjust_cfa_offset 8",
        "pop rax",
        ".cfi_adjust_cfa_offset -8",
        "mov [rsp + 80], rax",
        "mov [rsp + 64], rdi",
        "mov [rsp + 56], rsi",
        "mov [rsp + 48], rdx",
        "mov [rsp + 40], r10",
        "mov [rsp + 32], r8",
        "mov [rsp + 24], r11",
        // `ppoll` ignores this argument, which shows a capture that the frame is complete.
        "lea r8, [rip + {this}]",
        "mov rax, r11",
        "shr rax, 6",
        "and eax, 0x3ffffc00",
        "mov [rsp + 16], rax",
        "lea rax, [r11 + r11]",
        "shr rax, 37",
        "mov [rsp + 8], rax",
        "test r11, r11",
        "js 2f",
        "mov eax, r11d",
        "and eax, 0x3f",
        "mov [rsp], edi",
        "mov [rsp + 4], eax",
        "mov rdi, rsp",
        "xor esi, esi",
        "test eax, eax",
        "setnz sil",
        "2:",
        "lea rdx, [rsp + 8]",
        "test r11b, 0x40",
        "cmovnz rdx, [rsp + 56]",
        "test r11b, 0x80",
        "cmovnz rdx, r10",
        "xor r10d, r10d",
        "mov eax, {ppoll}",
        "syscall",
        "mov rcx, [rsp + 88]",
        "test rax, rax",
        "js 4f",
        "jz 3f",
        "mov rax, [rsp + 72]",
        "sub rcx, {syscall_bytes}",
        "jmp 4f",
        "3:",
        "movzx eax, byte ptr [rsp + 25]",
        "neg rax",
        "4:",
        "mov rdi, [rsp + 64]",
        "mov rsi, [rsp + 56]",
        "mov rdx, [rsp + 48]",
        "mov r10, [rsp + 40]",
        "mov r8, [rsp + 32]",
        "push qword ptr [rsp + 80]",
        ".cfi_adjust_cfa_offset 8",
        "popfq",
        ".cfi_adjust_cfa_offset -8",
        "lea rsp, [rsp + {frame}]",
        ".cfi_def_cfa_offset 0",
        ".cfi_register rip, rcx",
        "jmp rcx",
        ".cfi_endproc",
        frame = const FRAME_BYTES,
        ppoll = const libc::SYS_ppoll,
        syscall_bytes = const SYSCALL_BYTES,
        this = sym wait_then_restart,
    )
}

/// Gives a thread that is in `wait_then_restart` the registers of the call that it stands in for.
pub(super) fn leave_wait(registers: &mut Registers, read: ReadWords<'_>) {
    // By DWARF number, in the order in which they are saved.
    const SAVED: [usize; 5] = [8, 10, 1, 4, 5];
    let start = wait_then_restart as *const () as u64;
    let frame = registers.general[STACK_POINTER];
    if registers.general[SAVED[0]] == start
        && (start..start + CODE_BYTES).contains(&registers.instruction_pointer)
        && let [ref arguments @ .., _, _, return_address] = read(frame + 32, 8)[..]
    {
        for (&number, &value) in SAVED.iter().zip(arguments) {
            registers.general[number] = value;
        }
        registers.general[STACK_POINTER] = frame + FRAME_BYTES;
        registers.instruction_pointer = return_address;
    }
}
