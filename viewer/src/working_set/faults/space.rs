//! What is at each address of one process.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use framehop::Unwinder as _;
use heaplens_analysis::model::stacks::{Location, StackId};
use heaplens_common::block_log::REGION_BYTES;
use heaplens_inspect::os::linux::units::page_bytes;
use rangemap::{RangeMap, RangeSet};

use super::stacks::Modules;
use crate::fault_profile::TargetKind;
use crate::working_set::events::Mapping;
use crate::working_set::processor::Unwinder;

/// What a fault touched.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Target {
    pub kind: TargetKind,
    pub name: Option<Arc<str>>,
    /// The stack that allocated the block.
    pub site: Option<StackId>,
}

impl Target {
    pub const fn of(kind: TargetKind) -> Self {
        Self {
            kind,
            name: None,
            site: None,
        }
    }

    pub fn block(site: StackId) -> Self {
        Self {
            site: Some(site),
            ..Self::of(TargetKind::Heap)
        }
    }

    fn named(kind: TargetKind, name: &OsStr) -> Self {
        Self {
            name: Some(name.to_string_lossy().into()),
            ..Self::of(kind)
        }
    }

    pub fn is_anonymous(&self) -> bool {
        *self == Self::of(TargetKind::Other)
    }
}

#[derive(Clone, Default)]
pub struct Space {
    mappings: RangeMap<u64, Target>,
    /// The index and the bias of each module, and `None` for other code.
    code: RangeMap<u64, Option<(u32, u64)>>,
    /// The writable segments of modules, whose zeroed statics are mapped without a file.
    statics: RangeMap<u64, Target>,
    /// The site of each large block, and its address, which keeps neighbours apart.
    blocks: RangeMap<u64, (StackId, u64)>,
    /// Where the allocator has put small blocks.
    heap: RangeSet<u64>,
    pub unwinder: Unwinder<Arc<[u8]>>,
}

impl Space {
    pub fn map(&mut self, mapping: &Mapping, modules: &mut Modules) {
        let (addresses, name) = (mapping.addresses.clone(), &*mapping.name);
        if addresses.is_empty() {
            return;
        }
        let target = match name.as_bytes() {
            b"[heap]" => Target::of(TargetKind::Heap),
            b"[stack]" => Target::of(TargetKind::Stack),
            b"//anon" => Target::of(TargetKind::Other),
            // How the kernel names shared anonymous memory.
            b"/dev/zero (deleted)" => Target::named(TargetKind::Other, "[shared]".as_ref()),
            [b'/', ..] if mapping.is_code => Target::named(TargetKind::Code, name),
            [b'/', ..] => Target::named(TargetKind::File, name),
            _ => Target::named(TargetKind::Other, name),
        };
        self.code.remove(addresses.clone());
        if mapping.is_code {
            let is_file = target.kind == TargetKind::Code;
            let module = is_file.then(|| self.load(mapping, modules)).flatten();
            self.code.insert(addresses.clone(), module);
        }
        self.mappings.insert(addresses, target);
    }

    fn load(&mut self, mapping: &Mapping, modules: &mut Modules) -> Option<(u32, u64)> {
        let module = modules.at(mapping.name.as_ref())?;
        let Range { start, end } = mapping.addresses;
        let offsets = mapping.file_offset..mapping.file_offset + (end - start);
        let code = module.segments.iter().find(|segment| {
            let len = segment.addresses.end - segment.addresses.start;
            segment.is_code
                && segment.file_offset < offsets.end
                && offsets.start < segment.file_offset + len
        })?;
        let file_start = start.wrapping_sub(offsets.start);
        let bias = file_start
            .wrapping_add(code.file_offset)
            .wrapping_sub(code.addresses.start);
        let loaded =
            |range: &Range<u64>| range.start.wrapping_add(bias)..range.end.wrapping_add(bias);
        let last = loaded(&module.segments.last()?.addresses);
        let last = last.start..last.end.checked_next_multiple_of(page_bytes())?;
        if !last.is_empty() {
            self.statics
                .insert(last, Target::named(TargetKind::File, &mapping.name));
        }
        let code = loaded(&code.addresses);
        self.unwinder.remove_module(code.start);
        let tables = module.unwind_tables.clone();
        self.unwinder
            .add_module(framehop::Module::new(String::new(), code, bias, tables));
        Some((module.index, bias))
    }

    pub fn allocate(&mut self, address: u64, size: u64, site: StackId) {
        if let Some(end) = address.checked_add(size).filter(|_| size > 0) {
            self.blocks.insert(address..end, (site, address));
        }
    }

    pub fn add_heap_region(&mut self, address: u64) {
        let start = address / REGION_BYTES * REGION_BYTES;
        self.heap.insert(start..start.saturating_add(REGION_BYTES));
    }

    pub fn free(&mut self, address: u64) {
        if let Some((block, _)) = self.blocks.get_key_value(&address) {
            self.blocks.remove(block.clone());
        }
    }

    /// `stack` is what is known of the faulting thread's, which is an anonymous mapping like any.
    pub fn target(&self, address: u64, stack: &Range<u64>) -> Target {
        if let Some(&(site, _)) = self.blocks.get(&address) {
            return Target::block(site);
        }
        match (self.mappings.get(&address), self.statics.get(&address)) {
            (Some(mapped), _) if mapped.name.is_some() => mapped.clone(),
            _ if stack.contains(&address) => Target::of(TargetKind::Stack),
            (_, Some(module)) => module.clone(),
            _ if self.heap.contains(&address) => Target::of(TargetKind::Heap),
            (mapped, None) => mapped.cloned().unwrap_or(Target::of(TargetKind::Other)),
        }
    }

    /// The same in every process, as it is relative to its module. `None` if there is no code.
    pub fn location(&self, return_address: u64) -> Option<Location> {
        let module = *self.code.get(&return_address.checked_sub(1)?)?;
        Some(Location::Code {
            module: module.map(|(index, _)| index),
            address: return_address.wrapping_sub(module.map_or(0, |(_, bias)| bias)),
        })
    }
}
