//! `cargo heaplens diff`

use std::path::PathBuf;

use clap::Args;

use super::listing::Listing;
use crate::exit::{Exit, Result};
use crate::{inputs, output};

/// Print what changed between two snapshots, of one run or of two
#[derive(Args)]
#[command(after_help = "Example:\n  cargo heaplens diff before.heaplens after.heaplens")]
pub struct Diff {
    /// The earlier snapshot
    before: PathBuf,
    /// The later snapshot
    after: PathBuf,
    #[command(flatten)]
    listing: Listing,
}

impl Diff {
    pub fn run(self) -> Result<Exit> {
        let before = inputs::snapshot(&self.before)?;
        let diff = inputs::snapshot(&self.after)?.diff(&before);
        output::print(match self.listing.json {
            true => diff.to_json(),
            false => self.listing.text(&diff),
        })?;
        Ok(Exit::Fine)
    }
}
