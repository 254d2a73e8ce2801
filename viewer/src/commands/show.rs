//! `cargo heaplens show`

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use heaplens::__private;

use super::listing::Listing;
use crate::exit::{Exit, Result};
use crate::{inputs, output};

/// Print suspects and sites, or types, instances or paths to root
#[derive(Args)]
#[command(after_help = "Examples:
  cargo heaplens show after.heaplens --top 30
  cargo heaplens show after.heaplens --view paths --type Session")]
pub struct Show {
    /// A saved snapshot
    file: PathBuf,
    /// What to list instead of suspects and sites
    #[arg(long, conflicts_with = "json")]
    view: Option<View>,
    /// List only the types whose name contains this
    #[arg(long = "type", value_name = "TEXT", requires = "view")]
    type_filter: Option<String>,
    #[command(flatten)]
    listing: Listing,
}

#[derive(Clone, Copy, ValueEnum)]
enum View {
    /// Types with their stacks, and the generations
    Types,
    /// Single blocks, with their values if the snapshot has contents
    Instances,
    /// Types with what holds them and what they refer to
    Paths,
}

impl Show {
    pub fn run(self) -> Result<Exit> {
        let heap = inputs::snapshot(&self.file)?;
        let view = self.view.map(|view| match view {
            View::Types => __private::View::Types,
            View::Instances => __private::View::Instances,
            View::Paths => __private::View::Paths,
        });
        let filter = self.type_filter.unwrap_or_default();
        let top = self.listing.top.map(usize::from);
        output::print(match view {
            Some(view) => __private::show(&heap, view, &filter, top, self.listing.all_frames)?,
            None if self.listing.json => heap.to_json(),
            None => self.listing.text(&heap),
        })?;
        Ok(Exit::Fine)
    }
}
