//! The views that `cargo heaplens show` has beside a snapshot's own report.

use std::cmp::Reverse;

use heaplens_analysis::export::holding::{self, PATH_CHARS, TYPE_CHARS};
use heaplens_analysis::export::listing::Listing;
use heaplens_analysis::export::text::{self, Style, Table};
use heaplens_analysis::export::{shortened, wording};
use heaplens_analysis::generations::Thresholds;
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::snapshot::SiteList;
use heaplens_analysis::usage::Usage;
use heaplens_inspect::THIS_PROCESS;
use heaplens_recorder::record::own_memory;

use crate::error::NoReferences;
use crate::{Error, Instance, Reachability, Snapshot, Type};

const ROWS: usize = 20;
const DETAILS: usize = 3;

/// What to list.
#[derive(Clone, Copy)]
pub enum View {
    /// Types with their stacks, and the generations.
    Types,
    /// Single blocks.
    Instances,
    /// Types with what holds them and what they refer to.
    Paths,
}

/// Lists the `top` largest among the types whose name contains `filter`.
pub fn show(
    heap: &Snapshot,
    view: View,
    filter: &str,
    top: Option<usize>,
    all_frames: bool,
) -> Result<String, Error> {
    if matches!(view, View::Paths) && !heap.has_references() {
        return Err(Error::references(NoReferences::NotCaptured));
    }
    THIS_PROCESS.require_room(|| heap.0.bytes_to_report())?;
    Ok(own_memory(|| {
        let folder = std::env::current_dir().ok();
        let style = Style {
            all_frames,
            sites: top,
            working_directory: folder.as_deref(),
        };
        let incomplete = heap.0.graph().map_or(&[][..], |graph| &graph.incomplete);
        let mut lines = text::heading(heap.0.overview(), heap.type_advice(), incomplete);
        let types: Vec<_> = heap
            .types()
            .filter(|it| it.name().contains(filter))
            .collect();
        if types.is_empty() {
            lines.push(format!("no type's name contains {filter:?}"));
        }
        let (page, table) = (
            Page {
                heap,
                style: &style,
            },
            Table::new("", "type", ROWS, &style),
        );
        let usage = |it: &Type| Usage {
            bytes: it.bytes(),
            blocks: it.blocks(),
        };
        lines.extend(match view {
            View::Types => table.lines(&types, usage, |it| page.stacks_of(it)),
            View::Paths => table.lines(&types, usage, paths_of),
            View::Instances => page.instances(&types),
        });
        if matches!(view, View::Types) && filter.is_empty() {
            lines.extend(holding::generations(
                heap.0.generation_types(),
                Thresholds::at(heap.0.state().moment),
            ));
        }
        lines.join("\n") + "\n"
    }))
}

struct Page<'a> {
    heap: &'a Snapshot,
    style: &'a Style<'a>,
}

