//! Unwinding a stopped thread from its registers, with the tables in the image.

#[cfg_attr(all(target_os = "linux", not(heaplens_as_macos)), path = "eh_frame.rs")]
#[cfg_attr(
    any(target_os = "macos", heaplens_as_macos),
    path = "frame_pointers.rs"
)]
#[cfg_attr(windows, path = "unwind_info.rs")]
mod tables;

use std::collections::HashMap;

use gimli::RegisterRule;
use heaplens_analysis::model::image::{RootAreas, StoppedThread};

use self::tables::{MAX_FRAMES, Tables};
use super::index::ADDRESS_MASK;
use super::pages::Pages;

/// macOS has one bit less of address space.
const CODE_MASK: u64 = ADDRESS_MASK >> cfg!(target_os = "macos") as u32;

#[cfg(target_arch = "x86_64")]
mod arch {
    pub const STACK_POINTER: u16 = 7;
    pub const RETURN_ADDRESS: u16 = 16;
    #[cfg(not(windows))]
    pub const CALLEE_SAVED: &[u16] = &[3, 6, 12, 13, 14, 15];
    /// From 23 on they are xmm6 to xmm15, whose upper halves have 100 more.
    #[cfg(windows)]
    pub const CALLEE_SAVED: &[u16] = &[
        3, 4, 5, 6, 12, 13, 14, 15, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 123, 124, 125, 126,
        127, 128, 129, 130, 131, 132,
    ];
}

#[cfg(target_arch = "aarch64")]
mod arch {
    pub const STACK_POINTER: u16 = 31;
    pub const RETURN_ADDRESS: u16 = 30;
    /// From 72 on they are d8 to d15.
    pub const CALLEE_SAVED: &[u16] = &[
        19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 72, 73, 74, 75, 76, 77, 78, 79,
    ];
}

/// Whether a thread is stopped at a system call, which has yet to restart or has just failed.
pub(super) fn is_at_system_call(instruction: u64, pages: &mut Pages) -> bool {
    // The instructions `syscall`, `svc #0x80` and `svc #0`.
    let call: &[u8] = if cfg!(target_arch = "x86_64") {
        &[0x0f, 0x05]
    } else if cfg!(target_os = "macos") {
        &[0x01, 0x10, 0x00, 0xd4]
    } else {
        &[0x01, 0x00, 0x00, 0xd4]
    };
    let len = call.len() as u64;
    let start = instruction.saturating_sub(len);
    let code = pages.window(start, 2 * len);
    let mut instructions = code.bytes(start, 2 * len).chunks(call.len());
    instructions.any(|instruction| instruction == call)
}

/// Those of a thread's vector registers that a call preserves.
pub(super) fn preserved_vectors(words: &[u64]) -> &[u64] {
    if cfg!(target_arch = "aarch64") {
        words
    } else if cfg!(windows) {
        words.get(2 * 6..2 * 16).unwrap_or_default()
    } else {
        &[]
    }
}

#[derive(Default)]
pub(super) struct Frame {
    /// An address within the instruction that is running, or within the call.
    pub instruction: u64,
    /// By DWARF number, those whose values in this frame are known.
    pub registers: Vec<(u16, u64)>,
    /// What may be the values of its other registers, where no table tells which word is which.
    unnamed_values: Vec<u64>,
    /// The stack pointer before the call to this function, unless unwinding ended here.
    pub top: Option<u64>,
    /// Where its function starts, if there is a table for it.
    pub function: Option<u64>,
}

impl Frame {
    pub fn register(&self, number: u16) -> Option<u64> {
        let found = self.registers.iter().find(|(known, _)| *known == number);
        found.map(|&(_, value)| value)
    }

    pub fn register_values(&self) -> impl Iterator<Item = u64> {
        let named = self.registers.iter().map(|&(_, value)| value);
        named.chain(self.unnamed_values.iter().copied())
    }

    /// The stack pointer.
    pub fn bottom(&self) -> u64 {
        self.register(arch::STACK_POINTER).unwrap_or(0)
    }
}

/// How to get from a frame to its caller's.
struct Rule {
    function: Option<u64>,
    top_register: u16,
    top_offset: i64,
    saved: Vec<(gimli::Register, RegisterRule<usize>)>,
}

pub(super) struct Unwinder<'a> {
    areas: &'a RootAreas,
    tables: Tables,
    /// By instruction, and whether it is the one that a thread has stopped at.
    rules: HashMap<(u64, bool), Option<Rule>>,
}

impl<'a> Unwinder<'a> {
    pub fn new(areas: &'a RootAreas) -> Self {
        Self {
            areas,
            tables: Tables::default(),
            rules: HashMap::new(),
        }
    }

    /// Innermost first, and never empty. Ends early at a signal frame or a missing table.
    pub fn frames(&mut self, thread: &StoppedThread, pages: &mut Pages) -> Vec<Frame> {
        let mut frames = Vec::new();
        let mut next = Some(Frame {
            instruction: thread.instruction_pointer,
            registers: std::iter::zip(0.., thread.registers.iter().copied()).collect(),
            ..Frame::default()
        });
        while let Some(mut frame) = next {
            next = self
                .caller(&mut frame, frames.is_empty(), pages)
                .filter(|caller| {
                    let moves_outward = caller.bottom() > frame.bottom() || frames.is_empty();
                    let is_on_stack = thread
                        .stacks
                        .iter()
                        .any(|stack| stack.contains(&caller.bottom()));
                    moves_outward && is_on_stack && frames.len() < MAX_FRAMES
                });
            frames.push(frame);
        }
        frames
    }

    fn caller(
        &mut self,
        frame: &mut Frame,
        is_innermost: bool,
        pages: &mut Pages,
    ) -> Option<Frame> {
        let instruction = frame.instruction;
        let rule = self
            .rules
            .entry((instruction, is_innermost))
            .or_insert_with(|| {
                let mut modules = self.areas.modules.iter();
                let module = modules.find(|module| module.has_code_at(instruction))?;
                self.tables.rule(module, instruction, is_innermost, pages)
            });
        let rule = rule.as_ref()?;
        let base = frame.register(rule.top_register)?;
        let top = base.checked_add_signed(rule.top_offset)?;
        (frame.top, frame.function) = (Some(top), rule.function);
        let unnamed_values = Tables::unnamed_values(frame, pages);

        let mut restore = |number: u16| match rule.saved.iter().find(|rule| rule.0.0 == number) {
            None | Some((_, RegisterRule::SameValue)) => Ok(frame.register(number)),
            Some(&(_, RegisterRule::Offset(offset))) => {
                Ok(Some(pages.word(top.wrapping_add_signed(offset)).ok_or(())?))
            }
            Some((_, RegisterRule::Register(other))) => Ok(frame.register(other.0)),
            Some((_, RegisterRule::Undefined)) if !unnamed_values.is_empty() => Ok(None),
            // A caller whose saved register cannot be found must not replace this frame as a root.
            Some(_) => Err(()),
        };
        // The mask also takes off a pointer authentication code.
        let return_address = restore(arch::RETURN_ADDRESS).ok()?? & CODE_MASK;
        let mut registers = vec![(arch::STACK_POINTER, top)];
        for &number in arch::CALLEE_SAVED {
            registers.extend(restore(number).ok()?.map(|value| (number, value)));
        }
        Some(Frame {
            instruction: return_address.checked_sub(1)?,
            registers,
            unnamed_values,
            ..Frame::default()
        })
    }
}
