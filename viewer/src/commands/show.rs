//! `cargo heaplens show`

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum};
use heaplens_analysis::snapshot::SnapshotData;

use super::heap::HeapChoice;
use super::listing::{JSON_IS_WHOLE, Listing};
use crate::exit::Exit;
use crate::output::{cannot_print, shown};
use crate::progress::Progress;
use crate::views::{self, Rows, Selection, peak_and_churn};
use crate::{inputs, output};

/// Print holders, types and sites, or another view of a snapshot
#[derive(Args)]
#[command(after_help = "Examples:
  cargo heaplens show target/heaplens/runs/shop
  cargo heaplens show after.heaplens --top 30
  cargo heaplens show after.heaplens --view paths --type Session
  cargo heaplens show after.heaplens --view tasks
  cargo heaplens show target/heaplens/runs/shop --view peak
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
    heap: HeapChoice,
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
    /// Async tasks: where they are parked, what they hold, and which can never be woken
    Tasks,
    /// The types and the sites at the heap's highest point so far
    Peak,
    /// The sites that allocate most often: temporary blocks, lifetimes and reallocations
    Churn,
    /// Unused capacity, buffers that slices keep alive, duplicates, large variants and padding
    Waste,
    /// Where the process's memory is, what is resident of each site, the address map and the counters
    Memory,
}

impl Show {
    pub fn run(mut self) -> Result<Exit> {
        self.file = match self.view {
            Some(View::Peak | View::Churn) => inputs::newest_snapshot_in(&self.file)?,
            _ => inputs::snapshot_in(&self.file)?,
        };
        let heap = self.heap.load(&self.file)?;
        let text = Progress::new("Analysing", 1).step(shown(&self.file), || self.render(&heap))?;
        if self.listing.json {
            output::print_json(text)?
        } else {
            output::print_text(&text)?
        }
        Ok(Exit::Fine)
    }

    fn render(&self, heap: &SnapshotData) -> Result<String> {
        let (listing, has_filter) = (&self.listing, self.type_filter.is_some());
        let default = if has_filter { View::Types } else { View::Sites };
        match self.view.unwrap_or(default) {
            View::Types => self.render_selection(heap, Rows::Types),
            View::Instances => self.render_selection(heap, Rows::Instances),
            View::Paths => {
                inputs::require_references(heap, &self.file)?;
                self.render_selection(heap, Rows::Paths)
            }
            _ if has_filter => bail!("--type goes with the views types, instances and paths"),
            View::Sites | View::Memory if listing.json => {
                ensure!(listing.top.is_none(), JSON_IS_WHOLE);
                heap.json().map_err(output::cannot_export)
            }
            View::Sites => heap.text(&listing.style()).map_err(cannot_print),
            View::Memory => heap.memory_text(&listing.style()).map_err(cannot_print),
            View::Tasks => self.render_tasks(heap),
            View::Waste => self.render_waste(heap),
            View::Peak => self.render_peak(heap),
            View::Churn => self.render_churn(heap),
        }
    }

    fn render_selection(&self, heap: &SnapshotData, rows: Rows) -> Result<String> {
        let selection = Selection::new(heap, self.type_filter.as_deref().unwrap_or(""))?;
        if self.listing.json {
            return Ok(selection.json(rows, self.listing.top()).to_string());
        }
        Ok(selection.text(rows, &self.listing.style()))
    }

    fn render_peak(&self, heap: &SnapshotData) -> Result<String> {
        let peak = peak_and_churn::peak_of(heap, &shown(&self.file))?;
        if self.listing.json {
            return Ok(peak_and_churn::peak_json(peak, self.listing.top()).to_string());
        }
        peak.peak_text(&self.listing.style()).map_err(cannot_print)
    }

    fn render_churn(&self, heap: &SnapshotData) -> Result<String> {
        let churn = peak_and_churn::churn_of(heap, &shown(&self.file))?;
        if self.listing.json {
            return Ok(peak_and_churn::churn_json(heap, churn, self.listing.top()).to_string());
        }
        heap.churn_text(&self.listing.style()).map_err(cannot_print)
    }

    fn render_waste(&self, heap: &SnapshotData) -> Result<String> {
        inputs::require_references(heap, &self.file)?;
        let (file, why) = (shown(&self.file), views::waste::ABSENT);
        ensure!(
            heap.waste().is_some(),
            "{file} has no figures of waste: it {why}"
        );
        if self.listing.json {
            return Ok(views::waste::json(heap, self.listing.top())?.to_string());
        }
        views::waste::text(heap, &self.listing.style()).map_err(cannot_print)
    }

    fn render_tasks(&self, heap: &SnapshotData) -> Result<String> {
        inputs::require_references(heap, &self.file)?;
        ensure!(
            heap.tasks().is_some(),
            "{} was saved by a heaplens that did not read tasks; record it again",
            shown(&self.file)
        );
        if self.listing.json {
            return Ok(views::tasks_json(heap, self.listing.top())?.to_string());
        }
        heap.tasks_text(&self.listing.style()).map_err(cannot_print)
    }
}
