//! Tidying the frames of one address.

use std::sync::Arc;

use crate::model::names::SourceFrame;

/// A legacy or v0 Rust symbol as a path without hashes, and any other name as it is.
pub(super) fn demangle(symbol: &[u8]) -> Arc<str> {
    let symbol = String::from_utf8_lossy(symbol);
    match rustc_demangle::try_demangle(&symbol) {
        Ok(path) if symbol.starts_with("_R") => as_legacy(&format!("{path:#}")).into(),
        Ok(path) => format!("{path:#}").into(),
        Err(_) => symbol.into(),
    }
}

/// Spells a path of the v0 scheme, Rust's default from 1.97 on, as the older scheme does, so that
/// suppressions and comparisons of snapshots outlast an upgrade: `<a::B>::f::<u8>::{closure#0}` is
/// `a::B::f::{{closure}}`.
fn as_legacy(path: &str) -> String {
    let (mut plain, mut rest) = (String::new(), path);
    if let Some((qualifier, after)) = split_brackets(path) {
        let inside = &qualifier[1..qualifier.len() - 1];
        let name = inside.split('<').next().unwrap_or_default();
        let is_type = name.contains("::")
            && name
                .chars()
                .all(|it| it.is_alphanumeric() || "_:".contains(it));
        let arguments = split_brackets(&inside[name.len()..]);
        let is_inherent = is_type && arguments.is_none_or(|it| it.1.is_empty());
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
        all + "{{closure}}" + part.split_once('}').map_or(part, |it| it.1)
    })
}

/// If `text` starts with `<`, the part up to the matching `>`, and the rest.
fn split_brackets(text: &str) -> Option<(&str, &str)> {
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
    match frame.function.as_deref() {
        Some(function) if has_path(function) => {
            let function = function.trim_start_matches('<');
            function.starts_with("heaplens::record::") && !function.contains("::tests::")
        }
        _ => frame
            .file
            .as_deref()
            .and_then(own_source_path)
            .is_some_and(|path| path.starts_with("record")),
    }
}

/// With `debug = "line-tables-only"` an inlined call has a bare name such as `alloc<a::B>`.
pub(super) fn has_path(function: &str) -> bool {
    let before_generics = function.trim_start_matches('<').split('<').next();
    before_generics.is_some_and(|name| name.contains("::"))
}

/// The part of `file` below heaplens's `src` folder, if it is there.
pub(super) fn own_source_path(file: &str) -> Option<&str> {
    let this_file = file!();
    let source_folder = &this_file[..this_file.len() - "debuginfo/frames.rs".len()];
    file.rsplit_once(source_folder).map(|(_, below)| below)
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
    fn the_tracker_and_what_it_inlines_are_dropped() {
        let own_file = file!().replace("debuginfo", "record");
        let caller = frame("app::run<heaplens::record::Tracker>", "src/main.rs");
        for tracker in [
            frame("<heaplens::record::Tracker<A> as GlobalAlloc>::alloc", ""),
            frame("alloc<std::alloc::System>", &own_file),
        ] {
            let frames = [frame("core::ptr::read", "ptr.rs"), tracker, caller.clone()];
            assert_eq!(*without_tracker(&frames), frames[2..]);
        }
    }
}
