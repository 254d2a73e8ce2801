//! Stands in for `objects` where a module's DWARF is never left in its object files.

use std::marker::PhantomData;
use std::path::Path;

use super::file::Arena;
use super::{Part, Symbols};

#[derive(Default)]
pub struct DebugMap;

pub(super) struct Objects<'data>(PhantomData<&'data ()>);

impl<'data> Objects<'data> {
    pub fn new(_: &DebugMap, _: &Path, _: Symbols<'data>, _: Option<&'data Arena>) -> Self {
        Self(PhantomData)
    }

    pub fn count(&self) -> usize {
        0
    }

    pub fn with_code(&self, _: u64) -> Option<usize> {
        None
    }

    pub fn get(&self, _: usize) -> Option<&Part<'data>> {
        None
    }
}
