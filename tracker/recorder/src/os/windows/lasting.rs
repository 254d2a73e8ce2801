//! Thread-locals for the GNU toolchain, whose compiler has none. std emulates them with blocks
//! that it allocates on first use and frees before the thread's last destructor has run, and each
//! access clears the last error. These lie in the section that the loader copies for every thread.

use std::arch::asm;

use super::TLS_DIRECTORY;

unsafe extern "C" {
    /// This module's place in each thread's table of copies, set before any of its code runs.
    #[link_name = "_tls_index"]
    safe static TLS_INDEX: u32;
}

/// Takes what `thread_local!` takes for one value that is `const` and has no destructor.
macro_rules! lasting_thread_local {
    (static $name:ident: $type:ty = const $first:block;) => {
        #[unsafe(link_section = ".tls$")]
        static $name: $crate::os::windows::lasting::Lasting<$type> = {
            let first = $first;
            // SAFETY: the static is in `.tls$`, and its value is a constant without a destructor.
            unsafe { $crate::os::windows::lasting::Lasting::new(first) }
        };
    };
}
pub(crate) use lasting_thread_local;

/// The value that each thread starts with.
#[repr(transparent)]
pub(crate) struct Lasting<T>(T);

// SAFETY: no thread reaches this value, only its own copy.
unsafe impl<T> Sync for Lasting<T> {}

impl<T> Lasting<T> {
    /// # Safety
    /// The result is stored in a static in the section `.tls$`, and its bytes can be copied.
    pub const unsafe fn new(first: T) -> Self {
        // The copies are blocks of the process's heap.
        const { assert!(align_of::<T>() <= 8 && !std::mem::needs_drop::<T>()) };
        Self(first)
    }

    #[inline(always)]
    pub fn with<R>(&'static self, work: impl FnOnce(&T) -> R) -> R {
        let offset = &raw const *self as usize - TLS_DIRECTORY;
        let copies: *const *mut u8;
        // SAFETY: the thread's environment block points to its table, in which the loader has put a
        // copy of the section that holds `self`. That lasts as long as the thread runs our code.
        work(unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!("mov {}, gs:[0x58]", out(reg) copies, options(nostack, readonly, preserves_flags));
            #[cfg(target_arch = "x86")]
            asm!("mov {}, fs:[0x2c]", out(reg) copies, options(nostack, readonly, preserves_flags));
            &*(*copies.add(TLS_INDEX as usize)).add(offset).cast::<T>()
        })
    }
}
