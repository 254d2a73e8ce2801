//! `cargo heaplens show`

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use heaplens::{__private, Snapshot};

use super::heap::Heap;
use super::listing::Listing;
use crate::exit::{Exit, Result};
use crate::output::shown;
use crate::progress::Progress;
use crate::{inputs, output};

/// Print holders, types and sites, or instances or paths to root
#[derive(Args)]
#[command(after_help = "Examples:
  cargo heaplens show target/heaplens/runs/shop
  cargo heaplens show after.heaplens --top 30
  cargo heaplens show after.heaplens --view paths --type Session
  cargo heaplens show after.heaplens --view instances --json")]
pub struct Show {
    /// A saved snapshot, or the folder of a run or a failed test
    #[arg(value_name = "FILE|DIR")]
    file: PathBuf,
    /// What to list [default: sites, or types with --type]
    #[arg(long)]
    view: Option<View>,
    /// List only the types whose name contains this
    #[arg(long = "type", value_name = "TEXT")]
    type_filter: Option<String>,
    #[command(flatten)]
    heap: Heap,
    #[command(flatten)]
    listing: Listing,
}

#[derive(Clone, Copy, ValueEnum)]
enum View {
    /// Suspects, lost blocks, types, and the stacks that hold the most
    Sites,
    /// Types with their stacks, and the generations
    Types,
    /// Single blocks, with their values if the snapshot has contents
    Instances,
    /// Types with what holds them and what they refer to
    Paths,
    /// Where the process's memory is, its address map and its counters
    Memory,
}

impl Show {
    pub fn run(mut self) -> Result<Exit> {
        self.file = inputs::snapshot_in(&self.file)?;
        let heap = self.heap.load(&self.file)?;
        let text = Progress::new("Analysing", 1).step(shown(&self.file), || self.render(&heap))?;
        if self.listing.json {
            output::print_json(text)?
        } else {
            output::print_text(&text)?
        }
        Ok(Exit::Fine)
    }

    fn render(&self, heap: &Snapshot) -> Result<String> {
        let (listing, top) = (&self.listing, self.listing.top());
        let view = match (self.view, &self.type_filter) {
            (Some(View::Memory), None) if !listing.json => {
                return listing.text(&heap.memory());
            }
            (None | Some(View::Sites | View::Memory), None) => {
                return match (listing.json, top) {
                    (true, Some(_)) => Err("the JSON has every site; leave out --top".into()),
                    (true, None) => output::unless_refused(heap.to_json()),
                    (false, _) => listing.text(heap),
                };
            }
            (Some(View::Sites | View::Memory), Some(_)) => {
                return Err("--type goes with the views types, instances and paths".into());
            }
            (None | Some(View::Types), _) => crate::views::View::Types,
            (Some(View::Instances), _) => crate::views::View::Instances,
            (Some(View::Paths), _) => {
                inputs::require_references(heap, &self.file)?;
                crate::views::View::Paths
            }
        };
        let filter = self.type_filter.as_deref().unwrap_or("");
        let selection = crate::views::Selection::new(__private::data_of(heap), filter)
            .map_err(heaplens::Error::from)?;
        let folder = std::env::current_dir().ok();
        let style = heaplens_analysis::export::text::Style {
            all_frames: listing.all_frames,
            sites: top,
            working_directory: folder.as_deref(),
        };
        Ok(if listing.json {
            selection.json(view, top).to_string()
        } else {
            selection.text(view, &style)
        })
    }
}
