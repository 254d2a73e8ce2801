//! Blocks that wait to be walked.

use std::collections::VecDeque;

use super::block_types::Extent;
use super::contents::ContentsId;

/// This many neighbouring blocks are handed out together, which keeps their pages in the cache.
const GROUP_LEN: usize = 4096;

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
            groups: vec![Vec::new(); block_count.div_ceil(GROUP_LEN)].into(),
            waiting: VecDeque::new(),
        }
    }

    pub fn push(&mut self, visit: Visit) {
        let group = visit.block as usize / GROUP_LEN;
        if self.groups[group].is_empty() {
            self.waiting.push_back(group);
        }
        self.groups[group].push(visit);
    }

    pub fn next_group(&mut self) -> Option<Vec<Visit>> {
        Some(std::mem::take(&mut self.groups[self.waiting.pop_front()?]))
    }
}
