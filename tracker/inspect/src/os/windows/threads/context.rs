//! The registers of a thread.

use std::{ptr, slice};

use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::Diagnostics::Debug::*;

use crate::os::interface::{Registers, STACK_POINTER};

/// The upper parts of ymm and zmm 0 to 15, zmm 16 to 31, and r16 to r31.
const EXTENSIONS: [u32; 4] = [2, 6, 7, 19];
const XMM_WORDS: usize = 32;
const VECTOR_WORDS: usize = XMM_WORDS + 32 + 64 + 128 + 16;

#[derive(Default)]
#[repr(C, align(16))]
struct Aligned(CONTEXT);

/// Of a fixed size, so that it can be filled while nothing may allocate.
pub(super) struct Context {
    instruction_pointer: u64,
    /// By DWARF number.
    general: [u64; 16],
    /// From `xmm0` on, and then whichever extensions are in use.
    vector: [u64; VECTOR_WORDS],
}

impl Context {
    fn of(saved: &CONTEXT) -> Self {
        let mut vector = [0; VECTOR_WORDS];
        // SAFETY: both forms of the union are plain integers.
        let registers = unsafe { &saved.Anonymous.FltSave.XmmRegisters };
        for (words, register) in vector.as_chunks_mut().0.iter_mut().zip(registers) {
            *words = [register.Low, register.High as u64];
        }
        let it = saved;
        Self {
            instruction_pointer: it.Rip,
            general: [
                it.Rax, it.Rdx, it.Rcx, it.Rbx, it.Rsi, it.Rdi, it.Rbp, it.Rsp, it.R8, it.R9,
                it.R10, it.R11, it.R12, it.R13, it.R14, it.R15,
            ],
            vector,
        }
    }

    /// As it is in the function that this is inlined into.
    #[inline(always)]
    pub fn of_caller() -> Self {
        let mut saved = Aligned::default();
        // SAFETY: it writes one aligned `CONTEXT`.
        unsafe { RtlCaptureContext(&raw mut saved.0) };
        Self::of(&saved.0)
    }

    pub fn stack_pointer(&self) -> u64 {
        self.general[STACK_POINTER]
    }

    pub fn registers(&self) -> Registers {
        Registers {
            instruction_pointer: self.instruction_pointer,
            general: self.general.to_vec(),
            vector: self.vector.to_vec(),
        }
    }
}

/// Of a thread that is suspended.
pub(super) fn instruction_pointer(thread: HANDLE) -> Option<u64> {
    let mut saved = Aligned::default();
    saved.0.ContextFlags = CONTEXT_CONTROL_AMD64;
    // SAFETY: it writes one aligned `CONTEXT`, and fails for a handle that is no thread's.
    (unsafe { GetThreadContext(thread, &raw mut saved.0) } != 0).then_some(saved.0.Rip)
}

/// Room for a context with all the extensions of this processor.
pub(super) struct ContextReader(Vec<u8>);

impl ContextReader {
    const EXTENDED: u32 = CONTEXT_FULL_AMD64 | CONTEXT_XSTATE_AMD64;

    pub fn new() -> Self {
        let mut len = 0;
        // SAFETY: without a buffer the call only writes how long one must be.
        unsafe {
            InitializeContext(
                ptr::null_mut(),
                Self::EXTENDED,
                ptr::null_mut(),
                &raw mut len,
            )
        };
        Self(vec![0; (len as usize).max(2 * size_of::<CONTEXT>())])
    }

    /// Waits until the thread's suspension has taken effect. Does not allocate.
    pub fn read(&mut self, thread: HANDLE) -> Option<Context> {
        // Not every processor has extensions.
        (self.read_with(thread, Self::EXTENDED))
            .or_else(|| self.read_with(thread, CONTEXT_FULL_AMD64))
    }

    fn read_with(&mut self, thread: HANDLE, flags: u32) -> Option<Context> {
        let (buffer, mut len) = (self.0.as_mut_ptr().cast(), self.0.len() as u32);
        let (mut saved, mut in_use) = (ptr::null_mut(), 0);
        // SAFETY: `InitializeContext` lays a context out within the `len` bytes of the buffer, and the
        // other calls stay within that. Each extension that it has is as long as it says.
        unsafe {
            if InitializeContext(buffer, flags, &raw mut saved, &raw mut len) == 0 {
                return None;
            }
            let wanted = EXTENSIONS.iter().fold(0, |mask, id| mask | 1 << id);
            let has_extensions = flags == Self::EXTENDED
                && SetXStateFeaturesMask(saved, wanted & GetEnabledXStateFeatures()) != 0;
            if GetThreadContext(thread, saved) == 0 {
                return None;
            }
            let mut context = Context::of(&*saved);
            if has_extensions {
                GetXStateFeaturesMask(saved, &raw mut in_use);
            }
            let mut room = context.vector[XMM_WORDS..].iter_mut();
            for id in EXTENSIONS.into_iter().filter(|id| in_use >> id & 1 != 0) {
                let start = LocateXStateFeature(saved, id, &raw mut len);
                if !start.is_null() {
                    let words = slice::from_raw_parts(start.cast::<[u8; 8]>(), len as usize / 8);
                    (words.iter().zip(&mut room))
                        .for_each(|(word, to)| *to = u64::from_le_bytes(*word));
                }
            }
            Some(context)
        }
    }
}
