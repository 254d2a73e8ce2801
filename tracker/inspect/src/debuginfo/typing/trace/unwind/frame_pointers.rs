//! Rules for macOS on arm64, where every function that calls another keeps a frame pointer. That
//! points to its *record*: the caller's frame pointer and the return address.

use std::ops::Range;

use gimli::{Register, RegisterRule};
use heaplens_analysis::model::image::LoadedModule;

use super::{Frame, Pages, Rule, arch, is_at_system_call};

/// Callers beyond this are scanned as words, with no names. Each has the unnamed values of all others.
pub(super) const MAX_FRAMES: usize = 256;

const FRAME_POINTER: u16 = 29;
/// Where a function saves up to 18 registers, from its record.
const SAVED: Range<i64> = if cfg!(target_os = "macos") {
    -144..0
} else {
    -64..96
};

#[derive(Default)]
pub(super) struct Tables {}

impl Tables {
    /// A register of the caller's is as the frame has it, or in one of the words beside the record.
    pub fn unnamed_values(frame: &Frame, pages: &mut Pages) -> Vec<u64> {
        let record = frame.register(FRAME_POINTER).unwrap_or(0);
        let saved = pages.window(
            record.wrapping_add_signed(SAVED.start),
            SAVED.end.abs_diff(SAVED.start),
        );
        let kept = arch::CALLEE_SAVED
            .iter()
            .filter_map(|&number| frame.register(number));
        let mut values: Vec<_> = kept.chain(saved.words).collect();
        values.extend(&frame.unnamed_values);
        values.sort_unstable();
        values.dedup();
        values
    }

    pub fn rule(
        &mut self,
        _: &LoadedModule,
        instruction: u64,
        is_innermost: bool,
        pages: &mut Pages,
    ) -> Option<Rule> {
        // A function that only makes a system call has no record. Any other leaf hides its caller,
        // whose frame is then scanned as words.
        if is_innermost && cfg!(target_os = "macos") && is_at_system_call(instruction, pages) {
            return Some(Rule {
                function: None,
                top_register: arch::STACK_POINTER,
                top_offset: 0,
                saved: Vec::new(),
            });
        }
        let mut saved = vec![
            (Register(FRAME_POINTER), RegisterRule::Offset(-16)),
            (Register(arch::RETURN_ADDRESS), RegisterRule::Offset(-8)),
        ];
        let others = arch::CALLEE_SAVED
            .iter()
            .filter(|&&number| number != FRAME_POINTER);
        saved.extend(others.map(|&number| (Register(number), RegisterRule::Undefined)));
        Some(Rule {
            function: None,
            top_register: FRAME_POINTER,
            top_offset: 16,
            saved,
        })
    }
}
