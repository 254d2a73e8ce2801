//! How much a text report shows, and in which colours.

use std::fmt::Display;
use std::path::PathBuf;

use anstyle::{AnsiColor, Style as Emphasis};

pub const HEADING: Emphasis = Emphasis::new().bold();
pub const FAILURE: Emphasis = GROWTH.bold();
pub const CAVEAT: Emphasis = AnsiColor::Yellow.on_default();
pub const DETAIL: Emphasis = Emphasis::new().dimmed();
pub const AMOUNT: Emphasis = AnsiColor::Cyan.on_default();
const GROWTH: Emphasis = AnsiColor::Red.on_default();
const SHRINKAGE: Emphasis = AnsiColor::Green.on_default();

pub(super) fn of_change(change: i64) -> Emphasis {
    match change {
        1.. => GROWTH,
        0 => AMOUNT,
        ..0 => SHRINKAGE,
    }
}

#[derive(Default)]
pub struct Style {
    pub all_frames: bool,
    /// How many sites each list shows, if not the default.
    pub sites: Option<usize>,
    /// Paths below it are shown relative to it.
    pub working_directory: Option<PathBuf>,
    pub has_colour: bool,
}

impl Style {
    /// Without colour, and with paths relative to this process's working directory.
    pub fn plain() -> Self {
        Self {
            working_directory: std::env::current_dir().ok(),
            ..Self::default()
        }
    }

    pub fn paint(&self, emphasis: Emphasis, text: impl Display) -> String {
        let emphasis = if self.has_colour {
            emphasis
        } else {
            Emphasis::new()
        };
        format!("{emphasis}{text}{emphasis:#}")
    }
}
