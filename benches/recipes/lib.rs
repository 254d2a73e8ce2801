//! What the benchmarks measure.

pub const TEXT: &str = "one two three four five six seven eight";

/// Allocates ten times for `TEXT`: once for each word, and twice for the list.
#[inline(never)]
pub fn words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    for word in text.split(' ') {
        words.push(word.to_uppercase());
    }
    words
}
