//! The keys `peak` and `churn`, of a snapshot and of each site.

use serde::Serialize;

use super::{Amount, TypeTotals};
use crate::churn::Turnover;
use crate::snapshot::SnapshotData;

#[derive(Serialize)]
pub struct PeakTotals<'a> {
    #[serde(flatten)]
    held: Amount,
    types: Vec<TypeTotals<'a>>,
    uptime_seconds: f64,
}

impl<'a> PeakTotals<'a> {
    /// `peak` is what `SnapshotData::peak` gives.
    pub fn of(peak: &'a SnapshotData) -> Self {
        Self {
            held: peak.tally().total.into(),
            types: peak.by_type(None).iter().map(TypeTotals::from).collect(),
            uptime_seconds: peak.state().moment.uptime.as_secs_f64(),
        }
    }
}

#[derive(Serialize)]
pub struct ChurnTotals {
    allocated_bytes: u64,
    allocations: u64,
    copied_bytes: u64,
    frees: u64,
    growths: u64,
    longest_lifetime_seconds: Option<f64>,
    mean_lifetime_seconds: Option<f64>,
    reallocations: u64,
    temporary_allocations: u64,
}

impl From<&Turnover> for ChurnTotals {
    fn from(turnover: &Turnover) -> Self {
        let Turnover { allocated, churn } = turnover;
        Self {
            allocated_bytes: allocated.bytes,
            allocations: allocated.blocks,
            copied_bytes: churn.copied_bytes,
            frees: churn.frees,
            growths: churn.growths,
            longest_lifetime_seconds: turnover.longest_lifetime().map(|time| time.as_secs_f64()),
            mean_lifetime_seconds: turnover.mean_lifetime().map(|time| time.as_secs_f64()),
            reallocations: churn.reallocations,
            temporary_allocations: churn.temporaries,
        }
    }
}
