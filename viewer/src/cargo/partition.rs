//! Partitions the arguments of `run` and `test` into ours, cargo's and the program's.

use std::ffi::{OsStr, OsString};
use std::iter::Peekable;
use std::vec;

use super::options::{self, Declared, Takes};

/// Reorders a subcommand's words as `OURS -- CARGO'S -- REST`, because clap cannot skip unknown
/// options. Each option becomes one word, under its long name: `-rp a` is `--release --package=a`.
pub fn set_own_options_apart(words: Vec<OsString>, own: &clap::Command) -> Vec<OsString> {
    let subcommand = match own.get_name() {
        "faults" | "order" => "run",
        "nextest" => "nextest run",
        name => name,
    };
    let (ours, cargos) = (options::of_ours(own), options::of_cargo(subcommand));
    sort(words, &ours, &cargos, subcommand == "run")
}

fn sort(
    words: Vec<OsString>,
    ours: &[Declared],
    cargos: &[Declared],
    has_program: bool,
) -> Vec<OsString> {
    let mut sorter = Sorter {
        words: words.into_iter().peekable(),
        declared: [ours, cargos],
        sorted: Default::default(),
    };
    let starts_rest = |word: &OsString| word == "--" || (has_program && !is_option(word));
    while let Some(word) = sorter.words.next_if(|word| !starts_rest(word)) {
        sorter.take(word);
    }
    sorter.words.next_if(|word| word == "--");
    let [ours, cargos] = sorter.sorted;
    [ours, cargos, sorter.words.collect()].join(&OsString::from("--"))
}

pub(super) fn is_option(word: &OsStr) -> bool {
    word.len() > 1 && word.as_encoded_bytes().starts_with(b"-")
}

/// The index of cargo's options in a [`Sorter`]. Ours come first, and win if both have a name.
const CARGO: usize = 1;

struct Sorter<'a> {
    words: Peekable<vec::IntoIter<OsString>>,
    declared: [&'a [Declared]; 2],
    sorted: [Vec<OsString>; 2],
}

impl<'a> Sorter<'a> {
    fn take(&mut self, word: OsString) {
        let text = word.to_string_lossy().into_owned();
        if let Some(long) = text.strip_prefix("--") {
            let name = long.split('=').next();
            match self.find(|option| option.long.as_deref() == name) {
                Some((side, option)) if !long.contains('=') => self.push(side, option, ""),
                Some((side, _)) => self.sorted[side].push(word),
                None => self.sorted[CARGO].push(word),
            }
        } else if !is_option(&word) {
            self.sorted[CARGO].push(word);
        } else if word.to_str().is_some() {
            self.take_letters(&text[1..]);
        } else {
            // A value that is not Unicode cannot be cut from its letter.
            let found = self.find(|option| option.short == text.chars().nth(1));
            self.sorted[found.map_or(CARGO, |(side, _)| side)].push(word);
        }
    }

    /// Short options can share a word, whose end is the value of the first that takes one.
    fn take_letters(&mut self, letters: &str) {
        for (at, letter) in letters.char_indices() {
            let Some((side, option)) = self.find(|option| option.short == Some(letter)) else {
                return self.sorted[CARGO].push(format!("-{}", &letters[at..]).into());
            };
            if option.takes != Takes::Nothing {
                return self.push(side, option, &letters[at + letter.len_utf8()..]);
            }
            self.push(side, option, "");
        }
    }

    fn find(&self, is_wanted: impl Fn(&&Declared) -> bool) -> Option<(usize, &'a Declared)> {
        let mut sides = self.declared.into_iter().enumerate();
        sides.find_map(|(side, options)| Some((side, options.iter().find(&is_wanted)?)))
    }

    fn push(&mut self, side: usize, option: &Declared, attached: &str) {
        let value = match option.takes {
            _ if !attached.is_empty() => {
                Some(attached.strip_prefix('=').unwrap_or(attached).into())
            }
            Takes::Nothing => None,
            Takes::OptionalValue => self.words.next_if(|next| !is_option(next)),
            Takes::Value => self.words.next_if(|next| next != "--"),
        };
        let mut word = OsString::from(match &option.long {
            Some(long) => format!("--{long}"),
            None => format!("-{}", option.short.into_iter().collect::<String>()),
        });
        if let Some(value) = value {
            word.extend([OsStr::new("="), &value]);
        }
        self.sorted[side].push(word);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OURS: &str = "  -o, --output <DIR>  Where\n      --json  How";
    const CARGOS: &str = "Options:
  -v, --verbose...       Say more
  -Z <FLAG>              Unstable
  -r, --release          Optimise, as with
                         --json <NOT> an option
  -p, --package [<SPEC>]  Which
  -j, --jobs <N>         How many
      --timings[=<FMTS>]  Report
  -y, --yet-to-come <X>
          Described below";

    fn sorted(line: &str, has_program: bool) -> String {
        let words = line.split(' ').map(OsString::from).collect();
        let [ours, cargos] = [OURS, CARGOS].map(options::in_help);
        let words = sort(words, &ours, &cargos, has_program);
        words.join(OsStr::new(" ")).into_string().unwrap()
    }

    #[test]
    fn each_word_of_run_goes_to_its_owner() {
        for (line, expected) in [
            ("foo -o bar", "-- -- foo -o bar"),
            ("-o a foo -- --json", "--output=a -- -- foo -- --json"),
            ("-y a --json b", "--json -- --yet-to-come=a -- b"),
            ("-vvro a", "--output=a -- --verbose --verbose --release --"),
            ("-rpa -Z b", "-- --release --package=a -Z=b --"),
            ("-p -o=a -j -1", "--output=a -- --package --jobs=-1 --"),
            ("--timings a", "-- --timings -- a"),
            ("--what -rx - -o", "-- --what --release -x -- - -o"),
            ("--jobs -- -o", "-- --jobs -- -o"),
        ] {
            assert_eq!(sorted(line, true), expected, "{line}");
        }
    }

    #[test]
    fn our_options_may_follow_the_filter_of_test() {
        let expected = "--output=b -- a --release -- -o c";
        assert_eq!(sorted("a -o b -r -- -o c", false), expected);
    }

    #[test]
    fn a_description_declares_nothing() {
        assert_eq!(options::in_help(CARGOS).len(), 7);
    }
}
