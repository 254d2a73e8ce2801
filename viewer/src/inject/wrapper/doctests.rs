//! What the wrapper must know of the code that rustdoc generates.

use std::{env, fs};

use anyhow::{Context, Result};
use heaplens_common::own_code::INJECTED_CRATE;
use itertools::Itertools;

use super::call::Call;

/// Rustdoc puts a doctest that has no `main` into a function of this name, with `FILE_LINE_INDEX`.
const WRAPPER: &str = "_doctest_main_";

/// Its file, and a number near its line. Rustdoc gives them only for a doctest that is compiled alone.
pub fn place() -> Option<(String, i64)> {
    let offset: i64 = env::var("UNSTABLE_RUSTDOC_TEST_LINE").ok()?.parse().ok()?;
    Some((env::var("UNSTABLE_RUSTDOC_TEST_PATH").ok()?, offset.max(0)))
}

/// The code that tells the injected crate which doctests the program has.
pub fn list(call: &Call) -> Result<String> {
    let arms = match call.source() {
        Some(source) => {
            let (file, line) = place().context("rustdoc has not said where it is")?;
            let line = exact_line(source).unwrap_or(line);
            // That line has the doctest's own number in it.
            let mut lines = source.lines().filter(|line| !line.contains(WRAPPER));
            format!("_ => ({file:?}, {line}, {:?}),", name(&lines.join("\n")))
        }
        None => {
            let runner = call.root();
            let bundle = runner.file_name().unwrap_or_default().to_string_lossy();
            let bundle =
                fs::read_to_string(runner.with_file_name(bundle.replace("runner", "bundle")));
            let bundle = bundle.context("cannot read the merged doctests")?;
            let modules = bundle.split("\npub mod __doctest_").skip(1);
            let arm = |(number, code): (&str, &str)| {
                let test = format!("__doctest_{number}::TEST.desc");
                let name = name(code.trim());
                format!("Some({number}) => ({test}.source_file, {test}.start_line, {name:?}),")
            };
            modules
                .filter_map(|module| module.split_once(' '))
                .map(arm)
                .collect()
        }
    };
    Ok(format!("{INJECTED_CRATE}::doctests! {{ {arms} }}"))
}

fn exact_line(source: &str) -> Option<i64> {
    let (name, _) = source.split_once(WRAPPER)?.1.split_once('(')?;
    name.rsplit('_').nth(1)?.parse().ok()
}

/// For a file of suppressions. Rustdoc's own name changes whenever the doctest moves.
fn name(code: &str) -> String {
    let mut checksum = flate2::Crc::new();
    checksum.update(code.as_bytes());
    format!("doctest-{:08x}", checksum.sum())
}

/// With its unstable options on, rustdoc also wants the error codes of `compile_fail,E0308` in what the
/// compiler prints. A stable one does not, so this line has all that the doctest's file asks for.
pub fn expected_codes() -> Option<String> {
    let text = fs::read_to_string(place()?.0).ok()?;
    let fences = text.lines().filter(|line| line.contains("compile_fail"));
    let words = fences.flat_map(|line| line.split(|c: char| !c.is_ascii_alphanumeric()));
    let is_code = |word: &&str| {
        word.strip_prefix('E')
            .is_some_and(|rest| rest.parse::<u16>().is_ok())
    };
    let codes = words.filter(is_code).unique();
    let codes = codes.map(|code| format!("error[{code}]")).join(", ");
    (!codes.is_empty()).then(|| format!("note: stable Rust does not check for {codes}\n"))
}
