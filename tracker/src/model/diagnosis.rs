//! Which kind of growth a process has.

#![allow(missing_docs)] // Public only through `__private`.

use super::timeline::SiteFrame;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Steady,
    Cache,
    Load,
    ThreadLeak,
    HandleLeak,
    HeapLeak,
    NativeLeak,
    MappingLeak,
    Fragmentation,
    /// Memory keeps growing where no allocator's figures tell what it is.
    Unattributed,
    KernelGrowth,
    Undecided,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Steady => "steady",
            Self::Cache => "cache",
            Self::Load => "load",
            Self::ThreadLeak => "thread-leak",
            Self::HandleLeak => "handle-leak",
            Self::HeapLeak => "heap-leak",
            Self::NativeLeak => "native-leak",
            Self::MappingLeak => "mapping-leak",
            Self::Fragmentation => "fragmentation",
            Self::Unattributed => "unattributed",
            Self::KernelGrowth => "kernel-growth",
            Self::Undecided => "undecided",
        }
    }

    /// Whether the process itself keeps growing, which the command line's exit code 1 stands for.
    pub fn is_leak(self) -> bool {
        !matches!(
            self,
            Self::Steady | Self::Cache | Self::Load | Self::KernelGrowth | Self::Undecided
        )
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnosis {
    pub kind: Kind,
    pub program: String,
    /// `Run::id` of the runs that show it.
    pub runs: Vec<String>,
    /// One sentence.
    pub summary: String,
    /// Sentences. They state everything that the fields below do, but for the sites.
    pub evidence: Vec<String>,
    pub growth: Option<Growth>,
    /// For growth of a heap that is tracked: where the growth was allocated, largest first.
    pub sites: Vec<GrowingSite>,
}

/// How fast a leak is, and where it ends.
#[derive(Clone, Debug, PartialEq)]
pub struct Growth {
    /// `bytes`, `threads` or `handles`.
    pub unit: &'static str,
    pub per_hour: f64,
    pub per_request: Option<f64>,
    pub response_time: Option<ResponseTime>,
    pub limit: Option<Limit>,
}

/// The mean response time early and late in the run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ResponseTime {
    pub early_seconds: f64,
    pub late_seconds: f64,
    pub worsens: bool,
}

/// The limit that is reached first.
#[derive(Clone, Debug, PartialEq)]
pub struct Limit {
    pub name: &'static str,
    /// From the last sample.
    pub seconds_left: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GrowingSite {
    pub grew_bytes: u64,
    pub bytes: u64,
    /// The program's own frame first, then its callers. Empty if the site was never named.
    pub frames: Vec<SiteFrame>,
}
