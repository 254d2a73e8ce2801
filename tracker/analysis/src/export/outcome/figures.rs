//! Amounts and rates, in the unit of each resource.

use itertools::Itertools;

use crate::figures::{count, counted, decimal, size, span};
use crate::model::outcome::{FindingData, Resource};

/// What growth was measured against, and how far it was followed.
#[derive(Clone, Copy)]
pub enum Axis {
    Iterations(u64),
    Milliseconds(u64),
}

impl Axis {
    /// `show` gets the rate for each iteration, or else for each second or hour.
    pub(super) fn per(self, rate: f64, show: impl Fn(f64) -> String) -> String {
        const LONG_RUN_MILLIS: u64 = 600_000;
        let (factor, unit) = match self {
            Self::Iterations(_) => (1.0, "iteration"),
            Self::Milliseconds(..LONG_RUN_MILLIS) => (1e3, "second"),
            Self::Milliseconds(_) => (3.6e6, "hour"),
        };
        format!("{} per {unit}", show(rate * factor))
    }

    /// `iteration 7`, `3.5 s`
    pub(super) fn place(self, at: u64) -> String {
        match self {
            Self::Iterations(_) => format!("iteration {}", count(at)),
            Self::Milliseconds(_) => span(at as f64 / 1e3),
        }
    }

    /// `iterations 2 to 7`, `1.0 s to 3.5 s`
    pub(super) fn range(self, first: u64, last: u64) -> String {
        match self {
            Self::Iterations(_) => format!("iterations {} to {}", count(first), count(last)),
            Self::Milliseconds(_) => format!("{} to {}", self.place(first), self.place(last)),
        }
    }

    /// `7 iterations`, `3.5 s`
    pub(super) fn length(self) -> String {
        match self {
            Self::Iterations(end) => counted(end, "iteration"),
            Self::Milliseconds(end) => self.place(end),
        }
    }
}

/// `15.2 kB, 3 threads`
pub fn total(findings: &[&FindingData]) -> String {
    let resources = findings.iter().map(|found| found.resource).unique();
    let mut parts = resources.map(|resource| {
        let alike = findings.iter().filter(|found| found.resource == resource);
        amount(resource, alike.map(|found| found.amount).sum())
    });
    parts.join(", ")
}

pub(super) fn amount(resource: Resource, amount: u64) -> String {
    rate_of(resource, amount as f64)
}

pub(super) fn rate_of(resource: Resource, rate: f64) -> String {
    let bytes = if rate < 100.0 {
        format!("{} B", decimal(rate))
    } else {
        size(rate.round() as u64)
    };
    match resource {
        Resource::Heap => bytes,
        Resource::Native => format!("{bytes} of malloc memory"),
        Resource::Mappings => format!("{bytes} of mappings"),
        Resource::Threads => fraction(rate, "thread"),
        Resource::Handles => fraction(rate, "file descriptor"),
    }
}

/// `1 block`, `0.01 blocks`
pub(super) fn fraction(number: f64, noun: &str) -> String {
    let number = decimal(number);
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}
