//! The result of `cargo heaplens test`, in each of its forms.

use std::path::Path;

use heaplens_analysis::export::printable;
use heaplens_analysis::export::style::{HEADING, Style};
use heaplens_analysis::figures::counted;
use serde_json::{Value, json};

use super::markdown::{MAX_BYTES, block, code};
use crate::cargo::journal::Failure;
use crate::output::{printable_lines, shown};

const MAX_MESSAGE_BYTES: usize = 8000;

pub struct Summary<'a> {
    pub has_passed: bool,
    pub passed: u64,
    /// The tests that heaplens failed.
    pub failures: &'a [Failure],
    /// The names of those that failed in another way.
    pub others: &'a [String],
    pub report: Option<&'a Path>,
}

impl Summary<'_> {
    fn headline(&self) -> String {
        let tests = |count: usize| counted(count as u64, "test");
        let passed = format!("{} passed", counted(self.passed, "test"));
        match (self.failures.len(), self.others.len()) {
            (0, 0) if self.has_passed => passed,
            (0, 0) => format!("the tests did not build or did not finish; {passed}"),
            (0, others) => format!("{} failed, none on memory; {passed}", tests(others)),
            (ours, 0) => format!("{} failed on memory; {passed}", tests(ours)),
            (ours, others) => format!(
                "{} failed on memory and {others} otherwise; {passed}",
                tests(ours)
            ),
        }
    }

    pub fn text(&self, style: &Style) -> String {
        let mut text = style.paint(HEADING, format!("heaplens: {}", self.headline())) + "\n";
        for failure in self.failures {
            let name = style.paint(HEADING, format!("{}:", printable(&failure.name())));
            text += &format!("\n{name}\n{}\n", printable_lines(&failure.message));
        }
        if !self.others.is_empty() {
            text += &format!("\n{}\n", style.paint(HEADING, "other failures:"));
            for name in self.others {
                text += &format!("  {}\n", printable(name));
            }
        }
        if let Some(page) = self.report {
            text += &format!("\nreport: {}\n", shown(page));
        }
        text
    }

    pub fn markdown(&self) -> String {
        let ours = self.failures.iter().map(|failure| {
            let message = block(&failure.message, MAX_MESSAGE_BYTES);
            format!("\n#### {}\n\n{message}", code(&failure.name()))
        });
        let others = self.others.iter();
        let others = others.map(|name| format!("\n- {} failed otherwise\n", code(name)));
        let sections: Vec<_> = ours.chain(others).collect();

        let mut page = format!("### heaplens: {}\n", self.headline());
        for (done, section) in sections.iter().enumerate() {
            if page.len() + section.len() > MAX_BYTES {
                let rest = counted((sections.len() - done) as u64, "more failure");
                return page + &format!("\nThere is no room here for {rest}.\n");
            }
            page += section;
        }
        page
    }

    pub fn json(&self) -> Value {
        let failures = self.failures.iter().map(|failure| {
            json!({"name": failure.name(), "test": failure.test, "message": failure.message,
                   "evidence": failure.folder.to_string_lossy()})
        });
        json!({
            "kind": "tests",
            "version": 1,
            "success": self.has_passed,
            "passed": self.passed,
            "failures": failures.collect::<Value>(),
            "other_failures": self.others,
            "report": self.report.map(Path::to_string_lossy),
        })
    }
}
