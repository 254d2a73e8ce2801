//! Rules from the unwind tables of Windows.

use gimli::{Register, RegisterRule};
use heaplens_analysis::model::image::LoadedModule;

use super::{Frame, Pages, Rule, arch};
use crate::os::windows::unwind_info::{self, FIRST_VECTOR, Missing};

/// Callers beyond this are scanned as words, with no names.
pub(super) const MAX_FRAMES: usize = 4096;

/// By the tables' number of a general register, DWARF's.
const GENERAL: [u16; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
const XMM0: u16 = 17;
const UPPER_HALF: u16 = 100;

#[derive(Default)]
pub(super) struct Tables {}

impl Tables {
    /// Empty: the tables say where each register is saved.
    pub fn unnamed_values(_: &Frame, _: &mut Pages) -> Vec<u64> {
        Vec::new()
    }

    pub fn rule(
        &mut self,
        module: &LoadedModule,
        instruction: u64,
        is_innermost: bool,
        pages: &mut Pages,
    ) -> Option<Rule> {
        let (start, table) = (module.module.bias, module.unwind_table.as_ref()?);
        let offset = |address: u64| (address - start) as u32;
        let mut read = |offset: u32| {
            let window = pages.window(start + u64::from(offset), 4);
            (!window.has_holes).then(|| window.read(start + u64::from(offset), 4) as u32)
        };
        let table = offset(table.start)..offset(table.end);
        let mut rule = Rule {
            function: None,
            top_register: arch::STACK_POINTER,
            top_offset: 8,
            saved: vec![(Register(arch::RETURN_ADDRESS), RegisterRule::Offset(-8))],
        };
        let frame = match unwind_info::frame_at(&mut read, table, offset(instruction)) {
            Ok(frame) => frame,
            Err(Missing::NoEntry) if is_innermost => return Some(rule),
            Err(_) => return None,
        };
        if is_innermost && frame.size != 8 && may_be_in_epilogue(instruction, pages) {
            return None;
        }
        rule.function = Some(start + u64::from(frame.function));
        (rule.top_register, rule.top_offset) = (GENERAL[frame.base as usize], frame.size);
        for (register, offset) in frame.saved.into_iter().enumerate() {
            let Some(offset) = offset.map(i64::from) else {
                continue;
            };
            let mut save = |number, offset| {
                rule.saved
                    .push((Register(number), RegisterRule::Offset(offset)))
            };
            match register.checked_sub(FIRST_VECTOR) {
                None => save(GENERAL[register], offset),
                Some(vector) => {
                    save(XMM0 + vector as u16, offset);
                    save(XMM0 + vector as u16 + UPPER_HALF, offset + 8);
                }
            }
        }
        Some(rule)
    }
}

/// The tables do not describe an epilogue, whose later instructions are `pop`, `ret` or `jmp`.
fn may_be_in_epilogue(instruction: u64, pages: &mut Pages) -> bool {
    let window = pages.window(instruction, 3);
    let code = match window.bytes(instruction, 3) {
        [0x40..=0x4f | 0xf2 | 0xf3, rest @ ..] => rest,
        code => code,
    };
    match code {
        [0xff, operand, ..] => operand >> 3 & 7 == 4,
        _ => matches!(code, [0x58..=0x5f | 0xc2 | 0xc3 | 0xe9 | 0xeb, ..]),
    }
}
