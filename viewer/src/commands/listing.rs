//! The options that `show` and `diff` share.

use std::fmt::Display;

use clap::Args;

use crate::exit::Result;

#[derive(Args)]
pub struct Listing {
    /// How many rows to list
    #[arg(long, value_name = "N")]
    top: Option<u16>,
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

    /// Of a snapshot or a diff.
    pub fn text(&self, report: &impl Display) -> Result<String> {
        let text = match (self.top(), self.all_frames) {
            (None, false) => format!("{report}"),
            (None, true) => format!("{report:#}"),
            (Some(top), false) => format!("{report:.top$}"),
            (Some(top), true) => format!("{report:#.top$}"),
        };
        if text == heaplens_analysis::snapshot::OutOfMemory.to_string() {
            Err("cannot print the report: out of memory".into())
        } else {
            Ok(text + "\n")
        }
    }
}
