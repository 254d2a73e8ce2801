//! The message and the evidence of a failed test. Call it inside `own_memory`.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::panic::Location;

use super::Test;
use super::budget::Excess;
use super::leftovers::Leak;
use crate::analysis::frames::{FrameTable, NamedFrame};
use crate::analysis::trim;
use crate::analysis::usage::{StackUsage, Tally, Usage};
use crate::evidence::Evidence;
use crate::model::collect::CollectVec;
use crate::model::outcome::{Found, Outcome, Verdict};
use crate::model::sort::Sort;
use crate::model::stacks::StackId;
use crate::site::SiteList;
use crate::suppress::is_output_capture;
use crate::{Capture, Instance, Reachability, Report, Snapshot, export};

pub(super) fn report(
    test: &Test,
    place: &Location,
    leak: Option<Leak>,
    excess: Excess,
    suppressions: Vec<String>,
) -> String {
    let mut evidence = Evidence::of_running_test(place);
    let process = match &leak {
        Some(leak) => Some(leak.process.clone()),
        None => Capture::new().whole_process(true).take().ok(),
    };
    let mut lines = excess.lines;
    if let Some(process) = &process {
        evidence.snapshot("process", process);
        if !lines.is_empty() {
            let sites = allocating_sites(test, process, excess.is_of_blocks, &mut evidence);
            // One screen has no room for both lists.
            lines.extend(sites.into_iter().filter(|_| leak.is_none()));
        }
    }
    if let Some(leak) = leak {
        evidence.snapshot("leaked", &leak.blocks);
        #[cfg(feature = "flamegraph")]
        evidence.file("leaked.svg", |path| leak.blocks.write_flamegraph(path));
        let outcome = Outcome {
            iterations: 1,
            findings: findings(&leak),
            ..Outcome::of(Verdict::Leak)
        };
        lines.push(Report::new(outcome, Some(leak.blocks)).to_string());
    }
    lines.extend(suppressions);
    evidence.message(&lines.join("\n"));
    lines.push(evidence.footer());
    lines.join("\n")
}

/// The blocks that one line of the user's code allocated.
struct Group<'a> {
    usage: Usage,
    stacks: Vec<StackId>,
    /// A block that nothing points to explains more than those which it holds.
    main: (bool, Instance<'a>),
}

fn findings(leak: &Leak) -> Vec<Found> {
    let table = leak.blocks.frames(SiteList::Live);
    let stacks = leak.blocks.tally().stacks();
    let mut lines = HashMap::new();
    for stack in stacks {
        lines.insert(stack, own_lines(table, stack));
    }
    let mut groups = HashMap::new();
    for block in leak.blocks.instances() {
        let stack = block.block().stack;
        let is_lost = leak.lost.binary_search(&block.address()).is_ok();
        let is_cause = is_lost && block.reachability() != Some(Reachability::LostIndirectly);
        let group = groups.entry((is_lost, &lines[&stack])).or_insert(Group {
            usage: Usage::default(),
            stacks: Vec::new(),
            main: (is_cause, block),
        });
        group.usage += Usage::of_block(block.size());
        if !group.stacks.contains(&stack) {
            group.stacks.push(stack);
        }
        if (is_cause, block.size()) > (group.main.0, group.main.1.size()) {
            group.main = (is_cause, block);
        }
    }
    let mut groups = groups.collect_vec();
    groups.order_by_key(|&((is_lost, lines), ref group)| {
        (Reverse((group.main.0, is_lost, group.usage)), lines)
    });
    let found = |((is_lost, _), group): ((bool, _), Group)| {
        let main = group.main.1;
        let path = main.path_to_root();
        Found {
            verdict: Verdict::Leak,
            amount: group.usage.bytes,
            blocks: group.usage.blocks,
            stack: Some(main.block().stack),
            other_stacks: group.stacks.len() - 1,
            lost: Some(is_lost),
            type_name: main.type_name().map(str::to_owned),
            is_type_certain: main.is_type_certain(),
            is_path_guess: path.as_ref().is_some_and(|path| path.is_guess()),
            path_to_root: path.map(|path| path.0.text),
            ..Found::default()
        }
    };
    groups.into_iter().map(found).collect_vec()
}

/// What a report shows of a stack: the frame to blame, and its caller.
fn own_lines(table: &FrameTable, stack: StackId) -> Vec<(String, Option<u32>)> {
    let frames = table.frames(stack).collect_vec();
    let own = &frames[trim::own_frame(&frames).unwrap_or(0)..];
    let alike = own.iter().filter(|frame| frame.origin == own[0].origin);
    let line = |frame: &&NamedFrame| (frame.label().into_owned(), frame.source.line);
    alike.take(2).map(line).collect_vec()
}

/// The recorder keeps totals by stack and not by scope, so this finds the stacks that pass
/// through the test's body or a closure in it.
fn allocating_sites(
    test: &Test,
    process: &Snapshot,
    by_blocks: bool,
    evidence: &mut Evidence,
) -> Vec<String> {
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
        crate::own::write_file(path, || export::flamegraph::allocated(table, &tally))
    });
    #[cfg(not(feature = "flamegraph"))]
    let _ = evidence;

    let mut lines = export::allocated::text(table, &tally, by_blocks);
    if tally.stacks().any(|it| is_output_capture(table.frames(it))) {
        lines.push("note: printing allocates too; wrap it in `heaplens::untracked`".to_owned());
    }
    lines
}
