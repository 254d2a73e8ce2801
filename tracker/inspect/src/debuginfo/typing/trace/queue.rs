//! Blocks that wait to be walked.

use std::collections::VecDeque;

use super::claims::Extent;
use super::contents::ContentsId;

/// So many neighbouring blocks are handed out together, which keeps their pages in the cache.
const GROUP: usize = 4096;

#[derive(Clone, Copy)]
pub(super) struct Visit {
    pub block: u32,
    pub contents: ContentsId,
    /// `None` if nothing says which elements are in use.
    pub extent: Option<Extent>,
}

pub(super) struct Queue {
    groups: Box<[Vec<Visit>]>,
    waiting: VecDeque<usize>,
}

impl Queue {
    pub fn new(block_count: usize) -> Self {
        Self {
            groups: vec![Vec::new(); block_count.div_ceil(GROUP)].into(),
            waiting: VecDeque::new(),
        }
    }

    pub fn push(&mut self, visit: Visit) {
        let group = visit.block as usize / GROUP;
        if self.groups[group].is_empty() {
            self.waiting.push_back(group);
        }
        self.groups[group].push(visit);
    }

    pub fn next_group(&mut self) -> Option<Vec<Visit>> {
        Some(std::mem::take(&mut self.groups[self.waiting.pop_front()?]))
    }
}
