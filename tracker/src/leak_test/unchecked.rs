//! The tests that leave blocks behind which no heap graph could judge. They keep their
//! own result, and never count as checked. Call it inside `own_memory`.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};

use heaplens_analysis::export::printable;
use heaplens_analysis::model::journal::Entry;
use heaplens_inspect::os;

use super::Test;
use crate::evidence::journal;

/// Tells the command line, and names a test that has the attribute. That bypasses the harness, which
/// would hide a passing test's output. The cause is printed once.
pub(super) fn report(test: &Test, cause: &dyn Display) {
    static IS_EXPLAINED: AtomicBool = AtomicBool::new(false);
    journal::append(Entry::Unchecked {
        unchecked: test.doctest.unwrap_or(test.name()).into(),
        cause: format!("blocks outlive it, and whether they are lost is not known: {cause}"),
        program: journal::program(),
    });
    if test.injected {
        return;
    }
    let mut text = "\n".to_owned();
    if !IS_EXPLAINED.swap(true, Ordering::Relaxed) {
        text += &format!(
            "heaplens: blocks outlive a test, but whether they are lost is not checked: {cause}\n\
             heaplens: budgets and `repeat` work as usual\n"
        );
    }
    text += &format!("heaplens: not checked: {}\n", printable(test.name()));
    os::write_to_stderr(&text);
}
