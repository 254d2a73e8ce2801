//! The options that `show` and `diff` share.

use clap::Args;
use heaplens_analysis::export::style::Style;

use crate::output;

pub const JSON_IS_WHOLE: &str = "the JSON has every site; leave out --top";

#[derive(Args)]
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

    pub fn style(&self) -> Style {
        Style {
            all_frames: self.all_frames,
            sites: self.top(),
            ..output::style()
        }
    }
}
