//! Unwinding a stopped thread from its registers, with the tables in the image.

use std::collections::HashMap;

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, NativeEndian, RegisterRule, UnwindSection,
};
use heaplens_analysis::model::image::{Memory, RootAreas, StoppedThread};

use super::index::ADDRESS_MASK;
use super::pages::Pages;

#[cfg(target_arch = "x86_64")]
mod arch {
    pub const STACK_POINTER: u16 = 7;
    pub const RETURN_ADDRESS: u16 = 16;
    pub const CALLEE_SAVED: &[u16] = &[3, 6, 12, 13, 14, 15];
    pub const VENDOR: gimli::Vendor = gimli::Vendor::Default;
}

#[cfg(target_arch = "aarch64")]
mod arch {
    pub const STACK_POINTER: u16 = 31;
    pub const RETURN_ADDRESS: u16 = 30;
    /// From 72 on they are d8 to d15.
    pub const CALLEE_SAVED: &[u16] = &[
        19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 72, 73, 74, 75, 76, 77, 78, 79,
    ];
    pub const VENDOR: gimli::Vendor = gimli::Vendor::AArch64;
}

/// Callers beyond this are scanned as words, with no names.
const MAX_FRAMES: usize = 4096;
/// More than any real `.eh_frame`, so that a damaged table cannot ask for a huge buffer.
const MAX_TABLE_SIZE: u64 = 1 << 30;

#[derive(Default)]
pub(super) struct Frame {
    /// An address within the instruction that is running, or within the call.
    pub instruction: u64,
    /// By DWARF number, those whose values in this frame are known.
    pub registers: Vec<(u16, u64)>,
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
        self.registers.iter().map(|&(_, value)| value)
    }

    /// The stack pointer.
    pub fn bottom(&self) -> u64 {
        self.register(arch::STACK_POINTER).unwrap_or(0)
    }
}

/// How to get from a frame to its caller's.
struct Rule {
    function: u64,
    top_register: u16,
    top_offset: i64,
    saved: Vec<(gimli::Register, RegisterRule<usize>)>,
}

pub(super) struct Unwinder<'a> {
    areas: &'a RootAreas,
    memory: &'a dyn Memory,
    /// Copies of `.eh_frame_hdr` and of as much of `.eh_frame` as has been needed, by address.
    copies: HashMap<u64, Vec<u8>>,
    rules: HashMap<u64, Option<Rule>>,
}

impl<'a> Unwinder<'a> {
    pub fn new(areas: &'a RootAreas, memory: &'a dyn Memory) -> Self {
        Self {
            areas,
            memory,
            copies: HashMap::new(),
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
            next = self.caller(&mut frame, pages).filter(|caller| {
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

    fn caller(&mut self, frame: &mut Frame, pages: &mut Pages) -> Option<Frame> {
        if !self.rules.contains_key(&frame.instruction) {
            let rule = self.read_rule(frame.instruction, pages);
            self.rules.insert(frame.instruction, rule);
        }
        let rule = self.rules[&frame.instruction].as_ref()?;
        let base = frame.register(rule.top_register)?;
        let top = base.checked_add_signed(rule.top_offset)?;
        (frame.top, frame.function) = (Some(top), Some(rule.function));

        let mut restore = |number: u16| match rule.saved.iter().find(|rule| rule.0.0 == number) {
            None | Some((_, RegisterRule::SameValue)) => Ok(frame.register(number)),
            Some(&(_, RegisterRule::Offset(offset))) => {
                Ok(Some(pages.word(top.wrapping_add_signed(offset)).ok_or(())?))
            }
            Some((_, RegisterRule::Register(other))) => Ok(frame.register(other.0)),
            // A caller whose saved register cannot be found must not replace this frame as a root.
            Some(_) => Err(()),
        };
        // The mask also takes off a pointer authentication code.
        let return_address = restore(arch::RETURN_ADDRESS).ok()?? & ADDRESS_MASK;
        let mut registers = vec![(arch::STACK_POINTER, top)];
        for &number in arch::CALLEE_SAVED {
            registers.extend(restore(number).ok()?.map(|value| (number, value)));
        }
        Some(Frame {
            instruction: return_address.checked_sub(1)?,
            registers,
            ..Frame::default()
        })
    }

    fn read_rule(&mut self, instruction: u64, pages: &mut Pages) -> Option<Rule> {
        let mut modules = self.areas.modules.iter();
        let module = modules.find(|module| module.has_code_at(instruction))?;
        let header = module.eh_frame_hdr.clone()?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(header.start);
        let header = EhFrameHdr::new(self.copy(header.start, header.end)?, NativeEndian);
        let header = header.parse(&bases, 8).ok()?;
        let start = header.eh_frame_ptr().direct().ok()?;
        let entry = header.table()?.lookup(instruction, &bases).ok()?;
        let entry = entry.direct().ok()?;

        // An entry starts with its length, and refers only to what comes before it.
        let end = entry + 4 + (pages.word(entry)? & u64::from(u32::MAX));
        let mut table = EhFrame::new(self.copy(start, end)?, NativeEndian);
        table.set_vendor(arch::VENDOR);
        let bases = bases.set_eh_frame(start);
        let offset = gimli::EhFrameOffset(entry.checked_sub(start)? as usize);
        let entry = table
            .fde_from_offset(&bases, offset, EhFrame::cie_from_offset)
            .ok()?;
        let mut context = Box::new(gimli::UnwindContext::new());
        let row = entry
            .unwind_info_for_address(&table, &bases, &mut context, instruction)
            .ok()?;
        let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else {
            return None;
        };

        (!entry.is_signal_trampoline()).then(|| Rule {
            function: entry.initial_address(),
            top_register: register.0,
            top_offset: offset,
            saved: row.registers().cloned().collect(),
        })
    }

    fn copy(&mut self, start: u64, end: u64) -> Option<&[u8]> {
        let len = end.checked_sub(start).filter(|&len| len < MAX_TABLE_SIZE)? as usize;
        let copy = self.copies.entry(start).or_default();
        let copied = copy.len();
        if copied < len {
            let mut more = vec![0; len - copied];
            let readable = self.memory.read(start + copied as u64, &mut more);
            copy.extend_from_slice(&more[..readable]);
        }
        copy.get(..len)
    }
}
