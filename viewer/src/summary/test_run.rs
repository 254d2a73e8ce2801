//! The result of `cargo heaplens test`, in each of its forms.

use std::path::Path;

use heaplens_analysis::export::printable;
use heaplens_analysis::export::style::{HEADING, Style};
use heaplens_analysis::figures::counted;
use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::{Value, json};

use super::markdown::{MAX_BYTES, block, code};
use crate::output::{printable_lines, shown};
use crate::test_run::Results;

const MAX_MESSAGE_BYTES: usize = 8000;
/// Of those that were not checked for one cause.
const MAX_NAMES: usize = 10;

pub struct Summary<'a> {
    pub results: &'a Results,
    pub report: Option<&'a Path>,
}

impl Summary<'_> {
    pub fn headline(&self) -> String {
        let tests = |count: usize| counted(count as u64, "test");
        let passed = format!("{} passed", counted(self.results.passed, "test"));
        match (self.results.failures.len(), self.results.others.len()) {
            (0, 0) if self.results.is_success() => passed,
            (0, 0) => format!("the tests did not build or did not finish; {passed}"),
            (0, others) => format!("{} failed, none on memory; {passed}", tests(others)),
            (ours, 0) => format!("{} failed on memory; {passed}", tests(ours)),
            (ours, others) => format!(
                "{} failed on memory and {others} otherwise; {passed}",
                tests(ours)
            ),
        }
    }

    /// How many tests were judged, and with each cause the names of what was not.
    pub fn coverage(&self) -> (String, Vec<(&str, Vec<&str>)>) {
        let mut causes: IndexMap<&str, Vec<&str>> = IndexMap::new();
        for unchecked in &self.results.unchecked {
            causes
                .entry(&unchecked.cause)
                .or_default()
                .push(&unchecked.name);
        }
        let checked = counted(self.results.checked(), "test");
        (
            format!("{checked} checked for leaks"),
            causes.into_iter().collect(),
        )
    }

    pub fn text(&self, style: &Style) -> String {
        let mut text = style.paint(HEADING, format!("heaplens: {}", self.headline())) + "\n";
        let (checked, unchecked) = self.coverage();
        text += &format!("{checked}\n");
        for (cause, names) in unchecked {
            text += &format!(
                "\n{} {}\n",
                style.paint(HEADING, "not checked:"),
                printable(cause)
            );
            for name in names.iter().take(MAX_NAMES) {
                text += &format!("  {}\n", printable(name));
            }
            if names.len() > MAX_NAMES {
                text += &format!(
                    "  and {} more, which --json lists\n",
                    names.len() - MAX_NAMES
                );
            }
        }
        for failure in &self.results.failures {
            let name = style.paint(HEADING, format!("{}:", printable(&failure.name())));
            text += &format!("\n{name}\n{}\n", printable_lines(&failure.message));
        }
        if !self.results.others.is_empty() {
            text += &format!("\n{}\n", style.paint(HEADING, "other failures:"));
            for name in &self.results.others {
                text += &format!("  {}\n", printable(name));
            }
        }
        if let Some(page) = self.report {
            text += &format!("\nreport: {}\n", shown(page));
        }
        text
    }

    pub fn markdown(&self) -> String {
        let ours = self.results.failures.iter().map(|failure| {
            let message = block(&failure.message, MAX_MESSAGE_BYTES);
            format!("\n#### {}\n\n{message}", code(&failure.name()))
        });
        let others = self.results.others.iter();
        let others = others.map(|name| format!("\n- {} failed otherwise\n", code(name)));
        let (checked, unchecked) = self.coverage();
        let unchecked = unchecked.into_iter().map(|(cause, names)| {
            let listed = names
                .iter()
                .take(MAX_NAMES)
                .map(|name| code(name))
                .join(", ");
            let more = if names.len() > MAX_NAMES {
                " and more"
            } else {
                ""
            };
            format!("\n- {listed}{more} not checked: {}\n", code(cause))
        });
        let sections: Vec<_> = ours.chain(others).chain(unchecked).collect();

        let mut page = format!("### heaplens: {}\n\n{checked}\n", self.headline());
        for (done, section) in sections.iter().enumerate() {
            if page.len() + section.len() > MAX_BYTES {
                let rest = counted((sections.len() - done) as u64, "more item");
                return page + &format!("\nThere is no room here for {rest}.\n");
            }
            page += section;
        }
        page
    }

    pub fn json(&self) -> Value {
        let failures = self.results.failures.iter().map(|failure| {
            json!({"name": failure.name(), "test": failure.test, "message": failure.message,
                   "evidence": failure.folder.to_string_lossy()})
        });
        let unchecked = self.results.unchecked.iter();
        let unchecked = unchecked.map(|test| json!({"name": test.name, "cause": test.cause}));
        json!({
            "kind": "tests",
            "version": 1,
            "success": self.results.is_success(),
            "passed": self.results.passed,
            "checked": self.results.checked(),
            "not_checked": unchecked.collect::<Value>(),
            "failures": failures.collect::<Value>(),
            "other_failures": self.results.others,
            "report": self.report.map(Path::to_string_lossy),
        })
    }
}
