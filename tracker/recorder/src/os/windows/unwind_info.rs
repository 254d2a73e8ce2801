//! The unwind tables of x86_64, which list the steps of each function's prologue, last one first.
//! <https://learn.microsoft.com/cpp/build/exception-handling-x64>
//!
//! The hook reads them in place and the tracer from an image, so memory comes through a closure.

use std::ops::Range;

/// The tables' numbers of registers.
pub const STACK_POINTER: u8 = 4;
pub const FRAME_POINTER: u8 = 5;
/// Here `xmm0` to `xmm15` follow the general registers.
pub const FIRST_VECTOR: usize = 16;

/// A function's start, its end and its steps, as offsets from the start of the module.
const ENTRY_BYTES: u32 = 12;
const IS_CHAINED: u32 = 4 << 3;
/// A damaged chain could be a loop.
const MAX_CHAIN: usize = 32;

/// The frame of a function at one instruction. The return address is its last word.
#[derive(Debug, PartialEq)]
pub struct Frame {
    /// Where the function starts in the module.
    pub function: u32,
    /// The frame ends at this register plus `size`.
    pub base: u8,
    pub size: i64,
    /// By register, the offset from the frame's end at which the caller's value is.
    pub saved: [Option<i32>; 32],
}

#[derive(Debug, PartialEq)]
pub enum Missing {
    /// Only a function that calls none, and has no frame, may have no entry.
    NoEntry,
    /// The frame is an interruption's, or the table cannot be read.
    Unsupported,
}

/// `read` gives the four bytes at an offset from the module's start, from where `table` and
/// `instruction` count too. The result is wrong in the middle of an epilogue.
pub fn frame_at(
    read: &mut dyn FnMut(u32) -> Option<u32>,
    table: Range<u32>,
    instruction: u32,
) -> Result<Frame, Missing> {
    let (mut low, mut high) = (0, table.len() as u32 / ENTRY_BYTES);
    while low < high {
        let middle = (low + high) / 2;
        let entry = table.start + middle * ENTRY_BYTES;
        let (start, end) = read(entry)
            .zip(read(entry + 4))
            .ok_or(Missing::Unsupported)?;
        if instruction < start {
            high = middle;
        } else if instruction >= end {
            low = middle + 1;
        } else {
            return undo_prologue(read, entry, instruction - start).ok_or(Missing::Unsupported);
        }
    }
    Err(Missing::NoEntry)
}

/// `done` is how many bytes of the function come before the instruction.
fn undo_prologue(
    read: &mut dyn FnMut(u32) -> Option<u32>,
    mut entry: u32,
    mut done: u32,
) -> Option<Frame> {
    // Heights count from the stack pointer after the prologue.
    let (mut height, mut saved) = (0i32, [None; 32]);
    // What is stored, and not pushed, counts from where the frame pointer was set, if it was.
    let (mut stored, mut stores_from) = (0u32, 0);
    let (mut base, mut base_height) = (STACK_POINTER, 0);
    for _ in 0..MAX_CHAIN {
        let (function, info) = (read(entry)?, read(entry + 8)?);
        let header = read(info).filter(|header| info % 4 == 0 && matches!(header & 7, 1 | 2))?;
        let (mut at, end) = (info + 4, info + 4 + (header >> 16 & 0xff) * 2);
        while at < end {
            // Its high half is the next slot, which may be an operand.
            let step = read(at)?;
            let (operation, register) = (step >> 8 & 15, (step >> 12 & 15) as usize);
            let (slots, operand) = match (operation, register) {
                (1, 0) | (4, _) => (2, (step >> 16) * 8),
                (8, _) => (2, (step >> 16) * 16),
                (1 | 5 | 9, _) => (3, read(at + 2)?),
                _ => (1, register as u32 * 8 + 8),
            };
            at += slots * 2;
            let operand = i32::try_from(operand).ok()?;
            match operation {
                // It describes an epilogue.
                6 => {}
                _ if step & 0xff > done => {}
                // push
                0 => (saved[register], height) = (Some(height), height.checked_add(8)?),
                // sub rsp
                1 | 2 => height = height.checked_add(operand)?,
                // lea of the frame pointer
                3 => {
                    (base, stores_from) = ((header >> 24 & 15) as u8, height);
                    base_height = i64::from(height) + i64::from(header >> 28) * 16;
                }
                // mov and movaps
                4 | 5 | 8 | 9 => {
                    let register = register + if operation >= 8 { FIRST_VECTOR } else { 0 };
                    saved[register] = Some(operand);
                    stored |= 1 << register;
                }
                _ => return None,
            }
        }
        if header & IS_CHAINED != 0 {
            (entry, done) = (end.next_multiple_of(4), u32::MAX);
            continue;
        }
        let end = height.checked_add(8)?;
        for (register, place) in saved.iter_mut().enumerate() {
            let from = if stored >> register & 1 != 0 {
                stores_from
            } else {
                0
            };
            *place = place.map(|height| height.wrapping_add(from).wrapping_sub(end));
        }
        return Some(Frame {
            function,
            base,
            size: i64::from(end) - base_height,
            saved,
        });
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    const RBX: usize = 3;

    /// Of a function from 0x100 to 0x200, whose steps are at 12.
    fn frame(info: &[u8], instruction: u32) -> Result<Frame, Missing> {
        let entry = [0x100u32, 0x200, 12].map(u32::to_le_bytes).concat();
        let module = [&entry, info, &[0; 4]].concat();
        let mut read = |at: u32| {
            Some(u32::from_le_bytes(
                *module.get(at as usize..)?.first_chunk()?,
            ))
        };
        frame_at(&mut read, 0..12, instruction)
    }

    #[test]
    fn only_the_steps_that_are_done_are_undone() {
        // push rbp; push rbx; sub rsp, 0x28
        let info = [1, 6, 3, 0, 6, 0x42, 2, 0x30, 1, 0x50];
        let sizes = [0x100, 0x101, 0x102, 0x150].map(|at| frame(&info, at).unwrap().size);
        assert_eq!(sizes, [8, 16, 24, 64]);
        let saved = frame(&info, 0x150).unwrap().saved;
        assert_eq!((saved[5], saved[RBX]), (Some(-16), Some(-24)));
        assert_eq!(frame(&info, 0x200), Err(Missing::NoEntry));
    }

    #[test]
    fn a_frame_pointer_is_the_base_wherever_it_points() {
        // push rbp; sub rsp, 0x1000; lea rbp, [rsp + 0x80]; movaps [rsp + 0x20], xmm6
        let info = [1, 22, 6, 0x85, 22, 0x68, 2, 0, 16, 3, 8, 1, 0, 2, 1, 0x50];
        let found = frame(&info, 0x150).unwrap();
        assert_eq!((found.base, found.size), (FRAME_POINTER, 0x1010 - 0x80));
        assert_eq!(found.saved[FIRST_VECTOR + 6], Some(0x20 - 0x1010));
    }

    #[test]
    fn a_chained_entry_adds_the_whole_prologue_of_its_function() {
        // mov [rsp + 0x30], rbx, in a function at 0x40 that starts with sub rsp, 0x28.
        let part = [0x21, 5, 2, 0, 5, 0x34, 6, 0];
        let function = [0x40u32, 0x100, 32].map(u32::to_le_bytes).concat();
        let info = [&part, &function[..], &[1, 4, 1, 0, 4, 0x42]].concat();
        let found = frame(&info, 0x110).unwrap();
        assert_eq!((found.function, found.size), (0x40, 0x30));
        assert_eq!(found.saved[RBX], Some(0));
        assert_eq!(frame(&info, 0x100).unwrap().size, 0x30);
    }
}
