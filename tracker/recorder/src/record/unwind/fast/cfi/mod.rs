//! Runs a function's call frame instructions, following only the three values that a walk needs:
//! where the frame ends (DWARF's CFA), the return address and the frame pointer.

mod eh_frame;

use std::ops::Range;

use self::eh_frame::{Function, Missing, Reader};
use crate::record::modules::Module;
use crate::record::unwind::fast::recipe::{Kind, Recipe};

/// DWARF register numbers.
const FRAME_POINTER: u64 = if cfg!(target_arch = "x86_64") { 6 } else { 29 };
const STACK_POINTER: u64 = if cfg!(target_arch = "x86_64") { 7 } else { 31 };

/// # Safety
/// `module` stays loaded during the call.
pub unsafe fn recipe_in(module: &Module, address: usize) -> Recipe {
    match &module.unwind_table {
        // SAFETY: that is the module's `.eh_frame_hdr`.
        Some(header) => unsafe { recipe_at(address, header.start, &module.span) },
        None => Recipe::COMPLEX,
    }
}

/// # Safety
/// `header` is the `.eh_frame_hdr` of the loaded module at `span`.
unsafe fn recipe_at(address: usize, header: usize, span: &Range<usize>) -> Recipe {
    // SAFETY: `header` belongs to the module at `span`, which stays loaded during this call.
    let function = match unsafe { eh_frame::function_at(address, header, span) } {
        Ok(function) if !function.is_signal_trampoline => function,
        Ok(_) | Err(Missing::NoEntry) => return Recipe::UNKNOWN,
        Err(Missing::Unsupported) => return Recipe::COMPLEX,
    };
    let common = function.common_instructions;
    run(&function, common, Row::START, usize::MAX)
        .and_then(|initial| run(&function, function.instructions, initial, address))
        .and_then(Row::recipe)
        .unwrap_or(Recipe::COMPLEX)
}

/// Where the caller's value of a register is.
#[derive(Clone, Copy, PartialEq)]
enum Saved {
    Unchanged,
    Undefined,
    /// At this offset from the frame's end.
    At(i32),
    Elsewhere,
}

#[derive(Clone, Copy)]
struct Row {
    /// The frame ends at this register plus `offset`; `EXPRESSION` if at no such place.
    base: u16,
    offset: i64,
    return_address: Saved,
    frame_pointer: Saved,
    stack_pointer: Saved,
}

const EXPRESSION: u16 = u16::MAX;
/// Compilers remember one state at a time.
const MAX_REMEMBERED: usize = 4;

impl Row {
    const START: Self = Self {
        base: EXPRESSION,
        offset: 0,
        return_address: Saved::Unchanged,
        frame_pointer: Saved::Unchanged,
        stack_pointer: Saved::Unchanged,
    };

    fn register(&mut self, register: u64, function: &Function) -> Option<&mut Saved> {
        match register {
            FRAME_POINTER => Some(&mut self.frame_pointer),
            STACK_POINTER => Some(&mut self.stack_pointer),
            _ if register == function.return_address_register => Some(&mut self.return_address),
            _ => None,
        }
    }

    fn recipe(self) -> Option<Recipe> {
        let depth_of = |saved| match saved {
            Saved::At(offset) if offset < 0 && offset % 8 == 0 => {
                offset.unsigned_abs().try_into().ok()
            }
            _ => None,
        };
        let kind = match u64::from(self.base) {
            _ if self.return_address == Saved::Undefined => {
                return Some(Recipe::only(Kind::Outermost));
            }
            _ if self.stack_pointer != Saved::Unchanged => return None,
            STACK_POINTER => Kind::FromStackPointer,
            FRAME_POINTER => Kind::FromFramePointer,
            _ => return None,
        };
        let recipe = Recipe {
            kind,
            size: self.offset.try_into().ok()?,
            return_address_depth: depth_of(self.return_address)?,
            frame_pointer_depth: match self.frame_pointer {
                Saved::Unchanged => 0,
                saved => depth_of(saved)?,
            },
        };
        (kind == Kind::FromFramePointer || recipe.size as usize >= recipe.reach()).then_some(recipe)
    }
}

/// The row that holds at `address`, or `None` after an instruction that makes no sense.
fn run(function: &Function, mut code: Reader, mut initial: Row, address: usize) -> Option<Row> {
    let mut row = initial;
    let (mut remembered, mut remembered_count) = ([initial; MAX_REMEMBERED], 0);
    let mut location = function.start;
    let scaled = |factored: i64| factored.wrapping_mul(function.data_alignment);
    let at = |factored| i32::try_from(scaled(factored)).map_or(Saved::Elsewhere, Saved::At);
    let base = |register: u64| register.try_into().unwrap_or(EXPRESSION);
    while !code.is_empty() && location <= address {
        let opcode = code.byte();
        let operand = (opcode & 0x3f) as u64;
        let mut advance = 0;
        // The register whose rule changes, and the new rule; `None` restores the initial one.
        let mut change = None;
        match opcode {
            0x40..=0x7f => advance = operand, // advance_loc
            0x02..=0x04 => advance = code.unsigned(1 << (opcode - 2)), // advance_loc1, 2, 4
            0x01 => location = code.pointer(function.pointer_encoding), // set_loc
            0x80..=0xbf => change = Some((operand, Some(at(code.uleb() as i64)))), // offset
            0x05 => change = Some((code.uleb(), Some(at(code.uleb() as i64)))), // offset_extended
            0x11 => change = Some((code.uleb(), Some(at(code.sleb())))), // offset_extended_sf
            0xc0..=0xff => change = Some((operand, None)), // restore
            0x06 => change = Some((code.uleb(), None)), // restore_extended
            0x07 => change = Some((code.uleb(), Some(Saved::Undefined))), // undefined
            0x08 => change = Some((code.uleb(), Some(Saved::Unchanged))), // same_value
            // register, val_offset, val_offset_sf
            0x09 | 0x14 | 0x15 => {
                change = Some((code.uleb(), Some(Saved::Elsewhere)));
                code.uleb();
            }
            // expression, val_expression
            0x10 | 0x16 => {
                change = Some((code.uleb(), Some(Saved::Elsewhere)));
                code.block();
            }
            // remember_state
            0x0a => {
                *remembered.get_mut(remembered_count)? = row;
                remembered_count += 1;
            }
            // restore_state
            0x0b => {
                remembered_count = remembered_count.checked_sub(1)?;
                row = remembered[remembered_count];
            }
            0x0c => (row.base, row.offset) = (base(code.uleb()), code.uleb() as i64), // def_cfa
            0x12 => (row.base, row.offset) = (base(code.uleb()), scaled(code.sleb())), // def_cfa_sf
            0x0d => row.base = base(code.uleb()), // def_cfa_register
            0x0e => row.offset = code.uleb() as i64, // def_cfa_offset
            0x13 => row.offset = scaled(code.sleb()), // def_cfa_offset_sf
            // def_cfa_expression
            0x0f => {
                row.base = EXPRESSION;
                code.block();
            }
            0x2e => _ = code.uleb(), // GNU_args_size
            0x00 | 0x2c | 0x2d => {} // nop, and whether the return address is signed
            _ => return None,
        }
        if advance != 0 {
            location =
                location.saturating_add(advance.wrapping_mul(function.code_alignment) as usize);
        }
        if let Some((register, saved)) = change
            && let Some(rule) = row.register(register, function)
        {
            *rule = saved.unwrap_or(*initial.register(register, function)?);
        }
    }
    (!code.has_failed).then_some(row)
}

#[cfg(test)]
mod tests;
