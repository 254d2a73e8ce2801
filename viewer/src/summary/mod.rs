//! The results of `diff` and `test` as Markdown for a pull request, and that of `test` as text and JSON.

pub mod diff;
pub mod github;
pub mod junit;
mod lines;
mod markdown;
pub mod test_run;
