//! The words that `run` and `test` pass on to cargo.

use std::ffi::{OsStr, OsString};

/// Those of `cargo run` and `cargo test` whose value can be the next word.
const OPTIONS_WITH_VALUES: &[&str] = &[
    "-p",
    "-F",
    "-j",
    "-Z",
    "--package",
    "--exclude",
    "--bin",
    "--example",
    "--test",
    "--bench",
    "--features",
    "--jobs",
    "--profile",
    "--target",
    "--target-dir",
    "--manifest-path",
    "--lockfile-path",
    "--message-format",
    "--config",
];

/// Reorders a subcommand's words as `OWN -- OTHERS`, because clap cannot skip unknown options.
pub fn set_own_options_apart(words: Vec<OsString>, own: &clap::Command) -> Vec<OsString> {
    let (mut ours, mut others, mut words) = (Vec::new(), Vec::new(), words.into_iter());
    while let Some(word) = words.next() {
        if word == "--" {
            others.push(word);
            others.extend(words);
            break;
        }
        let text = word.to_string_lossy().into_owned();
        let is_alone = |option: &clap::Arg| {
            let short = option.get_short().map(|short| format!("-{short}"));
            let long = option.get_long().map(|long| format!("--{long}"));
            let mut names = short.iter().chain(&long);
            names.find_map(|name| attached_value(&text, name).map(|value| value.is_none()))
        };
        let found = own.get_arguments().find_map(|it| Some((it, is_alone(it)?)));
        let (list, has_value) = match found {
            Some((option, is_alone)) => (&mut ours, is_alone && option.get_action().takes_values()),
            None => (&mut others, OPTIONS_WITH_VALUES.contains(&&*text)),
        };
        list.push(word);
        if has_value && words.as_slice().first().is_some_and(|next| next != "--") {
            list.extend(words.next());
        }
    }
    [ours, vec!["--".into()], others].concat()
}

/// `None` unless `word` is the option `name`. Then the value in `--name=value` or `-nvalue`.
fn attached_value<'a>(word: &'a str, name: &str) -> Option<Option<&'a str>> {
    match word.strip_prefix(name)? {
        "" => Some(None),
        rest if name.len() == 2 => Some(Some(rest.strip_prefix('=').unwrap_or(rest))),
        rest => rest.strip_prefix('=').map(Some),
    }
}

#[derive(Default)]
pub struct Arguments {
    /// Each is one word, or an option and its value.
    options: Vec<Vec<OsString>>,
    /// For the program or the test harness.
    pub rest: Vec<OsString>,
}

impl Arguments {
    /// A word that is no option is a filter.
    pub fn of_test(words: Vec<OsString>) -> Self {
        Self::new(words, |_| false)
    }

    /// The first word that is no option starts the program's arguments.
    pub fn of_run(words: Vec<OsString>) -> Self {
        Self::new(words, |word| !word.as_encoded_bytes().starts_with(b"-"))
    }

    fn new(words: Vec<OsString>, starts_rest: impl Fn(&OsStr) -> bool) -> Self {
        let (mut options, mut words) = (Vec::new(), words.into_iter().peekable());
        while let Some(word) = words.next_if(|word| word != "--" && !starts_rest(word)) {
            let has_value = OPTIONS_WITH_VALUES.iter().any(|name| word == *name);
            let value = words.next_if(|next| has_value && next != "--");
            options.push([word].into_iter().chain(value).collect());
        }
        words.next_if(|word| word == "--");
        let rest = words.collect();
        Self { options, rest }
    }

    pub fn options(&self) -> impl Iterator<Item = &OsString> {
        self.options.iter().flatten()
    }

    pub fn without_filters(&self) -> impl Iterator<Item = &OsString> {
        let is_option = |it: &&Vec<OsString>| it[0].as_encoded_bytes().starts_with(b"-");
        self.options.iter().filter(is_option).flatten()
    }

    /// The words of the options that are one of `names`, or else of all the others.
    pub fn select(&self, names: &[&str], is_named: bool) -> Vec<&OsString> {
        let is_wanted = |option: &&Vec<OsString>| {
            let word = option[0].to_string_lossy();
            is_named == names.iter().any(|it| attached_value(&word, it).is_some())
        };
        self.options.iter().filter(is_wanted).flatten().collect()
    }

    pub fn has(&self, names: &[&str]) -> bool {
        !self.select(names, true).is_empty()
    }

    /// Of the last option that is one of `names`.
    pub fn value(&self, names: &[&str]) -> Option<OsString> {
        self.options.iter().rev().find_map(|option| {
            let word = option[0].to_string_lossy();
            let attached = names.iter().find_map(|name| attached_value(&word, name))?;
            attached.map(OsString::from).or(option.get(1).cloned())
        })
    }
}
