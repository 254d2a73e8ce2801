//! One call in a stack.

use std::fmt;

use crate::analysis::frames::{FrameTable, NamedFrame};
use crate::analysis::origin::Origin;
use crate::export::printable;
use crate::model::stacks::StackId;

/// One call in the stack of an allocation. An inlined call is a frame too.
///
/// It displays as `function  file:line`, with the module and offset where there is no name.
#[derive(Clone, Copy)]
pub struct Frame<'a>(&'a NamedFrame);

impl<'a> Frame<'a> {
    pub(crate) fn of_stack(
        table: &'a FrameTable,
        stack: StackId,
    ) -> impl Iterator<Item = Self> + Clone {
        table
            .frames(stack)
            .filter(|frame| frame.origin != Origin::Gap)
            .map(Frame)
    }

    /// The function's path, demangled and without a hash. `None` without symbols.
    pub fn function(&self) -> Option<&'a str> {
        self.0.source.function.as_deref()
    }

    /// The source file, as the compiler recorded it. `None` without debug info.
    pub fn file(&self) -> Option<&'a str> {
        self.0.source.file.as_deref()
    }

    /// The line of the call, counting from 1. `None` without debug info.
    pub fn line(&self) -> Option<u32> {
        self.0.source.line
    }
}

impl fmt::Display for Frame<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.0.label()))?;
        match (self.file().map(printable), self.line()) {
            (Some(file), Some(line)) => write!(f, "  {file}:{line}"),
            (Some(file), None) => write!(f, "  {file}"),
            (None, _) => Ok(()),
        }
    }
}

impl fmt::Debug for Frame<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Frame")
            .field("function", &self.function())
            .field("file", &self.file())
            .field("line", &self.line())
            .finish()
    }
}