impl Page<'_> {
    fn stack(&self, prefix: &str, stack: StackId) -> Vec<String> {
        let frames = self.heap.0.frames(SiteList::Live).frames(stack);
        let listing = Listing::new(frames.collect(), self.style);
        let mut lines = vec![format!("{prefix} {}", listing.headline(self.style))];
        if self.style.all_frames {
            lines.extend(
                listing
                    .details(self.style)
                    .iter()
                    .map(|line| format!("  {line}")),
            );
        }
        lines
    }

    fn stacks_of(&self, ty: &Type) -> Vec<String> {
        let (mut lines, sites) = (vec![headline(ty)], &ty.usage().tally.sites);
        for site in sites.iter().take(DETAILS) {
            lines.extend(self.stack(
                &format!("{} from", wording::size(site.live.bytes)),
                site.stack,
            ));
        }
        lines.extend(more(sites.len(), "stack"));
        lines
    }

    fn instances(&self, types: &[Type]) -> Vec<String> {
        let kinds = self.heap.0.kinds();
        let mut is_wanted = vec![false; kinds.count()];
        types
            .iter()
            .for_each(|it| is_wanted[it.usage().kind as usize] = true);
        let is_wanted =
            |it: &Instance| is_wanted[kinds.of(it.block_type(), it.block().stack) as usize];
        let mut blocks: Vec<_> = self.heap.instances().filter(is_wanted).collect();
        blocks.sort_by_key(|it| Reverse(it.retained_bytes().unwrap_or(it.size())));
        let table = Table::new("", "instance", ROWS, self.style);
        table.lines(
            &blocks,
            |it| Usage::of_block(it.size()),
            |it| self.instance(it),
        )
    }

    fn instance(&self, block: &Instance) -> Vec<String> {
        let name = block
            .type_name()
            .map(|it| holding::type_name(it, !block.is_type_certain()));
        let mut facts = vec![
            format!("{:.2} s old", block.age().as_secs_f64()),
            format!(
                "survived {}",
                wording::counted(block.snapshots_survived(), "snapshot")
            ),
        ];
        facts.extend(block.thread().map(|thread| match thread.name() {
            Some(name) => format!("thread {} \"{}\"", thread.id(), shortened(name, TYPE_CHARS)),
            None => format!("thread {}", thread.id()),
        }));
        facts.extend(
            block
                .scope_name()
                .map(|it| format!("scope \"{}\"", shortened(it, TYPE_CHARS))),
        );
        facts.extend(
            block
                .retained_bytes()
                .map(|it| format!("retains {}", wording::size(it))),
        );
        let mut lines = vec![
            format!(
                "{} at {:#x}",
                name.as_deref().unwrap_or("unknown type"),
                block.address()
            ),
            facts.join(", "),
        ];
        lines.extend(
            block
                .preview()
                .map(|it| format!("= {}", shortened(it, PATH_CHARS))),
        );
        lines.extend(self.stack("from", block.block().stack));
        lines.extend(match (block.path_to_root(), block.reachability()) {
            (Some(path), _) => Some(format!("held by {}", shortened(&path.0.text, PATH_CHARS))),
            (None, Some(Reachability::LostDirectly)) => Some("lost directly".to_owned()),
            (None, Some(_)) => Some("lost indirectly".to_owned()),
            (None, None) => self
                .heap
                .has_references()
                .then(|| "no holder found".to_owned()),
        });
        lines
    }
}

fn headline(ty: &Type) -> String {
    let retained = ty
        .retained_bytes()
        .map(|it| format!("  (retains {})", wording::size(it)));
    holding::type_name(ty.name(), ty.guessed_blocks() > 0) + &retained.unwrap_or_default()
}

fn paths_of(ty: &Type) -> Vec<String> {
    let (mut lines, paths) = (vec![headline(ty)], ty.paths_to_root().collect::<Vec<_>>());
    for path in paths.iter().take(DETAILS) {
        let text = shortened(&path.0.text, PATH_CHARS);
        lines.push(format!("{} held by {text}", wording::size(path.bytes())));
    }
    lines.extend(more(paths.len(), "path"));
    let unheld = ty.bytes() - paths.iter().map(|path| path.bytes()).sum::<u64>();
    lines.extend((unheld > 0).then(|| format!("{} with no holder found", wording::size(unheld))));
    let references = ty.references();
    let rest = more(references.len(), "reference");
    for reference in references.take(DETAILS) {
        let target = reference.target();
        let name = target
            .type_name()
            .map(|it| holding::type_name(it, !target.is_type_certain()));
        let through = format!(" through {}", shortened(reference.field(), TYPE_CHARS));
        lines.push(format!(
            "refers to {} of {}{}",
            wording::size(reference.bytes()),
            name.as_deref().unwrap_or("unknown type"),
            if reference.field().is_empty() {
                ""
            } else {
                &through
            },
        ));
    }
    lines.extend(rest);
    lines
}

fn more(count: usize, noun: &str) -> Option<String> {
    let rest = count.checked_sub(DETAILS).filter(|&rest| rest > 0)?;
    Some(format!(
        "and {}",
        wording::counted(rest as u64, &format!("more {noun}"))
    ))
}
