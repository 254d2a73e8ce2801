//! Reads words that the program may have freed, through the kernel, where a load could crash.

/// Returns whether all of `words` were filled, each from its address.
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
pub fn read_words(addresses: &[u64], words: &mut [u64]) -> bool {
    let piece = |start: u64, bytes: usize| libc::iovec {
        iov_base: start as *mut _,
        iov_len: bytes,
    };
    let from: Vec<_> = addresses.iter().map(|&start| piece(start, 8)).collect();
    let to = piece(words.as_mut_ptr() as u64, size_of_val(words));
    let _errno = super::KeepErrno::new();
    // SAFETY: the kernel writes only to `words`, and checks the addresses that it reads.
    let read = unsafe {
        libc::process_vm_readv(libc::getpid(), &to, 1, from.as_ptr(), from.len() as _, 0)
    };
    read == to.iov_len as isize
}

/// Returns whether all of `words` were filled, each from its address.
#[cfg(any(windows, target_os = "macos"))]
pub fn read_words(addresses: &[u64], words: &mut [u64]) -> bool {
    addresses.iter().zip(words).all(|(&address, word)| {
        let mut bytes = [0; 8];
        let is_read = super::system::memory::read(address, &mut bytes);
        *word = u64::from_ne_bytes(bytes);
        is_read
    })
}

/// There is no heap graph here to give an address.
#[cfg(not(any(
    all(target_os = "linux", target_pointer_width = "64"),
    windows,
    target_os = "macos"
)))]
pub fn read_words(_addresses: &[u64], _words: &mut [u64]) -> bool {
    false
}
