//! The findings as text, as a profile and as a flamegraph.

use heaplens_analysis::export::json::VERSION;
use heaplens_analysis::export::listing::{Listing, merged, short_path};
use heaplens_analysis::export::style::{CAVEAT, HEADING, Style};
use heaplens_analysis::export::table::Table;
use heaplens_analysis::export::wording::Figures;
use heaplens_analysis::export::{flamegraph, printable};
use heaplens_analysis::figures::count;
use heaplens_analysis::frames::NamedFrame;
use heaplens_analysis::model::stacks::StackId;

use super::findings::{Count, Findings, most_first};
use super::space::Target;
use crate::fault_profile::{
    FaultFrame, FaultProfile, FaultSite, FaultTarget, FaultingStack, Guessed, KIND, TargetKind,
};

const DEFAULT_ROWS: usize = 10;

fn title(findings: &Findings) -> String {
    format!(
        "{}: {} page faults",
        findings.program,
        findings.total.phrase()
    )
}

pub fn text(findings: &Findings, style: &Style) -> String {
    let [sampled, lost, unseen] =
        [findings.sampled, findings.lost, findings.unseen].map(|faults| count(faults.sum()));
    let mut lines = vec![
        style.paint(HEADING, title(findings)),
        format!("{sampled} sampled, {lost} lost, {unseen} inside the kernel without an event"),
    ];
    let notes = findings.notes.iter();
    lines.extend(notes.map(|note| style.paint(CAVEAT, format!("note: {}", printable(note)))));

    let rows = merged(&findings.frames, findings.stacks.iter().copied(), style);
    lines.extend(Table::new("by call", "stack", DEFAULT_ROWS, style).lines(
        &most_first(rows),
        |(_, count)| count.faults,
        |(listing, count)| marked(listing.lines(), count.guessed, style),
    ));
    lines.extend(
        Table::new("by what was touched", "target", DEFAULT_ROWS, style).lines(
            &findings.targets,
            |(_, count)| count.faults,
            |(target, count)| marked(target_lines(target, findings, style), count.guessed, style),
        ),
    );
    lines.join("\n")
}

fn marked(mut lines: Vec<String>, guessed: Guessed, style: &Style) -> Vec<String> {
    let (what, faults) = match guessed {
        Guessed { callers: 0, .. } => return lines,
        Guessed { callers, line: 0 } => ("the callers are", callers),
        Guessed { line, .. } => ("this line is", line),
    };
    lines.push(style.paint(
        CAVEAT,
        format!("({what} a guess for {} of these)", count(faults)),
    ));
    lines
}

fn target_lines(target: &Target, findings: &Findings, style: &Style) -> Vec<String> {
    if let Some(site) = target.site {
        let mut lines = Listing::of(&findings.frames, site, style).lines();
        lines[0].insert_str(0, "heap, allocated by ");
        return lines;
    }
    let name = target.name.as_deref();
    let name = name.map(|path| printable(short_path(path, style.working_directory.as_deref())));
    vec![match (target.kind, name) {
        (TargetKind::Heap, _) => "heap, at no known site".into(),
        (TargetKind::Stack, _) => "stacks".into(),
        (TargetKind::Code, name) => format!("code of {}", name.unwrap_or_default()),
        (TargetKind::File, name) => format!("data of {}", name.unwrap_or_default()),
        (TargetKind::Other, Some(name)) => format!("mapping {name}"),
        (TargetKind::Other, None) => "other mappings".into(),
        (TargetKind::Heaplens, _) => "heaplens itself".into(),
    }]
}

pub fn flamegraph(findings: &Findings) -> Vec<u8> {
    let stacks = findings.stacks.iter();
    let stacks = stacks.map(|&(stack, count)| (stack, count.faults.sum()));
    let mut title = title(findings);
    if findings.guessed_stacks > 0 {
        title += &format!(", {} with guessed callers", count(findings.guessed_stacks));
    }
    flamegraph::faults(&findings.frames, stacks, &title).into_bytes()
}

pub fn profile(findings: &Findings) -> FaultProfile {
    let working_directory = Style::plain().working_directory;
    let frame = |frame: &NamedFrame| FaultFrame {
        function: frame.label().into(),
        file: (frame.source.file.as_deref())
            .map(|file| short_path(file, working_directory.as_deref()).into()),
        line: frame.source.line,
        origin: frame.origin.key().into(),
    };
    let table = &findings.frames;
    let site = |stack: StackId| FaultSite {
        own_frame: table.blamed(stack).map(frame),
        stack: table.frames(stack).map(|frame| frame.id).collect(),
    };
    let stacks = findings.stacks.iter();
    let stacks = stacks.map(|&(stack, Count { faults, guessed })| FaultingStack {
        faults,
        guessed,
        site: site(stack),
    });
    let targets = findings.targets.iter().map(|(target, count)| FaultTarget {
        faults: count.faults,
        guessed: count.guessed,
        kind: target.kind,
        name: target.name.as_deref().map(Into::into),
        site: target.site.map(site),
    });
    FaultProfile {
        kind: KIND.into(),
        version: VERSION,
        program: findings.program.clone(),
        total: findings.total,
        sampled: findings.sampled,
        lost: findings.lost,
        unseen: findings.unseen,
        guessed_stacks: findings.guessed_stacks,
        cut_stacks: findings.cut_stacks,
        notes: findings.notes.clone(),
        stacks: stacks.collect(),
        targets: targets.collect(),
        frames: findings.frames.all().iter().map(frame).collect(),
    }
}
