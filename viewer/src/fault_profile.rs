//! What `faults` has found, as it is printed with `--json`, saved, and put into the page.

use std::ops::AddAssign;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use heaplens_analysis::export::json::VERSION;
use heaplens_analysis::export::wording::Figures;
use heaplens_analysis::figures::count;
use serde::{Deserialize, Serialize};

use crate::files::cannot_load;

pub const FILE: &str = "faults.json";
pub const KIND: &str = "faults";

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct FaultProfile {
    pub kind: String,
    pub version: u32,
    pub program: String,
    /// The sum of the next three.
    pub total: Faults,
    /// What `stacks` add up to, and `targets` too.
    pub sampled: Faults,
    /// Dropped because a buffer was full.
    pub lost: Faults,
    /// Counted by `getrusage`, and not by the perf events.
    pub unseen: Faults,
    /// Sampled faults whose callers were lost, and taken from another fault at the same place.
    pub guessed_stacks: u64,
    /// Those for which there was no such fault.
    pub cut_stacks: u64,
    /// What the reader must know, one sentence each.
    pub notes: Vec<String>,
    /// Most faults first, as is the next.
    pub stacks: Vec<FaultingStack>,
    pub targets: Vec<FaultTarget>,
    pub frames: Vec<FaultFrame>,
}

/// A major fault had to wait for a disk, and a minor one did not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Faults {
    pub minor: u64,
    pub major: u64,
}

/// How many of a row's faults may belong to another row, since their stack is another fault's.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Guessed {
    /// Those whose outer callers are a guess.
    pub callers: u64,
    /// Those among them for which the frame to blame is one too.
    pub line: u64,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct FaultingStack {
    #[serde(flatten)]
    pub faults: Faults,
    #[serde(default)]
    pub guessed: Guessed,
    #[serde(flatten)]
    pub site: FaultSite,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct FaultSite {
    /// The frame to blame.
    pub own_frame: Option<FaultFrame>,
    /// Indexes of frames, innermost first.
    pub stack: Vec<usize>,
}

/// What was touched.
#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct FaultTarget {
    #[serde(flatten)]
    pub faults: Faults,
    /// Of the site, which is the faulting stack if the fault was inside the allocator.
    #[serde(default)]
    pub guessed: Guessed,
    pub kind: TargetKind,
    /// The path of a file, or the kernel's name for a mapping.
    pub name: Option<String>,
    /// Where a block of the heap was allocated, if that is known.
    pub site: Option<FaultSite>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
pub enum TargetKind {
    Heap,
    Stack,
    /// The executable part of a file.
    Code,
    /// Any other part, with a module's statics.
    File,
    Other,
    /// Whatever the tracker touched for itself.
    Heaplens,
}

#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct FaultFrame {
    /// Without a name, the module and the offset in it.
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub origin: String,
}

impl FaultProfile {
    pub fn load(path: &Path) -> Result<Self> {
        let read = || {
            ensure!(path.metadata()?.is_file(), "it is not a regular file");
            let profile: Self = serde_json::from_slice(&std::fs::read(path)?)?;
            ensure!(
                profile.kind == KIND && profile.version <= VERSION,
                "it was not written by this version of `cargo heaplens faults`"
            );
            let of_targets = profile.targets.iter().flat_map(|target| &target.site);
            let sites = profile.stacks.iter().map(|row| &row.site).chain(of_targets);
            let last = sites.flat_map(|site| &site.stack).max();
            let is_whole = last.is_none_or(|&last| last < profile.frames.len());
            ensure!(is_whole, "a stack has a frame that is not listed");
            Ok(profile)
        };
        read().with_context(|| cannot_load(path))
    }
}

impl Faults {
    pub fn sum(self) -> u64 {
        self.minor + self.major
    }
}

impl AddAssign for Faults {
    fn add_assign(&mut self, other: Self) {
        self.minor += other.minor;
        self.major += other.major;
    }
}

impl Figures for Faults {
    fn figures(self) -> [String; 2] {
        [
            format!("{} minor", count(self.minor)),
            format!("{} major", count(self.major)),
        ]
    }

    fn phrase(self) -> String {
        self.figures().join(" and ")
    }
}
