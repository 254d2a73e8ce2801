//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

/// Shows, compares and exports heaplens snapshots
#[derive(Parser)]
#[command(version, bin_name = "cargo heaplens", arg_required_else_help = true)]
#[command(after_help = "Exit codes: 0 fine, 2 wrong usage, unreadable input or unwritable output.")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Print suspects and sites, or types, instances or paths to root
    #[command(after_help = "Examples:
  cargo heaplens show after.heaplens --top 30
  cargo heaplens show after.heaplens --view paths --type Session")]
    Show {
        /// A saved snapshot
        file: PathBuf,
        /// What to list instead of suspects and sites
        #[arg(long, conflicts_with = "json")]
        view: Option<View>,
        /// List only the types whose name contains this
        #[arg(long = "type", value_name = "TEXT", requires = "view")]
        type_filter: Option<String>,
        #[command(flatten)]
        display: DisplayOptions,
    },
    /// Print what changed between two snapshots, of one run or of two
    #[command(after_help = "Example:\n  cargo heaplens diff before.heaplens after.heaplens")]
    Diff {
        /// The earlier snapshot
        before: PathBuf,
        /// The later snapshot
        after: PathBuf,
        #[command(flatten)]
        display: DisplayOptions,
    },
    /// Write a snapshot, or its change since another, in a format for other tools
    #[command(after_help = "Examples:
  cargo heaplens export after.heaplens --format flamegraph -o heap.svg
  cargo heaplens export after.heaplens --since before.heaplens --format folded")]
    Export {
        /// A saved snapshot
        file: PathBuf,
        /// What to write
        #[arg(long)]
        format: Format,
        /// The file to write; without it, text formats go to standard output
        #[arg(
            short,
            long,
            value_name = "FILE",
            required_if_eq_any([("format", "flamegraph"), ("format", "holders")])
        )]
        output: Option<PathBuf>,
        /// Export the change since this snapshot
        #[arg(long, value_name = "BEFORE")]
        since: Option<PathBuf>,
    },
}

#[derive(Args)]
pub struct DisplayOptions {
    /// How many rows to list
    #[arg(long, value_name = "N")]
    pub top: Option<u16>,
    /// Show every frame, also the allocator's and the runtime's
    #[arg(long)]
    pub all_frames: bool,
    /// Print every site as JSON
    #[arg(long, conflicts_with_all = ["top", "all_frames"])]
    pub json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum View {
    /// Types with their stacks, and the generations
    Types,
    /// Single blocks, with their values if the snapshot has contents
    Instances,
    /// Types with what holds them and what they refer to
    Paths,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    /// An interactive SVG
    Flamegraph,
    /// One line for each stack
    Folded,
    /// Totals, sites, types, suspects and frames
    Json,
    /// A flamegraph of who holds the memory; needs references
    Holders,
}

/// Exits if the command line is wrong or asks for help.
pub fn parse() -> Command {
    let mut words: Vec<_> = std::env::args_os().collect();
    // `cargo heaplens show` runs `cargo-heaplens heaplens show`.
    if words.get(1).is_some_and(|word| word == "heaplens") {
        words.remove(1);
    }
    Arguments::parse_from(words).command
}
