//! The options that `show` and `diff` share.

use std::fmt::Display;

use clap::Args;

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
    pub fn text(&self, report: &impl Display) -> String {
        match (self.top(), self.all_frames) {
            (None, false) => format!("{report}\n"),
            (None, true) => format!("{report:#}\n"),
            (Some(top), false) => format!("{report:.top$}\n"),
            (Some(top), true) => format!("{report:#.top$}\n"),
        }
    }
}
