use super::*;

fn patterns(file: &[u8]) -> Result<Vec<String>, LineError> {
    let mut suppressions = Suppressions::default();
    suppressions.add_lines(&text_file::decode(file))?;
    let patterns = suppressions.counts().map(|(text, _)| text.to_owned());
    Ok(patterns.collect())
}

#[test]
fn patterns_match_as_leak_sanitizers_do() {
    for (pattern, name, expected) in [
        ("cache", "app::cache::fill", true),
        ("Cache", "app::cache::fill", false),
        ("app::*::fill", "app::cache::fill", true),
        ("fill*cache", "app::cache::fill", false),
        ("^app", "app::fill", true),
        ("^fill", "app::fill", false),
        ("^*fill", "app::fill", true),
        ("fill$", "fill::fill", true),
        ("app$", "app::fill", false),
        ("^app$", "app", true),
        ("^app$", "app::app", false),
        ("^ab*ba$", "aba", false),
        ("^ab*ba$", "abba", true),
        ("a.c", "abc", false),
        ("*", "anything", true),
    ] {
        let matches = Pattern::new(pattern).unwrap().matches(name);
        assert_eq!(matches, expected, "{pattern} on {name}");
    }
}

#[test]
fn a_pattern_may_start_with_a_path_separator() {
    assert_eq!(patterns(b"leak:::intern$").unwrap(), ["::intern$"]);
}

#[test]
fn files_are_read_as_editors_save_them() {
    let text = "# known\n\n  leak:app::größe  # why\n\tLEAK : run::{closure#0}\nleak:app::größe";
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
        text.encode_utf16().flat_map(bytes).collect()
    };
    for file in [
        text.into(),
        text.replace('\n', "\r").into(),
        marked
            .repeat(2)
            .replace("größe\u{feff}", "größe\n\u{feff}")
            .into(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        text.replace("leak:app::größe", "leak: \"app::größe\"")
            .into(),
        [b"# caf\xe9\n", text.as_bytes()].concat(),
    ] {
        assert_eq!(patterns(&file).unwrap(), ["app::größe", "run::{closure#0}"]);
    }
}

#[test]
fn a_wrong_line_is_named_with_its_cause() {
    for (line, expected) in [
        (
            &b"app::fill"[..],
            "`app::fill`: each line is `leak:PATTERN`",
        ),
        (b"leak::fill", "`leak::fill`: each line is"),
        (b"race:fill", "`race:fill`: each line is"),
        (b"leak: # later", "`leak:`: the pattern is empty"),
        (b"leak:caf\xe9", "not UTF-8"),
        (b"l\0e\0a\0k\0:\0a\0", "save the file as UTF-8"),
        (b"\x1b[2J", "`\\u{1b}[2J`"),
    ] {
        let error = patterns(&[b"leak:fine\r\n", line].concat())
            .unwrap_err()
            .to_string();
        assert!(error.starts_with("line 2: "), "{error}");
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn the_summary_counts_matches_and_names_unused_patterns() {
    let mut suppressions = Suppressions::default();
    assert!(suppressions.summary().is_empty());
    suppressions.add_pattern("leak:stale").unwrap();
    suppressions.add_pattern("leak::fill").unwrap();
    let (bytes, blocks) = (48, 2);
    suppressions.count(Match::Pattern(1), Usage { bytes, blocks });
    suppressions.count(Match::Pattern(1), Usage { bytes, blocks });
    assert_eq!(
        suppressions.summary(),
        [
            "suppressed: leak:leak::fill (96 B in 4 blocks)",
            "unused suppressions: leak:stale"
        ]
    );
}

#[test]
fn a_line_for_one_test_counts_in_that_test_alone() {
    let file = "test:a::b blocks:2 leak:^one$\n\tTEST : a::b  Blocks: 3  leak: 'two' # why\n\
                test:a::b blocks:2 leak:^one$\ntest:other leak:three";
    let mut suppressions = Suppressions::of_test("a::b".to_owned());
    suppressions.add_lines(file).unwrap();
    let allowed = "this test may lose 5 blocks at: leak:^one$, leak:two";
    assert_eq!(suppressions.summary(), [allowed]);
    assert_eq!(patterns(file.as_bytes()).unwrap(), [""; 0]);

    for (line, cause) in [
        ("test:a blocks:-1 leak:b", "a whole number"),
        ("test:a b", "`test:NAME blocks:COUNT leak:PATTERN`"),
    ] {
        let error = patterns(line.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
