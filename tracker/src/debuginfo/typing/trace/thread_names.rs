//! The one tracked block that the standard library keeps in memory that we cannot see.
//!
//! `std::thread::Thread` is an `Arc` from the system allocator, with the thread's name in a
//! `CString` from the global one. Following every pointer out of the heap would find it, but also
//! the stale contents of freed memory. So only that exact shape is looked for, and only when a C
//! string is about to be left unreachable.

use std::collections::HashMap;
use std::ops::Range;

use super::walk::CHUNK;
use super::{Tracer, flag};

/// The size of the counts before an `Arc`'s value. A pointer to a `Thread` may be to either.
const COUNTS_SIZE: u64 = 16;
/// In words, from the counts to the end of the name.
const RECORD_LEN: usize = 8;

impl Tracer<'_, '_> {
    /// The unreached blocks that are the name of a `Thread` to which something reachable points.
    pub fn find_thread_names(&mut self) -> Vec<u32> {
        let mut candidates = self.unreached_c_strings();
        let mut names = Vec::new();
        if candidates.is_empty() {
            return names;
        }
        let mappings = anonymous_mappings();
        let mut check = |tracer: &mut Self, word: u64| {
            let after = mappings.partition_point(|mapping| mapping.start <= word);
            if after > 0 && word < mappings[after - 1].end && word & 7 == 0 {
                for record in [word, word.saturating_sub(COUNTS_SIZE)] {
                    names.extend(tracer.name_in(record, &mut candidates));
                }
            }
        };
        for &word in self
            .areas
            .threads
            .iter()
            .flat_map(|thread| &thread.registers)
        {
            check(self, word);
        }
        for range in self.reachable_memory() {
            for start in range.clone().step_by(CHUNK as usize) {
                for word in self.pages.window(start, CHUNK.min(range.end - start)).words {
                    if word != 0 {
                        check(self, word);
                    }
                }
            }
        }
        names
    }

    /// By address and size.
    fn unreached_c_strings(&mut self) -> HashMap<(u64, u64), u32> {
        let mut strings = HashMap::new();
        for (index, block) in self.blocks.iter().enumerate() {
            if self.states[index].flags & flag::REACHED == 0 && block.size < CHUNK {
                let window = self.pages.window(block.address, block.size);
                let text =
                    std::ffi::CStr::from_bytes_with_nul(window.bytes(block.address, block.size));
                if text.is_ok_and(|text| text.to_str().is_ok()) {
                    strings.insert((block.address, block.size), index as u32);
                }
            }
        }
        strings
    }

    fn name_in(&mut self, record: u64, names: &mut HashMap<(u64, u64), u32>) -> Option<u32> {
        let words = self.pages.window(record, RECORD_LEN as u64 * 8).words;
        let [1..=0xffff_ffff, 1, fields @ ..] = &words[..] else {
            return None;
        };
        fields
            .windows(2)
            .find_map(|pair| names.remove(&(pair[0], pair[1])))
    }

    fn reachable_memory(&self) -> Vec<Range<u64>> {
        let mut ranges = self.areas.unlisted_blocks.clone();
        ranges.extend(
            self.areas
                .modules
                .iter()
                .flat_map(|module| module.data.clone()),
        );
        for thread in &self.areas.threads {
            ranges.extend(thread.stacks.iter().cloned());
            ranges.extend(thread.thread_locals.iter().map(|(_, range)| range.clone()));
            ranges.push(thread.control_block.clone());
        }
        let blocks = std::iter::zip(self.blocks, &self.states);
        let reached = blocks.filter(|(_, state)| state.flags & flag::REACHED != 0);
        ranges.extend(reached.map(|(block, _)| block.address..block.address + block.size));
        ranges
    }
}

/// Where `malloc`'s memory can be, ascending. It spares a read for each integer in the heap.
fn anonymous_mappings() -> Vec<Range<u64>> {
    let Ok(maps) = std::fs::read("/proc/self/maps") else {
        return std::iter::once(4096..super::index::ADDRESS_MASK).collect();
    };
    let range = |line: &str| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
    };
    let maps = String::from_utf8_lossy(&maps);
    let anonymous = maps
        .lines()
        .filter(|line| line.contains(" rw-p ") && !line.contains('/'));
    anonymous.filter_map(range).collect()
}
