//! The address space of this process. Nothing here allocates.

use heaplens_analysis::model::address_map::RegionKind;

use super::suspend::sys::File;
pub(crate) use super::units::page_bytes;
use crate::os::interface::Region;

const MAX_GUARD_BYTES: u64 = 64 << 10;

/// Ascending.
pub(crate) fn for_each(visit: &mut dyn FnMut(Region)) {
    let Some(file) = File::open(c"/proc/self/maps") else {
        return;
    };
    // Only the start of a line's name is needed.
    let (mut buffer, mut line, mut len, mut guard_end) = ([0; 1024], [0; 128], 0, 0);
    while let Some(text @ [_, ..]) = file.read(&mut buffer) {
        for &byte in text {
            if byte != b'\n' {
                line[len] = byte;
                len = (len + 1).min(line.len() - 1);
            } else if let Some(region) = parse(&line[..std::mem::take(&mut len)], guard_end) {
                let is_small = region.range.end - region.range.start <= MAX_GUARD_BYTES;
                if is_small && region.permissions.starts_with(b"---") {
                    guard_end = region.range.end;
                }
                visit(region);
            }
        }
    }
}

fn parse(line: &[u8], guard_end: u64) -> Option<Region> {
    let mut fields = line.utf8_chunks().next()?.valid().split_ascii_whitespace();
    let (start, end) = fields.next()?.split_once('-')?;
    let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
    let permissions = fields.next()?.as_bytes().try_into().ok()?;
    let kind = match fields.nth(3) {
        Some("[heap]") => RegionKind::Heap,
        Some("[stack]") => RegionKind::Stack,
        Some(_) => RegionKind::File,
        None if range.start == guard_end => RegionKind::Stack,
        None => RegionKind::Anonymous,
    };
    Some(Region {
        range,
        kind,
        permissions,
    })
}

/// Sets the flag of each page from `start` on to 0 if it has never been touched, or returns false.
/// A page that is swapped out passes for such a one, which is why only tests are built with this.
pub(crate) fn find_touched(start: u64, flags: &mut [u32]) -> bool {
    let mut resident = [0u8; 256];
    let bytes = flags.len() * page_bytes() as usize;
    let is_known = flags.len() <= resident.len()
        // SAFETY: it writes one byte for each page, and `resident` has as many.
        && unsafe { libc::mincore(start as _, bytes, resident.as_mut_ptr()) } == 0;
    std::iter::zip(flags, resident).for_each(|(flag, byte)| *flag = u32::from(byte & 1));
    is_known
}
