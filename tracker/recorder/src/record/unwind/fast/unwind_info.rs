//! Recipes from the unwind tables of Windows.

use super::recipe::{Kind, Recipe};
use crate::os::windows::unwind_info::{self, FRAME_POINTER, Frame, Missing, STACK_POINTER};
use crate::record::modules::Module;

/// # Safety
/// `module` stays loaded during the call.
pub unsafe fn recipe_in(module: &Module, address: usize) -> Recipe {
    let Some(table) = &module.unwind_table else {
        return Recipe::UNKNOWN;
    };
    let mut read = |offset: u32| {
        let place = (module.bias + offset as usize) as *const u32;
        // SAFETY: it is inside the module, where its own tables lead, as the system's unwinder does.
        (offset as usize + 4 <= module.span.len()).then(|| unsafe { place.read_unaligned() })
    };
    let offset = |address: usize| (address - module.bias) as u32;
    let table = offset(table.start)..offset(table.end);
    match unwind_info::frame_at(&mut read, table, offset(address)) {
        Ok(frame) => recipe(&frame).unwrap_or(Recipe::COMPLEX),
        Err(Missing::NoEntry) => Recipe::UNKNOWN,
        Err(Missing::Unsupported) => Recipe::COMPLEX,
    }
}

fn recipe(frame: &Frame) -> Option<Recipe> {
    let recipe = Recipe {
        kind: match frame.base {
            STACK_POINTER => Kind::FromStackPointer,
            FRAME_POINTER => Kind::FromFramePointer,
            _ => return None,
        },
        size: frame.size.try_into().ok()?,
        return_address_depth: 8,
        frame_pointer_depth: match frame.saved[FRAME_POINTER as usize] {
            None => 0,
            Some(offset @ ..0) => offset.unsigned_abs().try_into().ok()?,
            // It is in the caller's frame, in the room for the arguments.
            Some(_) => return None,
        },
    };
    (recipe.kind == Kind::FromFramePointer || recipe.size as usize >= recipe.reach())
        .then_some(recipe)
}
