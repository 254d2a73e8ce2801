//! What goes into a pull request, as an independent Markdown reader sees it.

use heaplens_tests::Scratch;
use pulldown_cmark::{Event, Options, Parser, Tag};

use crate::support::*;

/// The text of each cell, by row, and of each code block. Panics at markup that is not ours.
#[track_caller]
pub fn read(markdown: &str) -> (Vec<Vec<String>>, Vec<String>) {
    assert!(!markdown.contains(['\x1b', '\u{9b}']), "{markdown}");
    let (mut rows, mut blocks) = (Vec::<Vec<String>>::new(), Vec::<String>::new());
    let mut inside = None;
    for event in Parser::new_ext(
        markdown,
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH,
    ) {
        match event {
            Event::Start(Tag::TableHead | Tag::TableRow) => rows.push(Vec::new()),
            Event::Start(Tag::TableCell) => {
                rows.last_mut().unwrap().push(String::new());
                inside = Some(true);
            }
            Event::Start(Tag::CodeBlock(_)) => {
                blocks.push(String::new());
                inside = Some(false);
            }
            Event::Text(text) | Event::Code(text) => match inside {
                Some(true) => *rows.last_mut().unwrap().last_mut().unwrap() += &text,
                Some(false) => *blocks.last_mut().unwrap() += &text,
                None => {}
            },
            Event::End(_) => inside = None,
            Event::Html(html) => assert!(
                html.starts_with("<details><summary>") || html.trim() == "</details>",
                "{html}"
            ),
            Event::InlineHtml(_) | Event::Start(Tag::Link { .. } | Tag::Image { .. }) => {
                panic!("{event:?} in:\n{markdown}")
            }
            _ => {}
        }
    }
    (rows, blocks)
}

#[test]
fn a_diff_has_its_verdict_a_table_and_the_whole_text() {
    let output = run(&["diff", BEFORE, AFTER, "--markdown", "--fail-above", "1kB"]);
    let (markdown, log) = ended_with(1, output);
    assert_has(&markdown, &["**over the limit: sites grew by "]);
    assert_has(&log, &["over the limit"]);
    let (rows, blocks) = read(&markdown);
    assert_eq!(rows[1][..3], ["+20.0 kB", "+100", "shop::open_session"]);
    assert_eq!(blocks, [printed(run(&["diff", BEFORE, AFTER]))]);
}

#[test]
fn names_stay_text() {
    let folder = Scratch::create();
    let [before, after] = hostile_pair(&folder);
    let (rows, blocks) = read(&printed(run(&["diff", &before, &after, "--markdown"])));
    let name = r"odd</details><img src=x>|\u{5c}|``` [a](b) \u{1b}[2J\u{9b}2J";
    assert_eq!(rows[1][..3], ["+30.0 kB", "+1", name]);
    assert_has(&rows[1][3], &["support.rs:"]);
    assert_eq!(blocks, [printed(run(&["diff", &before, &after]))]);
}
