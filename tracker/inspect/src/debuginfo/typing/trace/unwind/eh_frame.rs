//! Rules from `.eh_frame`.

use std::collections::HashMap;

use gimli::{BaseAddresses, CfaRule, EhFrame, EhFrameHdr, NativeEndian, UnwindSection};
use heaplens_analysis::model::image::LoadedModule;

use super::{Frame, Pages, Rule};

/// Callers beyond this are scanned as words, with no names.
pub(super) const MAX_FRAMES: usize = 4096;
/// More than any real `.eh_frame`, so that a damaged table cannot ask for a huge buffer.
const MAX_TABLE_SIZE: u64 = 1 << 30;
const VENDOR: gimli::Vendor = if cfg!(target_arch = "aarch64") {
    gimli::Vendor::AArch64
} else {
    gimli::Vendor::Default
};

#[derive(Default)]
pub(super) struct Tables {
    /// Copies of `.eh_frame_hdr` and of as much of `.eh_frame` as has been needed, by address.
    copies: HashMap<u64, Vec<u8>>,
}

impl Tables {
    /// Empty: the tables say where each register is saved.
    pub fn unnamed_values(_: &Frame, _: &mut Pages) -> Vec<u64> {
        Vec::new()
    }

    pub fn rule(
        &mut self,
        module: &LoadedModule,
        instruction: u64,
        _is_innermost: bool,
        pages: &mut Pages,
    ) -> Option<Rule> {
        let header = module.unwind_table.clone()?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(header.start);
        let header = EhFrameHdr::new(self.copy(header.start, header.end, pages)?, NativeEndian);
        let header = header.parse(&bases, 8).ok()?;
        let start = header.eh_frame_ptr().direct().ok()?;
        let entry = header.table()?.lookup(instruction, &bases).ok()?;
        let entry = entry.direct().ok()?;

        // An entry starts with its length, and refers only to what comes before it.
        let end = entry + 4 + (pages.word(entry)? & u64::from(u32::MAX));
        let mut table = EhFrame::new(self.copy(start, end, pages)?, NativeEndian);
        table.set_vendor(VENDOR);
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
            function: Some(entry.initial_address()),
            top_register: register.0,
            top_offset: offset,
            saved: row.registers().cloned().collect(),
        })
    }

    fn copy(&mut self, start: u64, end: u64, pages: &Pages) -> Option<&[u8]> {
        let len = end.checked_sub(start).filter(|&len| len < MAX_TABLE_SIZE)? as usize;
        let copy = self.copies.entry(start).or_default();
        let copied = copy.len();
        if copied < len {
            let mut more = vec![0; len - copied];
            let readable = pages.memory.read(start + copied as u64, &mut more);
            copy.extend_from_slice(&more[..readable]);
        }
        copy.get(..len)
    }
}
