//! The built-in suppression: what the test harness keeps of a test's output.

use crate::analysis::frames::NamedFrame;
use crate::analysis::origin::Origin;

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
        } else if function.contains("std::io::") && function.contains("write_fmt") {
            is_formatting = function.contains("write_fmt::Adapter");
        }
    }
    false
}

fn is_printing(function: &str) -> bool {
    [
        "print_to_buffer_if_capture_used",
        "std::io::stdio::_print",
        "std::io::stdio::_eprint",
        "std::panicking::default_hook",
    ]
    .iter()
    .any(|name| function.contains(name))
}
