//! Which setting a wrong name was meant to be.

use super::{OTHERS, SETTINGS};

/// The setting that is at most two edits from a name that is none.
pub(super) fn misspelt(name: &str) -> Option<&'static str> {
    let in_capitals = name.to_ascii_uppercase();
    let known = SETTINGS.iter().map(|it| it.0).chain(OTHERS.iter().copied());
    let (edits, nearest) = known
        .filter(|it| it.len().abs_diff(name.len()) <= 2)
        .map(|it| (edits(it.as_bytes(), in_capitals.as_bytes()), it))
        .min()?;
    (edits <= 2 && nearest != name).then_some(nearest)
}

fn edits(from: &[u8], to: &[u8]) -> usize {
    let mut row: Vec<_> = (0..=to.len()).collect();
    for (done, a) in from.iter().enumerate() {
        let mut diagonal = std::mem::replace(&mut row[0], done + 1);
        for (at, b) in to.iter().enumerate() {
            let best = (diagonal + usize::from(a != b))
                .min(row[at] + 1)
                .min(row[at + 1] + 1);
            diagonal = std::mem::replace(&mut row[at + 1], best);
        }
    }
    row[to.len()]
}
