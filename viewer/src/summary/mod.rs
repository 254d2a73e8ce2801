//! Results as Markdown for a pull request, and as JSON where the library has none.

pub mod diff;
mod markdown;
pub mod tests;
