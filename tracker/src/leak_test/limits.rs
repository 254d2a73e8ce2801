//! Limits on what a test allocates.

use heaplens_analysis::figures::{count, size};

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
    /// Whether it is the number of blocks that is too high, and not their size.
    pub is_of_blocks: bool,
}

/// Rewrites the baseline instead of reading it, if the environment asks for that.
pub(super) fn excess(test: &Test, measured: Figures) -> Result<Excess, BaselineError> {
    let mut excess = Excess::default();
    let mut note = |figure: &Figure, found, limit: String| {
        let (found, description) = (figure.amount(found), figure.description);
        excess.is_of_blocks |= !figure.is_size;
        excess
            .lines
            .push(format!("over budget: {found} {description}; {limit}"));
    };
    for ((figure, found), limit) in FIGURES.iter().zip(measured).zip(test.limits()) {
        if let Some(limit) = limit.filter(|&limit| found > limit) {
            let (name, limit) = (figure.name, figure.amount(limit));
            note(figure, found, format!("`max_{name}` is {limit}"));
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
    for ((figure, found), before) in FIGURES.iter().zip(measured).zip(file.read()?) {
        if found.saturating_sub(before) as f64 * 100.0 > before as f64 * tolerance {
            let before = figure.amount(before);
            let limit = format!("the baseline is {before}, with a `tolerance` of {tolerance}%");
            note(figure, found, limit);
            has_grown = true;
        }
    }
    excess.lines.extend(has_grown.then(|| file.how_to_accept()));
    Ok(excess)
}
