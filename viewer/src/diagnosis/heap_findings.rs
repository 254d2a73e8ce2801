//! The findings about a run's heap, and which of them go with each cause.

use std::cmp::Reverse;
use std::ops::Add;

use heaplens_analysis::model::outcome::{Resource, Verdict};
use heaplens_analysis::model::timeline::Timeline;

use super::causes::{Cause, HeapVerdict};
use super::curves::Curves;
use super::findings::{self, CensusSource};
use super::gauge::Gauge;
use super::heap_growth::HeapGrowth;
use super::verdict::{Finding, Kind};

/// A heap is no cache if this share of its rise was lost, even at one time.
const LOST_SHARE: f64 = 0.25;

pub(super) struct HeapFindings {
    pub verdict: HeapVerdict,
    /// Of the Rust heap and of named ones.
    leaks: Vec<Finding>,
    native_leaks: Vec<Finding>,
    pub native_rate: Option<f64>,
    /// What explains a heap that does not leak.
    others: Vec<Finding>,
    /// Lost within one round, so perhaps only once.
    lost_once: Vec<Finding>,
}

impl HeapFindings {
    pub fn new(
        growth: HeapGrowth,
        timeline: &Timeline,
        curves: &Curves,
        source: Option<&dyn CensusSource>,
    ) -> Self {
        let lost = source.map_or(Vec::new(), CensusSource::lost).into_iter();
        let (mut leaks, mut lost_once): (Vec<_>, Vec<_>) =
            lost.partition(|finding| finding.found.verdict == Verdict::Leak);
        let has_any_lost = !leaks.is_empty() || !lost_once.is_empty();
        // A finding that no census has placed may be one of the losses, and so a duplicate.
        let is_new = |finding: &Finding| finding.found.lost.is_some() || !has_any_lost;
        let mut held = findings::of(growth.leaks, timeline, source);
        // The last census saw a loss begin, and the samples show that it went on.
        if leaks.is_empty() && !held.iter().all(is_new) {
            leaks.append(&mut lost_once);
        }
        held.retain(is_new);
        leaks.append(&mut held);
        leaks.sort_by_key(|finding| Reverse(finding.found.amount));
        // Only a snapshot says which sites are C code's. Without one, the gauges must tell.
        let is_native = |finding: &Finding| match finding.found.lost {
            Some(_) => finding.found.resource == Resource::Native,
            None => {
                let half = lasting_rate(finding) / 2.0;
                curves.rate(Gauge::Heap) + curves.rate(Gauge::NamedHeaps) < half
                    && curves.rate(Gauge::Native) > half
            }
        };
        let (native_leaks, leaks): (Vec<_>, Vec<_>) = leaks.into_iter().partition(is_native);
        let has_lost = leaks.iter().any(Finding::is_lost);
        let total = curves.get(Gauge::Heap).and_then(|heap| heap.stats.growth());
        let steady = total.filter(|growth| !growth.is_stepped);
        let rise = curves.get(Gauge::Heap).map_or(0, |heap| heap.stats.rise()) as f64;
        let lost: u64 = lost_once.iter().map(|once| once.found.amount).sum();
        let is_rise_lost = rise >= Gauge::Heap.min_rise() && lost as f64 >= rise * LOST_SHARE;
        let is_in_doubt = !growth.in_doubt.is_empty();
        let rest = if is_in_doubt {
            growth.in_doubt
        } else {
            growth.gains
        };
        let mut others = findings::of(rest, timeline, source);
        others.retain(is_new);
        Self {
            verdict: match leaks.iter().map(lasting_rate).reduce(f64::add) {
                // A timeline lists only some sites, so the total may know better.
                Some(rate) => HeapVerdict::Leak {
                    rate: rate.max(steady.map_or(0.0, |growth| growth.rate)),
                    has_lost,
                },
                None if is_in_doubt || is_rise_lost => HeapVerdict::InDoubt,
                None if growth.has_cleared_some => HeapVerdict::Cleared,
                None => HeapVerdict::Unknown,
            },
            others,
            native_rate: native_leaks.iter().map(lasting_rate).reduce(f64::add),
            leaks,
            native_leaks,
            lost_once,
        }
    }

    pub fn findings_of(&self, cause: &Cause) -> Vec<Finding> {
        let mut curves = cause.curve.iter().chain(&cause.effects);
        let is_of_heap = curves.any(|curve| matches!(curve.gauge, Gauge::Heap | Gauge::NamedHeaps));
        let (verdict, mut findings) = match cause.kind {
            Kind::Steady | Kind::Load => (Verdict::Clean, Vec::new()),
            _ if is_of_heap && !self.leaks.is_empty() => (Verdict::Leak, self.leaks.clone()),
            Kind::NativeLeak => (Verdict::Leak, self.native_leaks.clone()),
            _ if !is_of_heap => (Verdict::Clean, Vec::new()),
            Kind::Cache => (Verdict::Bounded, self.others.clone()),
            // Only the total shows the growth, so these are the sites that gained most.
            _ => (Verdict::Leak, self.others.clone()),
        };
        set_verdict(&mut findings, verdict);
        if cause.kind == Kind::Undecided {
            set_verdict(&mut findings, Verdict::Undecided);
        }
        if is_of_heap || !cause.kind.is_leak() {
            let mut once = self.lost_once.clone();
            set_verdict(&mut once, Verdict::Undecided);
            findings.append(&mut once);
        }
        findings
    }
}

/// 0 for a loss that has ended.
fn lasting_rate(finding: &Finding) -> f64 {
    let goes_on = !finding.is_lost() || finding.found.block_rate.is_some();
    finding.found.rate.filter(|_| goes_on).unwrap_or(0.0)
}

pub(super) fn set_verdict(findings: &mut [Finding], verdict: Verdict) {
    for finding in findings {
        finding.found.verdict = verdict;
    }
}
