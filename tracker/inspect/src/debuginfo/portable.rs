//! Names from the platform's own symboliser, where the binary is not ELF.

use heaplens_analysis::model::names::SourceFrame;

use super::frames::demangle;

/// The frames of the call before `return_address`, innermost first.
pub(super) fn frames(return_address: u64) -> Vec<SourceFrame> {
    let mut frames = Vec::new();
    let address = std::ptr::without_provenance_mut(return_address as usize);
    backtrace::resolve(address, |symbol| {
        frames.push(SourceFrame {
            function: symbol.name().map(|name| demangle(name.as_bytes())),
            file: symbol.filename().map(|file| file.to_string_lossy().into()),
            line: symbol.lineno().filter(|&line| line != 0),
        });
    });
    frames
}
