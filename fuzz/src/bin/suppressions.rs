//! Reads a file of suppressions, and compares each pattern with a plain matcher.

#![no_main]

use heaplens::__private::fuzzing::{pattern_matches, patterns};
use heaplens_fuzz::assert_printable;
use libfuzzer_sys::fuzz_target;

fuzz_target!(|file: &[u8]| {
    match patterns(file) {
        Ok(all) => {
            // The patterns serve as names too, so that the fuzzer chooses both.
            let names: Vec<_> = all
                .iter()
                .map(|pattern| pattern.trim_matches(['^', '$']))
                .take(4)
                .collect();
            for (pattern, name) in all
                .iter()
                .take(4)
                .flat_map(|pattern| names.iter().map(move |name| (pattern, name)))
            {
                assert_eq!(
                    pattern_matches(pattern, name),
                    Some(matches(pattern, name)),
                    "{pattern:?} {name:?}"
                );
            }
        }
        Err(cause) => assert_printable(&cause.to_string()),
    }
    if let Some((pattern, name)) = str::from_utf8(file)
        .ok()
        .and_then(|text| text.split_once('\n'))
    {
        let found = pattern_matches(pattern, name);
        assert!(found.is_none_or(|found| found == matches(pattern.trim(), name)));
    }
});

/// Keeps the set of places in the name that the pattern can have reached.
fn matches(pattern: &str, name: &str) -> bool {
    let from_start = pattern.strip_prefix('^');
    let pattern = from_start.unwrap_or(pattern);
    let to_end = pattern.strip_suffix('$');
    let mut reached = vec![from_start.is_none(); name.len() + 1];
    reached[0] = true;
    for wanted in to_end.unwrap_or(pattern).bytes() {
        if wanted == b'*' {
            (1..reached.len()).for_each(|at| reached[at] |= reached[at - 1]);
        } else {
            let steps = name
                .bytes()
                .zip(&reached)
                .map(|(byte, &was)| was && byte == wanted);
            reached = [false].into_iter().chain(steps).collect();
        }
    }
    reached[name.len()] || (to_end.is_none() && reached.contains(&true))
}
