//! Sockets and files in a program that may fork, or close any descriptor. Not for use in the allocator.

use std::mem::{ManuallyDrop, MaybeUninit};
use std::net::TcpListener;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::sync::Once;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicU64};
use std::time::Duration;

use super::{KeepErrno, around_fork};

/// The listener that a forked child closes, or -1.
static LISTENER: AtomicI32 = AtomicI32::new(-1);
static LISTENER_IDENTITY: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

/// Notices when the program has closed it, as a daemon closes all that it inherits, and then
/// neither uses nor closes that number.
pub struct Descriptor<T: AsFd> {
    inner: ManuallyDrop<T>,
    identity: Option<[u64; 2]>,
}

impl<T: AsFd + From<OwnedFd>> Descriptor<T> {
    pub fn new(mut inner: T) -> Self {
        // If the standard streams were closed, it may have one of their numbers. A copy never has.
        if inner.as_fd().as_raw_fd() <= libc::STDERR_FILENO {
            inner = inner.as_fd().try_clone_to_owned().map_or(inner, T::from);
        }
        Self {
            identity: identity(inner.as_fd().as_raw_fd()),
            inner: ManuallyDrop::new(inner),
        }
    }
}

impl<T: AsFd> Descriptor<T> {
    /// `None` if the program has closed it. The number may be one of the program's by now.
    pub fn get(&self) -> Option<&T> {
        (identity(self.number()) == self.identity).then_some(&*self.inner)
    }

    fn number(&self) -> RawFd {
        self.inner.as_fd().as_raw_fd()
    }
}

impl<T: AsFd> Drop for Descriptor<T> {
    fn drop(&mut self) {
        if self.get().is_some() {
            // SAFETY: this is the only place that drops `inner`, and nothing reads it afterwards.
            unsafe { ManuallyDrop::drop(&mut self.inner) };
        }
    }
}

/// Whether `accept` is worth a try. Waiting in `accept` itself would reserve the lowest free
/// number, and the program's `dup2` onto that would fail.
pub fn wait_for_client(listener: &Descriptor<TcpListener>, timeout: Duration) -> bool {
    let mut watched = libc::pollfd {
        fd: listener.number(),
        events: libc::POLLIN,
        revents: 0,
    };
    // SAFETY: there is one entry, and it is writable.
    unsafe { libc::poll(&mut watched, 1, timeout.as_millis() as libc::c_int) > 0 }
}

/// Sets the one listener that a forked child closes. The child has no thread to serve it, and would
/// only keep its port in use.
pub fn close_in_children(listener: Option<&Descriptor<TcpListener>>) {
    static HANDLER: Once = Once::new();
    extern "C" fn nothing() {}
    extern "C" fn in_child() {
        let _errno = KeepErrno::new();
        let number = LISTENER.swap(-1, SeqCst);
        if identity(number) == Some(LISTENER_IDENTITY.each_ref().map(|part| part.load(SeqCst))) {
            // SAFETY: the descriptor is still our listener, and the thread that owns it does not
            // exist in the child, so nothing uses or closes it again.
            unsafe { libc::close(number) };
        }
    }
    HANDLER.call_once(|| around_fork(nothing, nothing, in_child));
    LISTENER.store(-1, SeqCst);
    if let Some(listener) = listener
        && let Some([device, inode]) = listener.identity
    {
        LISTENER_IDENTITY[0].store(device, SeqCst);
        LISTENER_IDENTITY[1].store(inode, SeqCst);
        LISTENER.store(listener.number(), SeqCst);
    }
}

/// The device and the inode.
#[allow(clippy::unnecessary_cast, reason = "the types differ by platform")]
fn identity(number: RawFd) -> Option<[u64; 2]> {
    let mut status = MaybeUninit::<libc::stat>::uninit();
    // SAFETY: `status` is writable, and is filled if the call succeeds.
    let status =
        unsafe { (libc::fstat(number, status.as_mut_ptr()) == 0).then(|| status.assume_init()) }?;
    Some([status.st_dev as u64, status.st_ino as u64])
}
