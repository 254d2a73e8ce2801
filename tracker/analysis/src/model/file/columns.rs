//! Tables that are stored by column.

use super::error::{FileError, require};

/// Each value minus the one before it, starting from zero and wrapping.
pub(super) fn steps(values: impl Iterator<Item = u32>) -> impl Iterator<Item = u32> {
    let mut previous = 0;
    values.map(move |value| value.wrapping_sub(std::mem::replace(&mut previous, value)))
}

/// The ascending values that have these [`steps`].
pub(super) fn sums(steps: &[u32]) -> impl ExactSizeIterator<Item = u32> {
    let mut sum = 0u32;
    steps.iter().map(move |&step| {
        sum = sum.saturating_add(step);
        sum
    })
}

pub(super) fn row_count(column_lengths: &[usize]) -> Result<usize, FileError> {
    let count = column_lengths[0];
    let are_equal = column_lengths.iter().all(|&length| length == count);
    require(are_equal, "columns differ in length")?;
    Ok(count)
}

/// Zips columns into rows, or fails if they differ in length.
macro_rules! rows {
    ($($column:expr),+) => {
        super::columns::row_count(&[$($column.len()),+]).map(|_| itertools::izip!($($column),+))
    };
}
pub(super) use rows;
