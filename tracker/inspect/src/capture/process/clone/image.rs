//! Reads the clone's memory, a window at a time.

use std::cell::RefCell;
use std::ops::Range;

use heaplens_analysis::model::heap::HeapState;
use heaplens_analysis::model::image::{Memory, RootAreas, SearchError};

use super::layout::{AddressSpace, Layout};
use super::ranges::Ranges;
use super::{extra_roots, kernel_words};
use crate::capture::process::lock::CaptureLock;
use crate::os::linux::suspend::child::{Child, PAGE_BYTES, SLOT_BYTES, SLOTS};

pub(in crate::capture::process) struct Image {
    windows: RefCell<Windows>,
    pub(super) address_space: AddressSpace,
    _lock: CaptureLock,
}

struct Windows {
    child: Child,
    /// For each slot, the address that it shows and a bit for each readable page.
    shown: [Option<(u64, u64)>; SLOTS],
}

impl Image {
    pub(super) fn new(child: Child, lock: CaptureLock, address_space: AddressSpace) -> Self {
        let shown = [None; SLOTS];
        Self {
            windows: RefCell::new(Windows { child, shown }),
            address_space,
            _lock: lock,
        }
    }

    pub fn clone_id(&self) -> usize {
        self.windows.borrow().child.id()
    }

    /// As many of `count` words as are readable.
    pub fn words(&self, address: u64, count: usize) -> Vec<u64> {
        let mut words = vec![0u64; count];
        let readable = self.read(address, object::pod::bytes_of_slice_mut(&mut words));
        words.truncate(readable / 8);
        words
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        (self.read(address, &mut bytes) == 8).then(|| u64::from_ne_bytes(bytes))
    }
}

impl Windows {
    /// What is readable from `address` on, within its window. No device is ever read.
    fn bytes_at(&mut self, address: u64, layout: &Layout) -> &[u8] {
        let offset = address as usize % SLOT_BYTES;
        let (start, window) = (address - offset as u64, address as usize / SLOT_BYTES);
        // Mixes in high bits, the only ones in which different threads' heaps and stacks differ.
        let slot = (window + (window >> 5) + (window >> 9) * 5) % SLOTS;
        let readable = match self.shown[slot] {
            Some((shown, readable)) if shown == start => readable,
            _ => {
                let pages = [&layout.devices, &layout.inaccessible].map(|it| pages_in(it, start));
                self.child.fetch(slot, start, pages)
            }
        };
        self.shown[slot] = Some((start, readable));
        let page = offset / PAGE_BYTES;
        let end = (page + (readable >> page).trailing_ones() as usize) * PAGE_BYTES;
        &self.child.slot(slot)[offset..end.max(offset)]
    }
}

/// A bit for each page of the window at `start` that is in one of `ranges`.
fn pages_in(ranges: &Ranges, start: u64) -> u64 {
    let page =
        |address: u64| address.saturating_sub(start).min(SLOT_BYTES as u64) / PAGE_BYTES as u64;
    let bits = |range: &Range<u64>| (1 << page(range.end)) - (1 << page(range.start));
    ranges.iter().fold(0, |all, range| all | bits(range))
}

impl Memory for Image {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let (mut windows, mut done) = (self.windows.borrow_mut(), 0);
        while done < buffer.len() {
            let (space, address) = (&self.address_space, address.saturating_add(done as u64));
            let bytes = space.uncopied.bytes_at(address).unwrap_or_else(|distance| {
                let bytes = windows.bytes_at(address, &space.layout);
                &bytes[..distance.min(bytes.len() as u64) as usize]
            });
            let count = bytes.len().min(buffer.len() - done);
            if count == 0 {
                break;
            }
            buffer[done..done + count].copy_from_slice(&bytes[..count]);
            done += count;
        }
        done
    }

    fn extra_roots(&self, heap: &HeapState, roots: &RootAreas) -> Result<Ranges, SearchError> {
        extra_roots::areas(self, heap, roots)
    }

    fn words_in_kernel(&self) -> Option<Vec<u64>> {
        kernel_words::read()
    }

    fn doubt(&self) -> Option<SearchError> {
        let ring =
            || kernel_words::io_uring().map(|descriptor| SearchError::IoUring { descriptor });
        self.address_space.uncopied.error.clone().or_else(ring)
    }

    fn has_failed(&self) -> bool {
        self.windows.borrow().child.has_failed()
    }
}

#[cfg(test)]
mod tests {
    use super::super::layout::Layout;

    #[test]
    fn the_pages_of_a_device_are_left_out_of_a_window() {
        let maps = "1e000-21000 rw-s 0 00:05 7 /dev/uio0\n\
                    21000-23000 rw-p 0 00:00 0\n\
                    23000-25000 r--s 0 00:05 8 /dev/gpiomem\n\
                    25000-26000 rw-s 0 00:05 9 /dev/shm/queue\n";
        let devices = Layout::parse(maps.as_bytes(), &Default::default())
            .unwrap()
            .devices;
        let pages = [0, 0x2_0000, 0x4_0000].map(|start| super::pages_in(&devices, start));
        assert_eq!(pages, [0b11 << 30, 0b1_1001, 0]);
    }
}
