//! Limits on what a test allocates.

use heaplens_analysis::figures::{count, size};
use itertools::izip;

use super::Test;
use super::baseline::{self, BaselineError};
use crate::Usage;

/// The peak, the allocations and the bytes allocated, in the order of [`FIGURES`].
pub(super) type Figures = [u64; 3];

pub(super) struct Figure {
    /// In a baseline file and, after `max_`, in the attribute.
    pub name: &'static str,
    pub is_size: bool,
    description: &'static str,
}

pub(super) const FIGURES: [Figure; 3] = [
    Figure {
        name: "peak",
        is_size: true,
        description: "live at the peak",
    },
    Figure {
        name: "allocations",
        is_size: false,
        description: "allocated",
    },
    Figure {
        name: "allocated",
        is_size: true,
        description: "allocated in all",
    },
];

impl Figure {
    /// Exact, because a figure just over its limit would round to the same.
    fn amount(&self, amount: u64) -> String {
        match (self.is_size, amount) {
            (true, 10_000..) => format!("{} B ({})", count(amount), size(amount)),
            (true, _) => size(amount),
            (false, 1) => "1 block".to_owned(),
            (false, _) => format!("{} blocks", count(amount)),
        }
    }
}

pub(super) fn figures(usage: Usage) -> Figures {
    [
        usage.peak_bytes(),
        usage.allocations(),
        usage.allocated_bytes(),
    ]
}

/// What a test did beyond its limits.
#[derive(Default)]
pub(super) struct Excess {
    /// One for each limit that it exceeded.
    pub lines: Vec<String>,
    /// For each of `FIGURES` that is too high, the run of the body that it is from.
    pub runs: [Option<Usage>; 3],
}

/// `worst` has, for each of `FIGURES`, the run in which it was highest.
///
/// Rewrites the baseline instead of reading it, if the environment asks for that.
pub(super) fn excess(test: &Test, worst: [Usage; 3]) -> Result<Excess, BaselineError> {
    let measured: Figures = std::array::from_fn(|at| figures(worst[at])[at]);
    let mut excess = Excess::default();
    let mut note = |at: usize, limit: String| {
        let (found, description) = (FIGURES[at].amount(measured[at]), FIGURES[at].description);
        excess.runs[at] = Some(worst[at]);
        excess
            .lines
            .push(format!("over budget: {found} {description}; {limit}"));
    };
    for (at, figure, found, limit) in izip!(0.., &FIGURES, measured, test.limits()) {
        if let Some(limit) = limit.filter(|&limit| found > limit) {
            let (name, limit) = (figure.name, figure.amount(limit));
            note(at, format!("`max_{name}` is {limit}"));
        }
    }
    if !test.baseline {
        return Ok(excess);
    }

    let file = baseline::File::of(test);
    if baseline::is_updating()? {
        return file.write(measured).map(|()| excess);
    }
    let (tolerance, mut has_grown) = (test.tolerance_percent, false);
    for (at, figure, found, before) in izip!(0.., &FIGURES, measured, file.read()?) {
        if found.saturating_sub(before) as f64 * 100.0 > before as f64 * tolerance {
            let before = figure.amount(before);
            let limit = format!("the baseline is {before}, with a `tolerance` of {tolerance}%");
            note(at, limit);
            has_grown = true;
        }
    }
    excess.lines.extend(has_grown.then(|| file.how_to_accept()));
    Ok(excess)
}
