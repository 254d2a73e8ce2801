//! What the holders of a run's heap come to, and which of their findings go with each cause.

use heaplens_analysis::model::outcome::{Resource, Verdict};
use heaplens_analysis::model::timeline::Timeline;

use super::causes::{Cause, Holders};
use super::findings::{self, Looks};
use super::gauge::{Curve, Curves, Gauge};
use super::heap::HeapGrowth;
use super::verdict::{Finding, Kind};

/// A heap is no cache if this share of its rise was lost, even at one time.
const LOST_SHARE: f64 = 0.25;

pub(super) struct HeapFindings {
    pub holders: Holders,
    /// Of the Rust heap and of named ones.
    leaks: Vec<Finding>,
    native_leaks: Vec<Finding>,
    pub native_rate: Option<f64>,
    /// What explains a heap that does not leak.
    others: Vec<Finding>,
    /// In one round, so perhaps once.
    lost_seldom: Vec<Finding>,
}

impl HeapFindings {
    pub fn new(
        growth: HeapGrowth,
        timeline: &Timeline,
        curves: &Curves,
        looks: Option<&dyn Looks>,
    ) -> Self {
        let lost = looks.map_or(Vec::new(), Looks::lost).into_iter();
        let (mut leaks, mut lost_seldom): (Vec<_>, Vec<_>) =
            lost.partition(|it| it.found.verdict == Verdict::Leak);
        let has_any_lost = !leaks.is_empty() || !lost_seldom.is_empty();
        // A holder that nothing reaches has been reported as lost.
        let is_new = |it: &Finding| it.found.lost.is_some() || !has_any_lost;
        let mut held = findings::of(growth.leaks, timeline, looks);
        // The samples show that a loss went on, which the last look saw begin.
        if leaks.is_empty() && !held.iter().all(is_new) {
            leaks.append(&mut lost_seldom);
        }
        held.retain(is_new);
        leaks.append(&mut held);
        leaks.sort_by_key(|it| std::cmp::Reverse(it.found.amount));
        // A timeline does not say which of its sites are C code's.
        let goes_on = |it: &Finding| it.found.lost != Some(true) || it.found.block_rate.is_some();
        let rate = |it: &Finding| it.found.rate.filter(|_| goes_on(it)).unwrap_or(0.0);
        let is_native = |it: &Finding| match it.found.lost {
            Some(_) => it.found.resource == Resource::Native,
            None => {
                curves.rate(Gauge::Heap) + curves.rate(Gauge::NamedHeaps) < rate(it) / 2.0
                    && curves.rate(Gauge::Native) > rate(it) / 2.0
            }
        };
        let (native_leaks, leaks): (Vec<_>, Vec<_>) = leaks.into_iter().partition(is_native);
        let has_lost = leaks.iter().any(|it| it.found.lost == Some(true));
        let total = curves.get(Gauge::Heap).and_then(|it| it.course.growth());
        let steady_rate = total.filter(|it| !it.is_stepped).map_or(0.0, |it| it.rate);
        let rise = curves.get(Gauge::Heap).map_or(0, |it| it.course.rise()) as f64;
        let lost_bytes: f64 = lost_seldom.iter().map(|it| it.found.amount as f64).sum();
        let is_rise_lost = rise >= Gauge::Heap.least() && lost_bytes >= rise * LOST_SHARE;
        let is_in_doubt = !growth.in_doubt.is_empty();
        let mut others = findings::of(
            if is_in_doubt {
                growth.in_doubt
            } else {
                growth.gains
            },
            timeline,
            looks,
        );
        others.retain(is_new);
        Self {
            holders: match leaks.iter().map(rate).reduce(|sum, it| sum + it) {
                // A timeline lists only some sites, so the total may know better.
                Some(rate) => Holders::Leak(rate.max(steady_rate), has_lost),
                None if is_in_doubt || is_rise_lost => Holders::InDoubt,
                None if growth.has_cleared_some => Holders::Cleared,
                None => Holders::Unknown,
            },
            others,
            native_rate: native_leaks.iter().map(rate).reduce(|sum, it| sum + it),
            leaks,
            native_leaks,
            lost_seldom,
        }
    }

    pub fn findings_of(&self, cause: &Cause) -> Vec<Finding> {
        let has = |gauges: &[Gauge]| {
            let mut curves = cause.curve.iter().chain(&cause.effects);
            curves.any(|it: &&Curve| gauges.contains(&it.gauge))
        };
        let is_of_heap = has(&[Gauge::Heap, Gauge::NamedHeaps]);
        let (verdict, mut findings) = match cause.kind {
            Kind::Steady | Kind::Load => (Verdict::Clean, Vec::new()),
            _ if is_of_heap && !self.leaks.is_empty() => (Verdict::Leak, self.leaks.clone()),
            Kind::NativeLeak => (Verdict::Leak, self.native_leaks.clone()),
            _ if !is_of_heap => (Verdict::Clean, Vec::new()),
            Kind::Cache => (Verdict::Bounded, self.others.clone()),
            // Only the total shows the growth, so these are the sites that gained most.
            _ => (Verdict::Leak, self.others.clone()),
        };
        set_verdict(
            &mut findings,
            if cause.kind == Kind::Undecided {
                Verdict::Undecided
            } else {
                verdict
            },
        );
        if is_of_heap || !cause.kind.is_leak() {
            let mut seldom = self.lost_seldom.clone();
            set_verdict(&mut seldom, Verdict::Undecided);
            findings.append(&mut seldom);
        }
        findings
    }
}

pub(super) fn set_verdict(findings: &mut [Finding], verdict: Verdict) {
    findings
        .iter_mut()
        .for_each(|it| it.found.verdict = verdict);
}
