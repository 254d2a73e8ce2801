//! A wrong use of an attribute is one compile error, on its line, that names the cause.

use std::fs;

use heaplens_tests::{Linkage, Scratch, compiler, fixture, outcome};

#[test]
fn each_wrong_use_has_its_error() {
    let (source, scratch) = (fixture("wrong_options.rs"), Scratch::create());
    let mut rustc = compiler(&source, &scratch.join("out"), Linkage::Dev);
    // As far as `cargo check` goes.
    let (_, output) = outcome(rustc.args(["--test", "--emit=metadata", "--error-format=short"]));

    let text = fs::read_to_string(source).unwrap();
    let marks = (2..).zip(text.lines());
    let marks = marks.filter_map(|(next, line)| Some((next, line.trim().strip_prefix("//~ ")?)));
    let expected: Vec<_> = marks.collect();
    let errors: Vec<_> = output
        .lines()
        .filter(|line| line.contains(": error"))
        .collect();
    for (line, cause) in &expected {
        let place = format!("wrong_options.rs:{line}:");
        let is_expected = |error: &&str| error.contains(&place) && error.contains(cause);
        assert!(
            errors.iter().any(is_expected),
            "no `{cause}` at {place}\n{output}"
        );
    }
    assert_eq!(errors.len(), expected.len(), "{output}");
}
