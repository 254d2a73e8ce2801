//! The built-in suppression: what the test harness keeps of a test's output.

use heaplens_analysis::frames::NamedFrame;
use heaplens_analysis::origin::Origin;
use heaplens_common::toolchain::functions::{WriteFmt, is_printing, write_fmt};

/// Whether a stack, innermost call first, allocated for `print!` or for a panic's message.
///
/// A pattern would not do: a `Display` implementation that leaks runs below `print!` too.
pub(crate) fn is_output_capture<'a>(frames: impl Iterator<Item = &'a NamedFrame>) -> bool {
    // Between `write_fmt` and its adapter are the formatters, which only passed the text on.
    let mut is_formatting = false;
    for frame in frames {
        let function = frame.source.function.as_deref().unwrap_or_default();
        if frame.origin > Origin::Std {
            if !is_formatting {
                return false;
            }
        } else if is_printing(function) {
            return true;
        } else if let Some(end) = write_fmt(function) {
            is_formatting = end == WriteFmt::Adapter;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use heaplens_analysis::model::names::SourceFrame;

    use super::*;

    fn is_output(functions: &[&str], io: &str) -> bool {
        let frame = |function: &&str| NamedFrame {
            id: 0,
            source: SourceFrame {
                function: Some(function.replace("IO", io).into()),
                ..SourceFrame::default()
            },
            origin: if function.contains("app::") {
                Origin::User
            } else {
                Origin::Std
            },
            module: None,
            offset: 0,
        };
        is_output_capture(functions.iter().map(frame).collect::<Vec<_>>().iter())
    }

    #[test]
    fn printing_is_told_from_a_formatters_own_block_in_whichever_crate_io_is() {
        let writing = [
            "<alloc::vec::Vec<u8> as IO::Write>::write_all",
            "<IO::default_write_fmt::Adapter<T> as core::fmt::Write>::write_str",
        ];
        let printing = [
            "<app::Order as core::fmt::Debug>::fmt",
            "core::fmt::write",
            "IO::default_write_fmt",
            "std::io::stdio::print_to_buffer_if_capture_used",
        ];
        let own_buffer = [&writing[..], &["core::fmt::write", "IO::default_write_fmt"]].concat();
        for io in ["std::io", "core::io::write", "alloc::io"] {
            assert!(is_output(&[&writing[..], &printing].concat(), io), "{io}");
            assert!(
                !is_output(&[&own_buffer[..], &printing].concat(), io),
                "{io}"
            );
            assert!(!is_output(&printing, io), "{io}");
        }
    }
}
