//! Demangles the frames of one address, and drops the recorder's own.

use std::borrow::Cow;
use std::sync::Arc;

use heaplens_analysis::model::names::SourceFrame;
use heaplens_common::own_code::{RECORDER_MODULE, within_own_crate};

/// A legacy or v0 Rust symbol as a path without hashes, and any other name as it is.
pub(super) fn demangle(symbol: &[u8]) -> Arc<str> {
    let symbol = String::from_utf8_lossy(symbol);
    match rustc_demangle::try_demangle(&symbol) {
        Ok(path) if symbol.starts_with("_R") => as_legacy(&format!("{path:#}")).into(),
        Ok(path) => format!("{path:#}").into(),
        Err(_) => symbol.into(),
    }
}

/// A symbol of Mach-O, which puts an underscore before each name that the source has.
#[cfg(any(test, not(target_os = "linux")))]
pub(super) fn without_underscore(symbol: &[u8]) -> &[u8] {
    symbol.strip_prefix(b"_").unwrap_or(symbol)
}

/// Spells a path of the v0 scheme, Rust's default from 1.97 on, as the older scheme does, so that
/// suppressions and comparisons of snapshots outlast an upgrade: `<a::B>::f::<u8>::{closure#0}` is
/// `a::B::f::{{closure}}`.
fn as_legacy(path: &str) -> String {
    let (mut plain, mut rest) = (String::new(), path);
    if let Some((qualifier, after)) = split_brackets(path) {
        let inside = &qualifier[1..qualifier.len() - 1];
        let name = inside.split('<').next().unwrap_or_default();
        let is_in_path = |c: char| c.is_alphanumeric() || "_:".contains(c);
        let is_type = name.contains("::") && name.chars().all(is_in_path);
        let arguments = split_brackets(&inside[name.len()..]);
        let is_inherent = is_type && arguments.is_none_or(|(_, rest)| rest.is_empty());
        plain += if is_inherent { inside } else { qualifier };
        rest = after;
    }
    while let Some(at) = rest.find("::<")
        && let Some((_, after)) = split_brackets(&rest[at + 2..])
    {
        plain += &rest[..at];
        rest = after;
    }
    plain += rest;
    let mut parts = plain.split("{closure#");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |all, part| {
        all + "{{closure}}" + part.split_once('}').map_or(part, |(_, rest)| rest)
    })
}

/// If `text` starts with `<`, the part up to the matching `>`, and the rest.
pub(super) fn split_brackets(text: &str) -> Option<(&str, &str)> {
    let mut depth = 0;
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'<' => depth += 1,
            b'>' if !text[..at].ends_with('-') => depth -= 1,
            _ => {}
        }
        if depth <= 0 {
            return (at > 0).then(|| text.split_at(at + 1));
        }
    }
    None
}

/// Drops the tracker's frames, and whatever is inlined into them, from an innermost-first list.
pub(super) fn without_tracker(frames: &[SourceFrame]) -> Arc<[SourceFrame]> {
    let outermost = frames.iter().rposition(is_tracker);
    frames[outermost.map_or(0, |index| index + 1)..].into()
}

fn is_tracker(frame: &SourceFrame) -> bool {
    if let Some(function) = frame.function.as_deref().filter(|name| has_path(name)) {
        let module = within_own_crate(function).and_then(|path| path.split("::").next());
        return module == Some(RECORDER_MODULE) && !function.contains("::tests::");
    }
    let file = frame.file.as_deref().map(with_slashes);
    let path = file.as_deref().and_then(own_source_path);
    path.is_some_and(|path| path.starts_with(RECORDER_MODULE))
}

/// With `debug = "line-tables-only"` an inlined call has a bare name such as `alloc<a::B>`.
pub(super) fn has_path(function: &str) -> bool {
    let before_generics = function.trim_start_matches('<').split('<').next();
    before_generics.is_some_and(|name| name.contains("::"))
}

/// A path from Windows's debug info has both kinds of separator.
pub(super) fn with_slashes(file: &str) -> Cow<'_, str> {
    if cfg!(windows) && file.contains('\\') {
        file.replace('\\', "/").into()
    } else {
        file.into()
    }
}

/// The part of `file` below `src`, if it is in one of the library's crates. It is `with_slashes`.
pub(super) fn own_source_path(file: &str) -> Option<&str> {
    source_path_beside(&with_slashes(file!()), file)
}

