//! The message and the evidence of a failed test. Call it inside `own_memory`.

use std::panic::Location;

use heaplens_analysis::export;
use heaplens_analysis::findings::{self, Group};
use heaplens_analysis::frames::NamedFrame;
use heaplens_analysis::model::outcome::{FindingData, Outcome, Verdict};
use heaplens_analysis::snapshot::{SiteList, SnapshotData};
use heaplens_analysis::usage::{StackUsage, Tally, Usage};
use heaplens_inspect::THIS_PROCESS;

use super::Test;
use super::budget::Excess;
use super::leftovers::Leak;
use crate::evidence::Evidence;
use crate::suppress::is_output_capture;
use crate::{Capture, Report, render};

pub(super) fn report(
    test: &Test,
    place: &Location,
    leak: Option<Leak>,
    excess: Excess,
    suppressions: Vec<String>,
) -> String {
    let mut evidence = Evidence::of_running_test(place);
    let process = match &leak {
        Some(leak) => Ok(leak.process.clone()),
        None => Capture::new().whole_process(true).take_data(),
    };
    let mut lines = excess.lines;
    if let Err(error) = &process {
        lines.push(format!("the stacks that allocated are not known: {error}"));
    }
    if let Ok(process) = &process {
        evidence.snapshot("process", process);
        if !lines.is_empty() {
            let sites = allocating_sites(test, process, excess.is_of_blocks, &mut evidence);
            // One screen has no room for both lists.
            lines.extend(sites.into_iter().filter(|_| leak.is_none()));
        }
    }
    lines.extend(leak.map(|it| describe(it, &mut evidence)));
    lines.extend(suppressions);
    evidence.message(&lines.join("\n"));
    lines.push(evidence.footer());
    lines.join("\n")
}

/// Also saves the blocks.
pub(super) fn describe(leak: Leak, evidence: &mut Evidence) -> String {
    evidence.snapshot("leaked", &leak.blocks);
    #[cfg(feature = "flamegraph")]
    evidence.file("leaked.svg", |path| {
        render::file(path, || leak.blocks.flamegraph())
    });
    let outcome = Outcome {
        iterations: 1,
        findings: findings(&leak),
        ..Outcome::of(Verdict::Leak)
    };
    Report::new(outcome, Some(leak.blocks)).to_string()
}

/// Lost blocks come first.
fn findings(leak: &Leak) -> Vec<FindingData> {
    let lost = findings::lost(&leak.process, &leak.lost);
    let groups = lost
        .into_iter()
        .chain(findings::held(&leak.process, &leak.held));
    let found = |group: Group| FindingData {
        verdict: Verdict::Leak,
        ..group.found
    };
    groups.map(found).collect()
}

/// The recorder keeps totals by stack and not by scope, so this finds the stacks that pass
/// through the test's body or a closure in it.
fn allocating_sites(
    test: &Test,
    process: &SnapshotData,
    by_blocks: bool,
    evidence: &mut Evidence,
) -> Vec<String> {
    if THIS_PROCESS
        .require_room(|| process.bytes_to_report())
        .is_err()
    {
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
        let extent = || export::extent::Extent::of_stacks(table, &mut tally.stacks());
        THIS_PROCESS.require_room(|| extent().to_draw())?;
        render::file(path, || Ok(export::flamegraph::allocated(table, &tally)?))
    });
    #[cfg(not(feature = "flamegraph"))]
    let _ = evidence;

    let mut lines = export::allocated::text(table, &tally, by_blocks);
    if tally.stacks().any(|it| is_output_capture(table.frames(it))) {
        lines.push("note: printing allocates too; wrap it in `heaplens::untracked`".to_owned());
    }
    lines
}
