//! One call in a stack.

use std::fmt;

use heaplens_analysis::export::printable;
use heaplens_analysis::frames::{FrameTable, NamedFrame};
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::origin::Origin;

/// One call in the stack of an allocation. An inlined call is a frame too, and so are the calls of
/// the allocator and the runtime, which reports hide.
///
/// It displays as `function  file:line`, with the module and offset where there is no name.
///
/// ```
/// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
/// let mut frames = heap.sites().next().unwrap().frames();
/// assert!(frames.any(|frame| frame.to_string() == "club::log_in  /club/src/main.rs:23"));
/// # Ok::<(), heaplens::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Frame<'a>(&'a NamedFrame);

impl<'a> Frame<'a> {
    pub(crate) fn is_users(&self) -> bool {
        self.0.origin == Origin::User
    }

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
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let mut frames = heap.sites().next().unwrap().frames();
    /// assert!(frames.any(|frame| frame.function() == Some("club::log_in")));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn function(&self) -> Option<&'a str> {
        self.0.source.function.as_deref()
    }

    /// The source file, as the compiler recorded it. `None` without debug info.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let mut frames = heap.sites().next().unwrap().frames();
    /// let call = frames.find(|frame| frame.function() == Some("club::log_in")).unwrap();
    /// assert_eq!(call.file(), Some("/club/src/main.rs"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn file(&self) -> Option<&'a str> {
        self.0.source.file.as_deref()
    }

    /// The line of the call, counting from 1. `None` without debug info.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let mut frames = heap.sites().next().unwrap().frames();
    /// let call = frames.find(|frame| frame.function() == Some("club::main")).unwrap();
    /// assert_eq!(call.line(), Some(35));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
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
