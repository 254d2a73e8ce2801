//! The one recipe of macOS on arm64, where every function that calls another keeps a frame pointer.
//! That points to the caller's, which the return address follows.

use super::recipe::{Kind, Recipe};
use crate::record::modules::Module;

/// # Safety
/// Always safe. It is `unsafe` to match the recipes that come from tables.
pub unsafe fn recipe_in(_: &Module, _: usize) -> Recipe {
    Recipe {
        kind: Kind::FromFramePointer,
        size: 16,
        return_address_depth: 8,
        frame_pointer_depth: 16,
    }
}
