//! The counters as `/proc` and `/sys/fs/cgroup` give them.

mod cgroup;
mod map;
mod process;
mod system;

use heaplens_analysis::model::counters::{Counter, Counters};

pub(super) use self::map::Map;
pub use self::process::Target;
pub use self::system::other_processes;
use crate::capture::own_threads;
use crate::os::linux::kernel_files::{number, text};
use crate::os::linux::listing::numbers_in;
use crate::os::linux::resources;

/// Only what tells how much more memory this process can have, which is quick to read.
pub fn limits() -> Counters {
    let mut counters = Counters::default();
    Target::this().add_memory_and_limits(&mut counters);
    super::reported::add(&mut counters);
    counters
}

/// Whether a thread of the program is running, or waits for a processor or a disk.
pub fn has_busy_thread() -> Option<bool> {
    let threads = numbers_in("/proc/self/task".as_ref()).ok()?;
    let mut threads = threads.into_iter().map(u64::from);
    Some(threads.any(|it| !own_threads::contains(it) && resources::is_busy(it)))
}

/// The numbers after `keys` in a file with a key at the start of each line, in bytes if in `kB`.
fn entries<const N: usize>(text: &str, keys: [&str; N]) -> [Option<u64>; N] {
    let mut values = [None; N];
    for line in text.split('\n') {
        // This runs unoptimised for hundreds of lines, so most are passed over without a call.
        let [first, ..] = line.as_bytes() else {
            continue;
        };
        let mut at = 0;
        while at < N {
            if keys[at].as_bytes()[0] == *first
                && let Some(rest) = line.strip_prefix(keys[at])
                && rest.starts_with([' ', '\t'])
            {
                values[at] = quantity(rest);
            }
            at += 1;
        }
    }
    values
}

fn quantity(text: &str) -> Option<u64> {
    let mut words = text.split_ascii_whitespace();
    let value: u64 = words.next()?.parse().ok()?;
    value.checked_mul(if words.next() == Some("kB") { 1024 } else { 1 })
}

/// Sets each counter to the entry with its key.
fn set_entries<const N: usize>(counters: &mut Counters, text: &str, keys: [(Counter, &str); N]) {
    for ((counter, _), value) in keys.into_iter().zip(entries(text, keys.map(|it| it.1))) {
        counters.set(counter, value);
    }
}

fn both(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    a?.checked_add(b?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_key_is_a_whole_word_at_the_start_of_a_line() {
        let text =
            "inactive_file 1\nfile_dirty 2\nfile 3\nVmRSS:\t  4 kB\nMax open files  unlimited\n";
        let found = super::entries(
            text,
            ["file", "inactive_file", "VmRSS:", "Max open files", "anon"],
        );
        assert_eq!(found, [Some(3), Some(1), Some(4096), None, None]);
    }
}
