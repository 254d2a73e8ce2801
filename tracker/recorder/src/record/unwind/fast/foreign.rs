//! Walking a stack whose extent is unknown: a coroutine's, a signal handler's, one that `stacker`
//! grew. The kernel is asked whether each page is readable.

use super::ENDS_AT_NULL_FRAME_POINTER;
use super::arch::{ADDRESS_BITS, read_slot};
use super::recipe::Kind;
use super::rules::RuleTable;
use crate::os::system::stack::is_readable;
use crate::record::modules::ModuleFinder;
use crate::record::stacks::Step;
use crate::record::unwind::frame_list::FrameList;

/// A walk goes down only from one stack to another, so this ends a loop of bad frames.
const MAX_STACK_SWITCHES: u32 = 1024;
const MIN_PAGE_BYTES: usize = 4096;

/// Adds the frames to `frames`, and a gap if it cannot reach the outermost.
///
/// # Safety
/// The registers are those of a frame on the calling thread's stack, at a call.
pub unsafe fn walk(
    frames: &mut FrameList,
    rules: &mut RuleTable,
    mut address: usize,
    mut sp: usize,
    mut fp: usize,
) {
    let mut modules = ModuleFinder::NEW;
    let mut known_page = (sp - 1) / MIN_PAGE_BYTES;
    let mut read = |frame_end: usize, depth: u16| {
        let slot = frame_end
            .checked_sub(depth as usize)
            .filter(|slot| slot.is_multiple_of(8))?;
        if slot / MIN_PAGE_BYTES != known_page && !is_readable(slot) {
            return None;
        }
        known_page = slot / MIN_PAGE_BYTES;
        // SAFETY: its page is readable.
        Some(unsafe { read_slot(slot) })
    };
    let mut switches = 0;
    while switches <= MAX_STACK_SWITCHES {
        // SAFETY: the address was read from this thread's stack.
        let rule = unsafe { rules.find_or_add(address, &mut modules) };
        let recipe = &rule.recipe;
        let module = rule.module();
        if !frames.push(Step { address, module }) {
            return;
        }
        let end = match recipe.kind {
            Kind::FromStackPointer => sp.wrapping_add(recipe.size as usize),
            Kind::FromFramePointer if ENDS_AT_NULL_FRAME_POINTER && fp == 0 => return,
            Kind::FromFramePointer => fp.wrapping_add(recipe.size as usize),
            Kind::Outermost | Kind::NoFrame => return,
            Kind::Unknown | Kind::Complex => break,
        };
        let Some(return_address) = read(end, recipe.return_address_depth) else {
            break;
        };
        if recipe.frame_pointer_depth != 0 {
            let Some(saved) = read(end, recipe.frame_pointer_depth) else {
                break;
            };
            fp = saved;
        }
        switches += u32::from(end <= sp);
        (address, sp) = (return_address & ADDRESS_BITS, end);
        if address == 0 {
            return;
        }
    }
    frames.push(Step::GAP);
}
