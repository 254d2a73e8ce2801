//! The workflow commands by which GitHub Actions puts a message on a line of a pull request.

use std::path::Path;

use heaplens_analysis::export::printable;

use super::lines;
use super::test_run::Summary;
use crate::output::printable_lines;

/// `root` is the workspace's folder.
pub fn annotations(summary: &Summary, root: &Path) -> String {
    let (repository, mut text) = (lines::repository(root), String::new());
    for failure in &summary.results.failures {
        let title = property(&format!("heaplens: {}", failure.name()));
        let message = data(&failure.message);
        let lines = lines::of_failure(failure, root, &repository);
        for line in &lines {
            let (file, number) = (property(&line.file), line.number);
            text += &format!("::error file={file},line={number},title={title}::{message}\n");
        }
        if lines.is_empty() {
            text += &format!("::error title={title}::{message}\n");
        }
    }
    for name in &summary.results.others {
        text += &format!(
            "::error title=heaplens::{} failed, not on memory\n",
            data(name)
        );
    }
    let (checked, unchecked) = summary.coverage();
    for (cause, names) in unchecked {
        let message = data(&format!("{cause}\n{}", names.join("\n")));
        text += &format!(
            "::warning title={}::{message}\n",
            property("heaplens: not checked")
        );
    }
    text + &format!("heaplens: {}; {checked}\n", summary.headline())
}

/// On one line, so that none of it can be taken for a further command.
fn data(text: &str) -> String {
    printable_lines(text)
        .replace('%', "%25")
        .replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(&printable(text))
        .replace(':', "%3A")
        .replace(',', "%2C")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_end_its_field_or_start_a_command() {
        assert_eq!(data("100%0A\n::error::x"), "100%250A%0A::error::x");
        assert_eq!(property("a::b,line=1"), "a%3A%3Ab%2Cline=1");
    }
}
