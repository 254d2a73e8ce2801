//! Compares our recipes with gimli's reading of every row of every loaded module.

use gimli::{
    CfaRule, CieOrFde, EhFrame, EhFrameHdr, NativeEndian, Register, RegisterRule, UnwindSection,
};

use super::*;
use crate::os::linux::objects;

fn expected(row: &gimli::UnwindTableRow<usize>, return_address: Register) -> Recipe {
    let rule = |register| {
        row.register(register)
            .filter(|rule| *rule != RegisterRule::SameValue)
    };
    if rule(return_address) == Some(RegisterRule::Undefined) {
        return Recipe::only(Kind::Outermost);
    }
    let &CfaRule::RegisterAndOffset {
        register,
        offset: size @ 0..,
    } = row.cfa()
    else {
        return Recipe::COMPLEX;
    };
    let kind = match register.0.into() {
        STACK_POINTER => Kind::FromStackPointer,
        FRAME_POINTER => Kind::FromFramePointer,
        _ => return Recipe::COMPLEX,
    };
    let frame_pointer_depth = match rule(Register(FRAME_POINTER as u16)) {
        None => 0,
        Some(RegisterRule::Offset(offset @ -0xffff..0)) => -offset as u16,
        _ => return Recipe::COMPLEX,
    };
    match (rule(return_address), rule(Register(STACK_POINTER as u16))) {
        // A function's last instructions can leave saved values below the stack pointer.
        (Some(RegisterRule::Offset(offset)), _)
            if kind == Kind::FromStackPointer
                && size < i64::from(frame_pointer_depth).max(-offset) =>
        {
            Recipe::COMPLEX
        }
        (Some(RegisterRule::Offset(offset @ -0xffff..0)), None) => Recipe {
            kind,
            size: size as u32,
            return_address_depth: -offset as u16,
            frame_pointer_depth,
        },
        _ => Recipe::COMPLEX,
    }
}

#[test]
fn recipes_agree_with_gimli_on_every_loaded_module() {
    let mut modules = Vec::new();
    objects::for_each(&mut |object, _| {
        modules.extend(object.unwind_table().map(|header| {
            let segments = object.segments(libc::PT_LOAD).map(|(range, _)| range);
            (header, object.span(), segments.collect::<Vec<_>>())
        }));
    });
    // SAFETY: the ranges lie in segments of modules that are never unloaded.
    let bytes = |range: Range<usize>| unsafe {
        std::slice::from_raw_parts(range.start as *const u8, range.len())
    };
    let mut seen = [0; 6];
    for (header, span, segments) in modules {
        let bases = gimli::BaseAddresses::default().set_eh_frame_hdr(header.start as u64);
        let index = EhFrameHdr::new(bytes(header.clone()), NativeEndian)
            .parse(&bases, 8)
            .unwrap();
        let start = index.eh_frame_ptr().direct().unwrap() as usize;
        let end = segments
            .iter()
            .find(|segment| segment.contains(&start))
            .unwrap()
            .end;
        let mut section = EhFrame::new(bytes(start..end), NativeEndian);
        if cfg!(target_arch = "aarch64") {
            section.set_vendor(gimli::Vendor::AArch64);
        }
        let bases = bases.set_eh_frame(start as u64);
        let (mut entries, mut context) = (section.entries(&bases), gimli::UnwindContext::new());
        // Some sections end without a terminator.
        while let Ok(Some(entry)) = entries.next() {
            let CieOrFde::Fde(fde) = entry else { continue };
            let fde = fde.parse(EhFrame::cie_from_offset).unwrap();
            let mut rows = fde.rows(&section, &bases, &mut context).unwrap();
            while let Ok(Some(row)) = rows.next_row() {
                let expected = if fde.is_signal_trampoline() {
                    Recipe::UNKNOWN
                } else {
                    expected(row, fde.cie().return_address_register())
                };
                let addresses = row.start_address() as usize..row.end_address() as usize;
                for address in [addresses.start, addresses.end - 1] {
                    if addresses.contains(&address) && span.contains(&address) {
                        // SAFETY: the module is loaded.
                        let recipe = unsafe { recipe_at(address, header.start, &span) };
                        assert_eq!(recipe, expected, "at {:#x}", address - span.start);
                        seen[recipe.kind as usize] += 1;
                    }
                }
            }
        }
    }
    assert!(
        seen[1] > 10_000 && seen[2] > 100 && seen[3] > 0 && seen[5] > 0,
        "{seen:?}"
    );
}
