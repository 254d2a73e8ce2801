//! Amounts and rates, in the unit of each resource.

use crate::export::wording::{count, size};
use crate::model::collect::CollectVec;
use crate::model::outcome::{Found, Resource};

/// `15.2 kB, 3 threads`
pub(super) fn total(findings: &[&Found]) -> String {
    let mut sums: Vec<(Resource, u64)> = Vec::new();
    for found in findings {
        match sums.iter_mut().find(|sum| sum.0 == found.resource) {
            Some(sum) => sum.1 += found.amount,
            None => sums.push((found.resource, found.amount)),
        }
    }
    let parts = sums.iter().map(|&(resource, sum)| amount(resource, sum));
    parts.collect_vec().join(", ")
}

pub(super) fn amount(resource: Resource, amount: u64) -> String {
    rate_of(resource, amount as f64)
}

pub(super) fn rate_of(resource: Resource, rate: f64) -> String {
    let bytes = match rate < 100.0 {
        true => format!("{} B", decimal(rate)),
        false => size(rate.round() as u64),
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

/// Two digits, or the whole number if that has more: `0.0031`, `2.5`, `16`, `1,024`.
fn decimal(number: f64) -> String {
    if number >= 10.0 || number <= 0.0 {
        return count(number.round() as u64);
    }
    let decimals = (1.0 - number.log10().floor()) as usize;
    let text = format!("{number:.decimals$}");
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_keep_two_digits() {
        let texts = [0.0, 0.003_14, 0.999, 2.5, 9.99, 16.4, 1024.0].map(decimal);
        assert_eq!(texts, ["0", "0.0031", "1", "2.5", "10", "16", "1,024"]);
    }
}
