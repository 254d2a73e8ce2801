//! Lengths that are read between iterations, at the addresses that a census has found.
//!
//! A census sees a length at a chance point of its cycle, so a slow leak hides in its swings. These
//! readings are close enough to find each trough.

use std::cmp::Reverse;

use super::census::{Census, HolderUsage};
use super::curve::Point;

/// Each costs the kernel a third of a microsecond, and slower readings find less exact troughs.
pub const MAX_ADDRESSES: usize = 64;
/// Between two readings the work runs so many times as long as one takes.
pub const WORK_OVER_READING: u32 = 4;
/// A window is `1 / WINDOW` of the iterations so far, which is short beside the twelfths in which
/// troughs are looked for.
const WINDOW: u64 = 96;

#[derive(Debug, Default)]
pub struct LengthWatch {
    holders: Vec<Watched>,
    /// Those of each holder in turn.
    addresses: Vec<u64>,
}

#[derive(Debug)]
struct Watched {
    holder: u32,
    addresses: Vec<u64>,
    /// The lowest and the highest reading of each window.
    curve: Vec<Point>,
    window_end: u64,
    /// Since the latest census.
    has_changed: bool,
}

impl LengthWatch {
    /// Chooses what to read until the next census: the longest of the collections that may be changing.
    pub fn choose(&mut self, before: Option<&Census>, now: &Census) {
        let elements = |usage: &HolderUsage| usage.length.map(|length| length.elements);
        // The readings of a collection that has moved may have been of anything.
        self.holders.retain_mut(|watched| {
            let usage = now.holders.get(&watched.holder);
            std::mem::take(&mut watched.has_changed)
                && usage.is_some_and(|usage| usage.length_addresses == watched.addresses)
        });
        let is_new = |(holder, usage): &(&u32, &HolderUsage)| {
            let earlier = before.and_then(|census| census.holders.get(holder));
            !usage.length_addresses.is_empty()
                && !usage.is_excused
                && earlier.and_then(elements) != elements(usage)
                && self.curve(**holder).is_none()
        };
        let mut new: Vec<_> = now.holders.iter().filter(is_new).collect();
        new.sort_by_key(|&(holder, usage)| (Reverse(elements(usage)), holder));
        let kept = self.holders.iter().flat_map(|watched| &watched.addresses);
        self.addresses = kept.copied().collect();
        for (&holder, usage) in new {
            if self.addresses.len() + usage.length_addresses.len() <= MAX_ADDRESSES {
                self.addresses.extend(&usage.length_addresses);
                self.holders.push(Watched {
                    holder,
                    addresses: usage.length_addresses.clone(),
                    curve: Vec::new(),
                    window_end: 0,
                    has_changed: false,
                });
            }
        }
    }

    pub fn addresses(&self) -> &[u64] {
        &self.addresses
    }

    /// `words` are those at `addresses` after this iteration.
    pub fn add_reading(&mut self, at: u64, words: &[u64]) {
        let mut words = words.iter();
        for watched in &mut self.holders {
            // Where a collection has moved, the word may be anything.
            let lengths = words.by_ref().take(watched.addresses.len());
            let level = lengths.map(|&word| i64::from(word as u32)).sum();
            watched.add(Point { at, level });
        }
    }

    pub(super) fn curve(&self, holder: u32) -> Option<&[Point]> {
        let watched = self.holders.iter().find(|it| it.holder == holder)?;
        Some(&watched.curve)
    }
}

impl Watched {
    fn add(&mut self, point: Point) {
        self.has_changed |= self.curve.last().is_some_and(|it| it.level != point.level);
        let is_in_window = point.at <= self.window_end;
        let Some([first, second]) = self.curve.last_chunk_mut().filter(|_| is_in_window) else {
            self.window_end = point.at + point.at / WINDOW;
            return self.curve.extend([point; 2]);
        };
        let (low, high) = if first.level <= second.level {
            (*first, *second)
        } else {
            (*second, *first)
        };
        if point.level < low.level {
            (*first, *second) = (high, point);
        } else if point.level > high.level {
            (*first, *second) = (low, point);
        }
    }
}
