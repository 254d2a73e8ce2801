//! Names from the system's symboliser, which on Windows reads the PDB files of MSVC.

use super::frames::split_brackets;

/// The frames of the call before a return address, innermost first.
#[cfg(not(target_os = "linux"))]
pub(super) fn frames_at(address: u64) -> Vec<heaplens_analysis::model::names::SourceFrame> {
    use super::frames::{demangle, without_underscore};

    let mut frames = Vec::new();
    backtrace::resolve(
        std::ptr::without_provenance_mut(address as usize),
        |symbol| {
            let mut name = symbol.name().map(|name| name.as_bytes());
            // Without a file, the name is the symbol table's.
            if cfg!(target_vendor = "apple") && symbol.filename().is_none() {
                name = name.map(without_underscore);
            }
            let name = name.map(demangle);
            frames.push(heaplens_analysis::model::names::SourceFrame {
                function: match name {
                    Some(name) if cfg!(target_env = "msvc") => Some(from_pdb(&name).into()),
                    name => name,
                },
                file: symbol.filename().map(|file| file.to_string_lossy().into()),
                line: symbol.lineno().filter(|&line| line != 0),
            });
        },
    );
    frames
}

/// Spells a function of a PDB file as a symbol would, as far as that can be done: it has only a number
/// for the `impl` of a trait. `a::impl$0::f::closure$1<u8>` is `a::impl$0::f::{{closure}}`.
fn from_pdb(name: &str) -> String {
    // An enum's methods are in a namespace that wraps its path.
    if let Some((inside, rest)) = name.strip_prefix("enum2$").and_then(split_brackets) {
        return from_pdb(&[inside[1..inside.len() - 1].trim_end(), rest].concat());
    }
    let (mut plain, mut rest) = (String::new(), name);
    while let Some(at) = rest.find('<').filter(|&at| at > 0)
        && let Some((_, after)) = split_brackets(&rest[at..])
    {
        plain += &rest[..at];
        rest = after;
    }
    plain += rest;
    let is_closure = |segment: &str| {
        let kind = segment.split_once('$').map(|(kind, _)| kind);
        matches!(
            kind,
            Some("closure" | "async_fn" | "async_block" | "async_closure")
        )
    };
    let segments = plain.split("::");
    let segments = segments.map(|part| {
        if is_closure(part) {
            "{{closure}}"
        } else {
            part
        }
    });
    segments.collect::<Vec<_>>().join("::")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_of_a_pdb_is_spelt_like_a_symbol() {
        for (in_pdb, expected) in [
            ("app::adds::closure$0", "app::adds::{{closure}}"),
            (
                "app::impl$3::run::async_fn$0<u8>",
                "app::impl$3::run::{{closure}}",
            ),
            (
                "alloc::vec::Vec<u8,alloc::alloc::Global>::push<u8,alloc::alloc::Global>",
                "alloc::vec::Vec::push",
            ),
            (
                "enum2$<core::option::Option<ref$<str$> > >::map<ref$<str$>,app::f::closure_env$0>",
                "core::option::Option::map",
            ),
            ("<app::A as app::B>::f", "<app::A as app::B>::f"),
            ("operator<", "operator<"),
        ] {
            assert_eq!(super::from_pdb(in_pdb), expected);
        }
    }
}
