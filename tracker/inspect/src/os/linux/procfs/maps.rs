//! The address map of a process, from `maps` or `smaps`.
//!
//! procfs-core's parser fails on a name that is not UTF-8, lacks the flag `gu`, and builds a hash
//! map of 25 strings for each mapping of `smaps`.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::path::Path;

#[derive(Clone, Default)]
pub(crate) struct Mapping {
    pub range: Range<u64>,
    /// Such as `rw-p`.
    pub permissions: [u8; 4],
    /// Into its file.
    pub offset: u64,
    /// A path, a label such as `[heap]`, or empty.
    pub name: Vec<u8>,
    /// In bytes. Only `smaps` has this and the flags.
    pub resident: Option<u64>,
    /// Mapped with `MAP_NORESERVE`, as allocators do.
    pub is_unreserved: bool,
    /// Has guard pages that are no mapping of their own, as stacks do from glibc 2.42.
    pub has_inner_guard: bool,
    /// After `MADV_DONTFORK` or `MADV_WIPEONFORK`. Not if the kernel may drop its pages at any time.
    pub is_kept_from_child: bool,
    pub has_swapped_pages: bool,
}

/// Those of this process.
pub(crate) fn own() -> Option<Vec<Mapping>> {
    read("/proc/self/maps".as_ref(), usize::MAX)
}

pub(crate) fn read(path: &Path, max_count: usize) -> Option<Vec<Mapping>> {
    parse(BufReader::new(File::open(path).ok()?), max_count)
}

/// Ascending. `None` if there is no mapping, or more than `max_count`.
pub(crate) fn parse(mut file: impl BufRead, max_count: usize) -> Option<Vec<Mapping>> {
    let (mut mappings, mut line) = (Vec::<Mapping>::new(), Vec::new());
    while file.read_until(b'\n', &mut line).ok()? != 0 {
        // Patterns make no calls in a dev build, and most lines of `smaps` are of no interest.
        match &line[..] {
            [b'0'..=b'9' | b'a'..=b'f', ..] => {
                let mapping = parse_header(line.strip_suffix(b"\n").unwrap_or(&line))?;
                // A map that changes while it is read can list an address twice.
                let overlaps = |last: &mut Mapping| last.range.end > mapping.range.start;
                while mappings.pop_if(overlaps).is_some() {}
                mappings.push(mapping);
                if mappings.len() > max_count {
                    return None;
                }
            }
            [b'R', b's', b's', b':', kilobytes @ .., b'k', b'B', b'\n'] => {
                let kilobytes: u64 = str::from_utf8(kilobytes.trim_ascii()).ok()?.parse().ok()?;
                mappings.last_mut()?.resident = Some(kilobytes * 1024);
            }
            [b'S', b'w', b'a', b'p', b':', kilobytes @ ..] => {
                mappings.last_mut()?.has_swapped_pages = !kilobytes.ends_with(b" 0 kB\n");
            }
            [b'V', b'm', b'F', flags @ ..] => {
                let (last, flags) = (mappings.last_mut()?, str::from_utf8(flags).ok()?);
                last.is_unreserved = flags.contains(" nr");
                last.has_inner_guard = flags.contains(" gu");
                last.is_kept_from_child =
                    flags.contains(" dc") || flags.contains(" wf") && !flags.contains(" dp");
            }
            _ => {}
        }
        line.clear();
    }
    // The kernel lists this page, but it is not the process's.
    mappings.pop_if(|last| last.name == b"[vsyscall]");
    (!mappings.is_empty()).then_some(mappings)
}

/// `7f00-7f10 rw-p 00000000 08:01 1234    /a name`
fn parse_header(line: &[u8]) -> Option<Mapping> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut next_text = || str::from_utf8(fields.next()?).ok();
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let (start, end) = next_text()?.split_once('-')?;
    Some(Mapping {
        range: Some(hex(start)?..hex(end)?).filter(|range| !range.is_empty())?,
        permissions: next_text()?.as_bytes().try_into().ok()?,
        offset: hex(next_text()?)?,
        name: fields.nth(2).unwrap_or(&[]).trim_ascii_start().to_vec(),
        ..Mapping::default()
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_odd_name_is_kept_as_it_is_and_loses_no_figure() {
        let smaps = b"1000-3000 r--p 00001000 fe:00 12    /a (b) \xff\\012 \nRss:   4 kB\n\
                      3000-4000 rw-p 00000000 00:00 0\nVmFlags: rd wr nr gu \n";
        let mappings = super::parse(&smaps[..], 2).unwrap();
        assert_eq!(mappings[0].name, b"/a (b) \xff\\012 ");
        assert_eq!(mappings[0].resident, Some(4096));
        assert!(mappings[1].is_unreserved && mappings[1].has_inner_guard);
        assert!(super::parse(&smaps[..], 1).is_none());
    }
}
