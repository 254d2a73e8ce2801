//! The views as text.

use heaplens_analysis::export::listing::Listing;
use heaplens_analysis::export::sections::{self, MAX_PATH_CHARS, MAX_TYPE_CHARS};
use heaplens_analysis::export::style::{DETAIL, Style};
use heaplens_analysis::export::table::Table;
use heaplens_analysis::export::{shortened, text};
use heaplens_analysis::figures::{counted, size};
use heaplens_analysis::graph::best_paths::Reachability;
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::snapshot::{InstanceData, SiteList};
use heaplens_analysis::types::TypeUsage;
use heaplens_analysis::usage::Usage;

use super::{Rows, Selection};

const DEFAULT_ROWS: usize = 20;
/// How many stacks, paths or references are listed under a type.
const MAX_DETAILS: usize = 3;

impl Selection<'_> {
    pub fn text(&self, rows: Rows, style: &Style) -> String {
        let (snapshot, filter, types) = (self.snapshot, self.filter, &self.types);
        let advice = snapshot.block_types().advice.as_deref();
        let mut lines = text::heading(snapshot, advice, style);
        if types.is_empty() {
            lines.push(format!("no type's name contains {filter:?}"));
        }
        let table = |noun| Table::new("", noun, DEFAULT_ROWS, style);
        let usage = |ty: &&TypeUsage| ty.tally.total;
        lines.extend(match rows {
            Rows::Types => table("type").lines(types, usage, |ty| self.site_lines(ty, style)),
            Rows::Paths => table("type").lines(types, usage, |ty| self.path_lines(ty)),
            Rows::Instances => table("instance").lines(
                &self.instances(),
                |instance| Usage::of_block(instance.block.size),
                |instance| self.instance_lines(instance, style),
            ),
        });
        if rows == Rows::Types && filter.is_empty() {
            lines.extend(sections::generations(snapshot, style));
        }
        lines.join("\n")
    }

    fn headline(&self, ty: &TypeUsage) -> String {
        let name = sections::type_name(&ty.name, ty.guessed_blocks > 0);
        match self.retained_bytes(ty) {
            Some(bytes) => format!("{name}  (retains {})", size(bytes)),
            None => name,
        }
    }

    fn stack_lines(&self, prefix: &str, stack: StackId, style: &Style) -> Vec<String> {
        let listing = Listing::of(self.snapshot.frames(SiteList::Live), stack, style);
        let mut lines = vec![style.paint(DETAIL, format!("{prefix} {}", listing.headline()))];
        if style.all_frames {
            lines.extend(listing.details().iter().map(|line| format!("  {line}")));
        }
        lines
    }

    fn site_lines(&self, ty: &TypeUsage, style: &Style) -> Vec<String> {
        let mut lines = vec![self.headline(ty)];
        for site in ty.tally.sites.iter().take(MAX_DETAILS) {
            let prefix = format!("{} from", size(site.live.bytes));
            lines.extend(self.stack_lines(&prefix, site.stack, style));
        }
        lines.extend(more(ty.tally.sites.len(), "more stack"));
        lines
    }

    fn path_lines(&self, ty: &TypeUsage) -> Vec<String> {
        let (paths, referents) = self.neighbours(ty);
        let mut lines = vec![self.headline(ty)];
        for path in paths.iter().take(MAX_DETAILS) {
            let text = shortened(&path.to_string(), MAX_PATH_CHARS);
            lines.push(format!("{} held by {text}", size(path.usage.bytes)));
        }
        lines.extend(more(paths.len(), "more path"));
        let held: u64 = paths.iter().map(|path| path.usage.bytes).sum();
        let losses = ty.tally.total.bytes - held;
        lines.extend((losses > 0).then(|| format!("{} with no holder found", size(losses))));
        for referent in referents.iter().take(MAX_DETAILS) {
            let target = type_label(&InstanceData::new(self.snapshot, referent.target));
            let mut line = format!("refers to {} of {target}", size(referent.usage.bytes));
            if !referent.field.is_empty() {
                line += &format!(" through {}", shortened(referent.field, MAX_TYPE_CHARS));
            }
            lines.push(line);
        }
        lines.extend(more(referents.len(), "more reference"));
        lines
    }

    fn instance_lines(&self, instance: &InstanceData, style: &Style) -> Vec<String> {
        let block = instance.block;
        let quoted = |name| format!("\"{}\"", shortened(name, MAX_TYPE_CHARS));
        let survived = counted(instance.snapshots_survived(), "snapshot");
        let age = block.age().as_secs_f64();
        let mut facts = vec![format!("{age:.2} s old, survived {survived}")];
        facts.extend(instance.thread().map(|thread| match &thread.name {
            Some(name) => format!("thread {} {}", thread.id, quoted(name)),
            None => format!("thread {}", thread.id),
        }));
        let scope = instance.scope_name();
        facts.extend(scope.map(|name| format!("scope {}", quoted(name))));
        let retained = instance.retained_bytes();
        facts.extend(retained.map(|bytes| format!("retains {}", size(bytes))));
        let headline = format!("{} at {:#x}", type_label(instance), block.address);
        let mut lines = vec![headline, facts.join(", ")];
        let preview = instance.preview();
        lines.extend(preview.map(|value| format!("= {}", shortened(value, MAX_PATH_CHARS))));
        lines.extend(self.stack_lines("from", block.stack, style));
        if self.snapshot.has_references() {
            lines.push(match (instance.path_to_root(), instance.reachability()) {
                (Some(path), _) => {
                    format!("held by {}", shortened(&path.to_string(), MAX_PATH_CHARS))
                }
                (None, Some(Reachability::LostDirectly)) => "lost directly".into(),
                (None, Some(_)) => "lost indirectly".into(),
                (None, None) => "no holder found".into(),
            });
        }
        lines
    }
}

fn type_label(instance: &InstanceData) -> String {
    match instance.type_name() {
        Some(name) => sections::type_name(name, !instance.block_type().is_certain()),
        None => "unknown type".into(),
    }
}

/// The line for the details that are left out, if any are.
fn more(count: usize, noun: &str) -> Option<String> {
    (count > MAX_DETAILS).then(|| format!("and {}", counted((count - MAX_DETAILS) as u64, noun)))
}
