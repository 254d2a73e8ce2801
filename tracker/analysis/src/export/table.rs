//! The first rows of a list, aligned, and one line for the rest.

use super::style::{HEADING, Style};
use super::wording::Figures;
use crate::figures::counted;

pub struct Table<'a> {
    heading: &'a str,
    noun: &'a str,
    pub(super) max_rows: usize,
    style: &'a Style,
}

impl<'a> Table<'a> {
    /// The heading may be empty.
    pub fn new(heading: &'a str, noun: &'a str, default_rows: usize, style: &'a Style) -> Self {
        Self {
            heading,
            noun,
            max_rows: style.sites.unwrap_or(default_rows),
            style,
        }
    }

    /// `describe` gives a row's headline, and then its details. No rows give no lines.
    pub fn lines<R, A: Figures>(
        &self,
        rows: &[R],
        amount: impl Fn(&R) -> A,
        describe: impl Fn(&R) -> Vec<String>,
    ) -> Vec<String> {
        if rows.is_empty() {
            return Vec::new();
        }
        let (shown, rest) = rows.split_at(self.max_rows.min(rows.len()));
        let figures: Vec<_> = shown.iter().map(|row| amount(row).figures()).collect();
        let [bytes_width, blocks_width] = [0, 1].map(|column| {
            let widths = figures.iter().map(|row| row[column].len());
            widths.max().unwrap_or(0)
        });

        let mut lines = vec![String::new()];
        lines.extend((!self.heading.is_empty()).then(|| self.style.paint(HEADING, self.heading)));
        let indent = " ".repeat(bytes_width + blocks_width + 8);
        for (row, [bytes, blocks]) in shown.iter().zip(figures) {
            let mut description = describe(row).into_iter();
            let headline = description.next().unwrap_or_default();
            let padding = " ".repeat(bytes_width - bytes.len());
            let bytes = padding + &self.style.paint(amount(row).emphasis(), bytes);
            lines.push(format!("  {bytes}  {blocks:>blocks_width$}  {headline}"));
            lines.extend(description.map(|line| format!("{indent}{line}")));
        }
        if !rest.is_empty() {
            let mut sum = A::default();
            rest.iter().for_each(|row| sum += amount(row));
            let more = counted(rest.len() as u64, &format!("more {}", self.noun));
            lines.push(format!("  and {more}: {}", sum.phrase()));
        }
        lines
    }
}
