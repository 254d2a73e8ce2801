//! Reads the copy. Code and constants are not in it, and are read from the running process.

use std::ops::Range;

use heaplens_analysis::model::heap::HeapState;
use heaplens_analysis::model::image::{Memory, RootAreas, SearchError};
use heaplens_recorder::record::OwnPages;
use rangemap::RangeSet;

use super::extra_roots;
use super::native::NativeHeap;
use super::pause::{Lists, Piece, region_at};
use crate::capture::process::lock::CaptureLock;
use crate::capture::process::ranges::Ranges;
use crate::os::interface::Region;
use crate::os::system::memory;
use crate::os::system::modules::Modules;

pub(in crate::capture::process) struct Image {
    memory: OwnPages,
    pub(super) pieces: Vec<Piece>,
    /// What of these is in no piece was never touched, or is dead. It reads as zeros.
    pub(super) regions: Vec<Region>,
    constants: RangeSet<u64>,
    /// The live blocks that are not listed, heaplens's own among them. Ascending.
    pub(super) other_blocks: Ranges,
    pub(super) native: NativeHeap,
    /// The parts of stacks that are searched as such, and what is left of threads that have exited.
    pub(super) stacks: Ranges,
    _lock: CaptureLock,
}

impl Image {
    pub(super) fn new(
        memory: OwnPages,
        lists: Lists,
        modules: &Modules,
        lock: CaptureLock,
    ) -> Self {
        let constants = modules.constants.iter().filter(|range| !range.is_empty());
        let own = lists.other_blocks.iter().filter(|(_, is_own)| *is_own);
        Self {
            memory,
            pieces: lists.pieces,
            regions: lists.regions,
            constants: constants.cloned().collect(),
            native: NativeHeap::new(lists.chunks, own.map(|(block, _)| block.start)),
            other_blocks: lists
                .other_blocks
                .into_iter()
                .map(|(block, _)| block)
                .collect(),
            stacks: Vec::new(),
            _lock: lock,
        }
    }

    /// As many of `count` words as are readable.
    pub(super) fn words(&self, address: u64, count: usize) -> Vec<u64> {
        let mut words = vec![0u64; count];
        let readable = self.read(address, object::pod::bytes_of_slice_mut(&mut words));
        words.truncate(readable / 8);
        words
    }

    /// Fills the start of `buffer` from one source, and returns how much that was.
    fn read_some(&self, address: u64, buffer: &mut [u8]) -> Option<usize> {
        let next = self
            .pieces
            .partition_point(|piece| piece.range.end <= address);
        let next = self.pieces.get(next);
        let wanted = buffer.len() as u64;
        let len_until = |end: u64| (end - address).min(wanted) as usize;
        if let Some(piece) = next.filter(|piece| piece.range.start <= address) {
            let start = piece.offset? + (address - piece.range.start) as usize;
            let len = len_until(piece.range.end);
            buffer[..len].copy_from_slice(&self.memory[start..start + len]);
            return Some(len);
        }
        let limit = next.map_or(u64::MAX, |piece| piece.range.start);
        if let Some(region) = region_at(&self.regions, address) {
            let len = len_until(region.range.end.min(limit));
            buffer[..len].fill(0);
            return Some(len);
        }
        let len = len_until(self.constants.get(&address)?.end.min(limit));
        memory::read(address, &mut buffer[..len]).then_some(len)
    }
}

impl Memory for Image {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let mut done = 0;
        while done < buffer.len()
            && let Some(len) = self.read_some(address + done as u64, &mut buffer[done..])
        {
            done += len;
        }
        done
    }

    fn extra_roots(
        &self,
        heap: &HeapState,
        roots: &RootAreas,
    ) -> Result<Vec<Range<u64>>, SearchError> {
        extra_roots::areas(self, heap, roots)
    }

    /// Neither what a completion port has nor what a `kqueue` has can be listed.
    fn words_in_kernel(&self) -> Option<Vec<u64>> {
        None
    }
}
