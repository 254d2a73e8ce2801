//! Reads the files of `/proc` and `/sys`. These functions allocate, unless they say otherwise.

pub(crate) mod listing;
pub(crate) mod maps;

use std::fs;
use std::path::Path;

use procfs_core::FromRead;

pub(crate) use self::listing::numbers_in;

/// Empty if it cannot be read. A name in it may be any bytes, or be cut inside a character.
pub(crate) fn text(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

pub(crate) fn number(path: impl AsRef<Path>) -> Option<u64> {
    text(path).trim().parse().ok()
}

pub(crate) fn parse<T: FromRead>(path: impl AsRef<Path>) -> Option<T> {
    T::from_read(text(path).as_bytes()).ok()
}

/// The number after `key` in a file with a key at the start of each line, in bytes if in `kB`.
///
/// procfs-core rejects such a file as a whole when a line is missing, as some are under gVisor.
pub(crate) fn entry(text: &str, key: &str) -> Option<u64> {
    let value_at = |at: usize| {
        let rest = text[at + key.len()..].strip_prefix([' ', '\t'])?;
        (at == 0 || text[..at].ends_with('\n')).then_some(rest)
    };
    let rest = text.match_indices(key).find_map(|(at, _)| value_at(at))?;
    let mut words = rest.lines().next()?.split_ascii_whitespace();
    let value: u64 = words.next()?.parse().ok()?;
    value.checked_mul(if words.next() == Some("kB") { 1024 } else { 1 })
}

/// Reads this process's memory through the kernel, so that an unmapped address is no fault.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(crate) fn bytes_at<const LEN: usize>(address: u64) -> Option<[u8; LEN]> {
    use std::os::unix::fs::FileExt;
    let (memory, mut bytes) = (fs::File::open("/proc/thread-self/mem").ok()?, [0; LEN]);
    memory.read_exact_at(&mut bytes, address).ok()?;
    Some(bytes)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_key_is_a_whole_word_at_the_start_of_a_line() {
        let text =
            "inactive_file 1\nfile_dirty 2\nfile 3\nVmRSS:\t  4 kB\nMax open files  unlimited\n";
        let keys = ["file", "inactive_file", "VmRSS:", "Max open files", "anon"];
        let found = keys.map(|key| super::entry(text, key));
        assert_eq!(found, [Some(3), Some(1), Some(4096), None, None]);
    }
}