/// The crates' folders start alike: `tracker` and `tracker/inspect` in the repository,
/// `heaplens-1.0.0` and `heaplens-inspect-1.0.0` from a registry, `heaplens` and `heaplens-inspect`
/// if vendored.
fn source_path_beside<'a>(this_file: &str, file: &'a str) -> Option<&'a str> {
    let shared = &this_file[..this_file.rfind("inspect")? - 1];
    file.match_indices(shared).find_map(|(at, _)| {
        let (folder, below) = file[at + shared.len()..].split_once("src")?;
        let depth = folder.matches(['/', '\\']).count();
        below.strip_prefix(['/', '\\']).filter(|_| depth <= 2)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(function: &str, file: &str) -> SourceFrame {
        SourceFrame {
            function: Some(function.into()),
            file: Some(file.into()),
            line: Some(1),
        }
    }

    #[test]
    fn symbols_lose_their_hashes() {
        for (symbol, expected) in [
            ("_ZN3app4main17h0123456789abcdefE", "app::main"),
            ("_ZN3app4main17h0123456789abcdefE.llvm.1234", "app::main"),
            ("_RNvCs1234_3app4main", "app::main"),
            ("malloc", "malloc"),
        ] {
            assert_eq!(&*demangle(symbol.as_bytes()), expected);
        }
    }

    #[test]
    fn a_symbol_of_mach_o_is_spelt_as_in_the_source() {
        for (symbol, expected) in [
            ("_main", "main"),
            ("__pthread_start", "_pthread_start"),
            ("start", "start"),
            ("__RNvMCs1234_3appNtB2_1B4main", "app::B::main"),
        ] {
            assert_eq!(&*demangle(without_underscore(symbol.as_bytes())), expected);
        }
    }

    #[test]
    fn both_schemes_spell_a_function_alike() {
        for (v0, legacy) in [
            ("<a::B>::f::<u8>::{closure#1}", "a::B::f::{{closure}}"),
            ("<a::B<fn() -> u8>>::f::<a::C<u8>>", "a::B<fn() -> u8>::f"),
            ("<a::B<u8> as a::T>::f::<u8>", "<a::B<u8> as a::T>::f"),
            ("<a::B as a::T<u8>>::f", "<a::B as a::T<u8>>::f"),
            ("<[a::B]>::to_vec", "<[a::B]>::to_vec"),
            ("a::größe::{closure#0}::g", "a::größe::{{closure}}::g"),
        ] {
            assert_eq!(as_legacy(v0), legacy);
        }
    }

    #[test]
    fn each_crate_is_known_wherever_cargo_keeps_it() {
        for (inspect, recorder, facade) in [
            ("tracker/inspect", "tracker/recorder", "tracker"),
            (
                "heaplens-inspect-1.0.0",
                "heaplens-recorder-1.0.0",
                "heaplens-1.0.0",
            ),
            ("heaplens-inspect", "heaplens-recorder", "heaplens"),
        ] {
            let this_file = format!("/src/{inspect}/src/debuginfo/frames.rs");
            let is_own =
                |file: String| source_path_beside(&this_file, &file) == Some("a/tracker.rs");
            assert!(is_own(format!("/src/{recorder}/src/a/tracker.rs")));
            assert!(is_own(format!("/src/{facade}/src/a/tracker.rs")));
            assert!(!is_own(format!("/src/{facade}/tests/app/src/a/tracker.rs")));
            assert!(!is_own("/src/app/src/a/tracker.rs".to_owned()));
        }
    }

    #[test]
    fn the_tracker_and_what_it_inlines_are_dropped() {
        let own_file = file!()
            .replace("inspect", "recorder")
            .replace("debuginfo", "record");
        let caller = frame("app::run<heaplens::record::Tracker>", "src/main.rs");
        for tracker in [
            frame(
                "<heaplens_recorder::record::Tracker<A> as GlobalAlloc>::alloc",
                "",
            ),
            frame("alloc<std::alloc::System>", &own_file),
        ] {
            let frames = [frame("core::ptr::read", "ptr.rs"), tracker, caller.clone()];
            assert_eq!(*without_tracker(&frames), frames[2..]);
        }
    }
}
