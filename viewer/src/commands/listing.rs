//! The options that `show` and `diff` share.

use anyhow::{Context, Result};
use clap::Args;
use heaplens_analysis::export::text::Style;
use heaplens_analysis::snapshot::OutOfMemory;

#[derive(Args, Default)]
pub struct Listing {
    /// How many rows to list
    #[arg(long, value_name = "N")]
    pub top: Option<u16>,
    /// Show every frame, also the allocator's and the runtime's
    #[arg(long)]
    pub all_frames: bool,
    /// Print JSON, with every site and frame
    #[arg(long, conflicts_with = "all_frames")]
    pub json: bool,
}

impl Listing {
    pub fn top(&self) -> Option<usize> {
        self.top.map(usize::from)
    }

    /// Renders a report in the style that the options ask for.
    pub fn text(
        &self,
        render: impl FnOnce(&Style) -> Result<String, OutOfMemory>,
    ) -> Result<String> {
        let folder = std::env::current_dir().ok();
        let text = render(&Style {
            all_frames: self.all_frames,
            sites: self.top(),
            working_directory: folder.as_deref(),
        });
        Ok(text
            .ok()
            .context("cannot print the report: out of memory")?
            + "\n")
    }
}
