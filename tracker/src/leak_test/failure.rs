//! The message and the evidence of a failed test. Call it inside `own_memory`.

use heaplens_analysis::export;
use heaplens_analysis::findings::{self, BlockGroup};
use heaplens_analysis::frames::NamedFrame;
use heaplens_analysis::model::outcome::{FindingData, Outcome, Verdict};
use heaplens_analysis::snapshot::{OutOfMemory, SiteList, SnapshotData};
use heaplens_analysis::usage::{StackUsage, Tally, Usage};
use heaplens_inspect::THIS_PROCESS;

use super::Test;
use super::error::TestError;
use super::limits::Excess;
use crate::evidence::{Caller, Evidence};
use crate::suppress::is_output_capture;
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
            if !lines.is_empty() {
                let sites = allocating_sites(test, process, excess.is_of_blocks, &mut evidence);
                // One screen has no room for both lists.
                lines.extend(sites.into_iter().filter(|_| leak.is_none()));
            }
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

/// The recorder keeps totals by stack and not by scope, so this finds the stacks that pass
/// through the test's body or a closure in it.
fn allocating_sites(
    test: &Test,
    process: &SnapshotData,
    by_blocks: bool,
    evidence: &mut Evidence,
) -> Vec<String> {
    if let Err(OutOfMemory) = THIS_PROCESS.require_memory(|| process.bytes_to_report()) {
        return vec!["not enough memory is left to list the stacks that allocated".to_owned()];
    }
    let body = format!("{}::", test.path.replace("r#", ""));
    let table = process.frames(SiteList::All);
    let is_body = |frame: &NamedFrame| frame.label().starts_with(&body);
    let mut tally = Tally::default();
    for totals in &process.state().stacks.totals {
        if table.frames(totals.stack).any(is_body) {
            let (stack, bytes, blocks) = (totals.stack, totals.bytes, totals.blocks);
            let live = Usage { bytes, blocks };
            tally.total += live;
            tally.sites.push(StackUsage { stack, live });
        }
    }
    #[cfg(feature = "flamegraph")]
    evidence.file("allocated.svg", |path| {
        let extent = || export::memory_estimate::ExportSize::of_stacks(table, &mut tally.stacks());
        THIS_PROCESS.require_memory(|| extent().to_draw())?;
        crate::render::file(path, || Ok(export::flamegraph::allocated(table, &tally)?))
    });
    #[cfg(not(feature = "flamegraph"))]
    let _ = evidence;

    let mut lines = export::allocated::text(table, &tally, by_blocks);
    if tally
        .stacks()
        .any(|stack| is_output_capture(table.frames(stack)))
    {
        lines.push("note: printing allocates too; wrap it in `heaplens::untracked`".to_owned());
    }
    lines
}
