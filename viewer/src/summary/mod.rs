//! The results of `diff` and `test` as Markdown for a pull request, and that of `test` as text and JSON.

pub mod diff;
mod markdown;
pub mod test_run;
