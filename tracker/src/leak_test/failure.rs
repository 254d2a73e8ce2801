//! The message and the evidence of a failed test. Call it inside `own_memory`.

use heaplens_analysis::findings::{self, BlockGroup};
use heaplens_analysis::model::outcome::{FindingData, Outcome, Verdict};
use heaplens_analysis::snapshot::SnapshotData;

use super::error::TestError;
use super::limits::Excess;
use super::{Test, over_budget};
use crate::evidence::{Caller, Evidence};
use crate::{Capture, Report};

/// The blocks that fail a test.
pub(super) struct Leak {
    /// The process that they are part of.
    pub process: SnapshotData,
    pub blocks: SnapshotData,
    /// The same by their index in `process`: those that nothing holds, and the rest.
    pub lost: Vec<u32>,
    pub held: Vec<u32>,
    /// Of that rest, the tasks that can never be woken are here instead.
    pub stuck: Vec<u32>,
}

pub(super) fn report(
    test: &Test,
    caller: Caller,
    leak: Option<Leak>,
    excess: Excess,
    suppressions: &[String],
) -> TestError {
    let mut evidence = Evidence::of_running_test(caller);
    evidence.leak_test = Some(test.in_journal(Some(caller)));
    let process = match &leak {
        Some(leak) => Ok(leak.process.clone()),
        None => Capture::new().whole_process(true).take_data(),
    };
    let mut lines = excess.lines;
    match &process {
        Err(error) => lines.push(format!("the stacks that allocated are not known: {error}")),
        Ok(process) => {
            evidence.snapshot("process", process);
            let sites = over_budget::sites(excess.runs, &mut evidence);
            // One screen has no room for both lists.
            lines.extend(sites.into_iter().filter(|_| leak.is_none()));
        }
    }
    let report = leak.map(|leak| leak.save_and_report(&mut evidence));
    lines.extend(report.iter().map(Report::to_string));
    lines.extend_from_slice(suppressions);
    evidence.message(&lines.join("\n"), report.as_ref());
    lines.push(evidence.footer());
    TestError::Reported(lines.join("\n"))
}

impl Leak {
    pub fn save_and_report(self, evidence: &mut Evidence) -> Report {
        evidence.snapshot("leaked", &self.blocks);
        #[cfg(feature = "flamegraph")]
        evidence.file("leaked.svg", |path| {
            crate::render::file(path, || self.blocks.flamegraph())
        });
        let mut groups = findings::stuck(&self.process, &self.stuck);
        groups.extend(findings::lost(&self.process, &self.lost));
        groups.extend(findings::held(&self.process, &self.held));
        leak_report(groups, 1, &self.blocks)
    }
}

pub(super) fn leak_report(
    groups: impl IntoIterator<Item = BlockGroup>,
    iterations: u64,
    heap: &SnapshotData,
) -> Report {
    let finding = |group: BlockGroup| FindingData {
        verdict: Verdict::Leak,
        ..group.found
    };
    let outcome = Outcome {
        iterations,
        findings: groups.into_iter().map(finding).collect(),
        ..Outcome::of(Verdict::Leak)
    };
    Report::new(outcome, Some(heap.clone()))
}
