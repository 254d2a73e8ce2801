//! What `order` has found, as text and as JSON.

use std::path::PathBuf;

use heaplens_analysis::export::json::VERSION;
use heaplens_analysis::export::style::{HEADING, Style};
use heaplens_analysis::figures::{count, counted, size};
use heaplens_inspect::os::linux::units::page_bytes;
use serde_json::{Value, json};

use super::runs::Measurement;
use crate::output::{printable_lines, shown};

/// The kernel maps this much around a fault, and where the program is loaded differs from run to
/// run. A smaller change may be chance.
const FAULT_AROUND_BYTES: u64 = 64 << 10;

pub struct Outcome {
    pub program: String,
    pub file: PathBuf,
    /// In the program, called in this run, and in the file.
    pub functions: usize,
    pub called: usize,
    pub listed: usize,
    pub runs: u32,
    /// How many names of the earlier file the program no longer has.
    pub stale: usize,
    /// Before and after.
    pub measured: Option<[Measurement; 2]>,
    pub configuration: String,
}

impl Outcome {
    fn has_gain(&self) -> Option<bool> {
        let [before, after] = self.measured.as_ref()?;
        let saved = before.resident_pages.saturating_sub(after.resident_pages);
        Some(saved * page_bytes() > FAULT_AROUND_BYTES)
    }

    pub fn json(&self) -> Value {
        let side = |index: usize| self.measured.as_ref().map(|both| &both[index]);
        json!({
            "kind": "order", "version": VERSION, "program": self.program,
            "output": self.file.to_string_lossy(), "functions": self.functions,
            "called": self.called, "listed": self.listed, "runs": self.runs, "stale": self.stale,
            "page_bytes": page_bytes(), "before": side(0), "after": side(1),
            "gain": self.has_gain(), "config": self.configuration,
        })
    }

    pub fn text(&self, style: &Style) -> String {
        let (called, all) = (
            count(self.called as u64),
            counted(self.functions as u64, "function"),
        );
        let (listed, runs) = (count(self.listed as u64), counted(self.runs.into(), "run"));
        let mut lines = vec![
            style.paint(
                HEADING,
                format!("{} called {called} of its {all}", self.program),
            ),
            format!("{} lists {listed}, from {runs}", shown(&self.file)),
        ];
        if let Some([before, after]) = &self.measured {
            let row = |title: &str, of: fn(&Measurement) -> Option<u64>| {
                let [before, after] =
                    [before, after].map(|side| of(side).map_or("unknown".into(), count));
                format!("  {title:<28}{before:>8}{after:>8}")
            };
            let [old, new] = [before, after].map(|side| side.resident_pages * page_bytes());
            lines.extend([
                format!(
                    "\n  {:<28}{:>8}{:>8}",
                    "the program's code", "before", "after"
                ),
                row("pages", |side| Some(side.code_pages)),
                row("pages with called functions", |side| {
                    Some(side.called_pages)
                }),
                row("resident pages", |side| Some(side.resident_pages)),
                row("faults", |side| side.code_faults),
            ]);
            let change = format!("from {} to {}", size(old), size(new));
            if self.has_gain() == Some(false) {
                lines.push(format!(
                    "\nno gain: resident code went {change}, and the kernel maps {} or more at a time",
                    size(FAULT_AROUND_BYTES)
                ));
                return lines.join("\n");
            }
            let gain = format!(
                "resident code fell by {}%, {change}",
                (old - new) * 100 / old
            );
            lines.push(format!("\n{}", style.paint(HEADING, gain)));
        }
        lines.push("\nto link in this order, add to .cargo/config.toml:\n".into());
        lines.push(printable_lines(&self.configuration));
        lines.join("\n")
    }
}
