//! A page cache over the frozen process's memory, since each read of that is a system call.

use std::ops::Range;

use heaplens_analysis::model::image::Memory;

const PAGE: u64 = 16 << 10;
/// The smallest page of any system, and so the unit in which memory is readable or not.
const PIECE: u64 = 4 << 10;
/// At most 32 MiB are kept.
const SLOTS: usize = 2 << 10;
/// A window this large is seldom read twice, so it is not kept.
const MIN_UNCACHED_BYTES: u64 = 8 * PAGE;
/// Odd, and without a pattern in its bits: 2^64 divided by the golden ratio.
const MULTIPLIER: u128 = 0x9e37_79b9_7f4a_7c15;

pub(super) struct Pages<'a> {
    pub memory: &'a dyn Memory,
    slots: Box<[Page]>,
    /// The buffer of a window that is no longer needed.
    spare: Vec<u64>,
}

#[derive(Default)]
struct Page {
    start: u64,
    /// Empty until the slot is used.
    words: Box<[u64]>,
    /// A bit for each piece.
    unreadable: u8,
}

/// A copy of some memory. It is held as words because indexing them is fast at opt-level 0.
#[derive(Default)]
pub(super) struct Window {
    /// A multiple of 8.
    pub start: u64,
    pub words: Vec<u64>,
    /// Some of the memory could not be read, and appears as zeros.
    pub has_holes: bool,
}

impl<'a> Pages<'a> {
    pub fn new(memory: &'a dyn Memory) -> Self {
        Self {
            memory,
            slots: std::iter::repeat_with(Page::default).take(SLOTS).collect(),
            spare: Vec::new(),
        }
    }

    pub fn window(&mut self, address: u64, len: u64) -> Window {
        let (start, end) = (address & !7, address.saturating_add(len));
        let count = ((end - start + 7) >> 3) as usize;
        if len >= MIN_UNCACHED_BYTES {
            let mut words = vec![0u64; count];
            let bytes = object::pod::bytes_of_slice_mut(&mut words);
            if self.memory.read(start, bytes) == count * 8 {
                return Window {
                    start,
                    words,
                    has_holes: false,
                };
            }
        }
        let mut words = std::mem::take(&mut self.spare);
        words.reserve(count);
        let (mut next, mut has_holes) = (start, false);
        while next < end {
            let page = self.page(next & !(PAGE - 1));
            let from = next - page.start;
            let to = PAGE.min(end - page.start);
            words.extend_from_slice(&page.words[from as usize >> 3..(to as usize + 7) >> 3]);
            let pieces = (2 << ((to - 1) / PIECE)) - (1 << (from / PIECE));
            has_holes |= page.unreadable & pieces != 0;
            next = page.start + to;
        }
        Window {
            start,
            words,
            has_holes,
        }
    }

    /// Spares the next window an allocation, which would take longer than walking a small block.
    pub fn recycle(&mut self, window: Window) {
        self.spare = window.words;
        self.spare.clear();
    }

    pub fn word(&mut self, address: u64) -> Option<u64> {
        let window = self.window(address, 8);
        let word = (!window.has_holes).then(|| window.read(address, 8));
        self.recycle(window);
        word
    }

    fn page(&mut self, start: u64) -> &Page {
        // malloc's arenas start at multiples of 64 MiB, so the high bits have to count.
        let number = start / PAGE;
        let page = &mut self.slots[(number + number / SLOTS as u64 * 781) as usize % SLOTS];
        if page.words.is_empty() {
            page.words = vec![0; PAGE as usize / 8].into();
        } else if page.start == start {
            return page;
        }
        (page.start, page.unreadable) = (start, 0);
        let bytes = object::pod::bytes_of_slice_mut(&mut page.words);
        let mut done = 0;
        while done < PAGE {
            done += self.memory.read(start + done, &mut bytes[done as usize..]) as u64;
            if done < PAGE {
                let end = (done / PIECE + 1) * PIECE;
                bytes[done as usize..end as usize].fill(0);
                page.unreadable |= 1 << (done / PIECE);
                done = end;
            }
        }
        page
    }
}

impl Window {
    /// A value that is not in memory, placed at address 0.
    pub fn of_bytes(bytes: &[u8]) -> Self {
        let mut words = vec![0u64; bytes.len().div_ceil(8)];
        object::pod::bytes_of_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
        Self {
            words,
            ..Self::default()
        }
    }

    /// An integer of up to 8 bytes. What lies outside the window reads as zero.
    pub fn read(&self, address: u64, size: u64) -> u64 {
        if address < self.start {
            return 0;
        }
        let (index, shift) = (((address - self.start) >> 3) as usize, (address & 7) * 8);
        if index >= self.words.len() {
            return 0;
        }
        let mut value = self.words[index] >> shift;
        if shift != 0 && index + 1 < self.words.len() {
            value |= self.words[index + 1] << (64 - shift);
        }
        value & size_mask(size)
    }

    /// Continues `hash`. A plain loop over words, because hashers are many times slower at opt-level 0.
    pub fn hash(&self, mut hash: u64, Range { mut start, end }: Range<u64>) -> u64 {
        while start < end {
            // The addition keeps a hash of 0 from staying 0 over a run of zeros.
            hash = mix(hash ^ self.read(start, end - start)).wrapping_add(MULTIPLIER as u64);
            start += 8;
        }
        hash
    }

    pub fn bytes(&self, address: u64, len: u64) -> &[u8] {
        let all = object::pod::bytes_of_slice(&self.words);
        let offset = address.wrapping_sub(self.start) as usize;
        let rest = all.get(offset..).unwrap_or_default();
        &rest[..rest.len().min(len as usize)]
    }
}

#[inline(always)]
pub(super) fn mix(word: u64) -> u64 {
    let product = word as u128 * MULTIPLIER;
    product as u64 ^ (product >> 64) as u64
}

/// The bits of an integer of `size` bytes.
#[inline(always)]
pub(super) fn size_mask(size: u64) -> u64 {
    if size < 8 {
        (1 << (size * 8)) - 1
    } else {
        u64::MAX
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each byte is the low byte of its address, and the piece at 0x5000 is unmapped.
    struct Holed;

    impl Memory for Holed {
        fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
            let mapped = (address..).take_while(|at| !(0x5000..0x6000).contains(at));
            std::iter::zip(buffer, mapped)
                .map(|(byte, at)| *byte = at as u8)
                .count()
        }
    }

    #[test]
    fn memory_beside_a_hole_is_read() {
        let mut pages = Pages::new(&Holed);
        assert_eq!(pages.word(0x4ff8), Some(0xfffe_fdfc_fbfa_f9f8));
        assert_eq!(pages.word(0x4ffc), None);
        assert_eq!(pages.word(0x6000), Some(0x0706_0504_0302_0100));
        assert_eq!(pages.word(0x7ffd), Some(0x0403_0201_00ff_fefd));
        assert_eq!(pages.window(0x3fff, 3).bytes(0x3fff, 3), [0xff, 0, 1]);
        for (start, has_holes) in [(0x4000, true), (0x6000, false)] {
            let large = pages.window(start + 1, MIN_UNCACHED_BYTES);
            assert_eq!(large.has_holes, has_holes);
            assert_eq!(large.bytes(start + MIN_UNCACHED_BYTES - 1, 2), [0xff, 0]);
        }
    }
}
