//! `cargo heaplens diff`

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use heaplens::__private::parse_size;
use heaplens_analysis::export::style::FAILURE;
use heaplens_analysis::snapshot::DiffData;

use super::heap::HeapChoice;
use super::listing::{JSON_IS_WHOLE, Listing};
use crate::exit::Exit;
use crate::limit::Judgement;
use crate::output::shown;
use crate::progress::Progress;
use crate::{output, summary};

/// Print what changed between two snapshots, of one run or of two
#[derive(Args)]
#[command(after_help = "Examples:
  cargo heaplens diff before.heaplens after.heaplens
  cargo heaplens diff main.heaplens branch.heaplens --fail-above 1MiB --markdown > comment.md")]
pub struct Diff {
    /// The earlier snapshot
    before: PathBuf,
    /// The later snapshot
    after: PathBuf,
    /// Exit with 1 if the sites that grew did so by more than this in all; blocks that only moved do not count
    #[arg(long, value_name = "SIZE", value_parser = parse_size, allow_hyphen_values = true)]
    fail_above: Option<u64>,
    /// Let the limit pass although the snapshots are sampled or lack blocks
    #[arg(long, requires = "fail_above")]
    allow_incomplete: bool,
    /// Print the change in the address map and the counters, instead of the sites
    #[arg(long, conflicts_with = "markdown")]
    memory: bool,
    /// Print Markdown for a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    #[command(flatten)]
    heap: HeapChoice,
    #[command(flatten)]
    listing: Listing,
}

impl Diff {
    pub fn run(self) -> Result<Exit> {
        if self.listing.json && self.listing.top().is_some() {
            bail!(JSON_IS_WHOLE);
        }
        let diff = self.heap.load_diff(&self.before, &self.after)?;
        let (judgement, text) = Progress::new("Comparing", 1).step(shown(&self.after), || {
            let judge = |limit| Judgement::new(limit, &diff, self.allow_incomplete);
            let judgement = self.fail_above.map(judge);
            let text = self.render(&diff, judgement.as_ref());
            (judgement, text)
        });
        if self.listing.json {
            output::print_json(text?)?;
        } else if self.markdown {
            output::print(text?)?;
        } else {
            output::print_text(&text?)?;
        }
        let exit = judgement.as_ref().map_or(Exit::Fine, Judgement::exit);
        // Standard output may go to a file, and the log of a failed job should say why.
        if let Some(judgement) = judgement.filter(|_| exit != Exit::Fine)
            && (self.listing.json || self.markdown)
        {
            output::error(judgement);
        }
        Ok(exit)
    }

    fn render(&self, diff: &DiffData, judgement: Option<&Judgement>) -> Result<String> {
        if self.listing.json {
            let limit = serde_json::Value::from(judgement.map(Judgement::json));
            let json = diff.json().map_err(output::cannot_export)?;
            // Spliced in, since parsing the document would take several times its size.
            return Ok(json.replacen('{', &format!("{{\"limit\":{limit},"), 1));
        }
        let mut style = self.listing.style();
        style.has_colour &= !self.markdown;
        let text = if self.memory {
            diff.memory_text(&style)
        } else {
            diff.text(&style)
        };
        let text = text.map_err(output::cannot_print)? + "\n";
        Ok(match judgement {
            _ if self.markdown => {
                summary::diff::markdown(diff, &text, judgement, self.listing.top())
            }
            Some(judgement) if judgement.exit() == Exit::Found => {
                format!("{text}\n{}", style.paint(FAILURE, judgement))
            }
            Some(judgement) => format!("{text}\n{judgement}"),
            None => text,
        })
    }
}
