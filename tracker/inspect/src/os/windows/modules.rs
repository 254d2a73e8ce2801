//! The loaded modules. Another thread may unload one meanwhile, so each is read through the kernel.

use std::ops::Range;

use heaplens_analysis::model::address_map::RegionKind;
use heaplens_analysis::model::image::LoadedModule;
use heaplens_analysis::model::stacks::Module;
use object::LittleEndian as LE;
use object::pe::{IMAGE_DIRECTORY_ENTRY_TLS, ImageTlsDirectory64};

use super::objects::{HEADER_BYTES, Object};
use super::{memory, regions};
use crate::os::interface::ReadWords;
use crate::os::module_path;

/// From a thread's environment block to the address of its table of blocks of thread-locals.
const TABLE_OFFSET: u64 = 0x58;
/// Each module starts at a multiple of this.
const ALIGNMENT: u64 = 64 << 10;

#[derive(Default)]
pub(crate) struct Modules {
    pub list: Vec<LoadedModule>,
    /// Where code and constants are, which no thread changes.
    pub constants: Vec<Range<u64>>,
    thread_locals: Vec<ThreadLocals>,
}

/// The block of thread-locals that each thread has for one module.
struct ThreadLocals {
    module: usize,
    /// Index into a thread's table of blocks.
    index: u64,
    size: u64,
}

impl Modules {
    pub fn loaded() -> Self {
        let mut starts = Vec::new();
        regions::for_each(&mut |region| {
            let start = region.range.start;
            let may_be_headers = region.permissions.starts_with(b"r--") && start % ALIGNMENT == 0;
            starts.extend((region.kind == RegionKind::Code && may_be_headers).then_some(start));
        });
        let (mut modules, mut page) = (Self::default(), vec![0; HEADER_BYTES]);
        for start in starts {
            if memory::read(start, &mut page)
                && let Some(object) = Object::parse(start as usize, &page)
            {
                modules.add(&object);
            }
        }
        modules
    }

    fn add(&mut self, object: &Object<'_>) {
        let wide = |range: Range<usize>| range.start as u64..range.end as u64;
        let is_executable = object.is_executable();
        self.thread_locals.extend(self.thread_locals_of(object));
        self.constants.push(wide(object.span()));
        self.list.push(LoadedModule {
            module: Module {
                path: object.with_path(|path| module_path(path, is_executable)),
                bias: object.bias as u64,
                is_executable,
                ..Module::default()
            },
            code: object.code().map(wide).collect(),
            data: object.data().map(wide).collect(),
            unwind_table: object.unwind_table().map(wide),
        });
    }

    fn thread_locals_of(&self, object: &Object<'_>) -> Option<ThreadLocals> {
        let (mut bytes, mut index) = ([0; size_of::<ImageTlsDirectory64>()], [0; 4]);
        let address = object.directory(IMAGE_DIRECTORY_ENTRY_TLS)?.start as u64;
        memory::read(address, &mut bytes).then_some(())?;
        let (directory, _) = object::pod::from_bytes::<ImageTlsDirectory64>(&bytes).ok()?;
        let place = directory.address_of_index.get(LE);
        let is_inside = object.span().contains(&(place as usize));
        (is_inside && memory::read(place, &mut index)).then_some(())?;
        let end = directory.end_address_of_raw_data.get(LE);
        let values = end.checked_sub(directory.start_address_of_raw_data.get(LE))?;
        Some(ThreadLocals {
            module: self.list.len(),
            index: u32::from_le_bytes(index).into(),
            size: values + u64::from(directory.size_of_zero_fill.get(LE)),
        })
    }

    /// A thread's blocks, each with the index of its module.
    pub fn thread_locals(&self, thread_pointer: u64, read: ReadWords) -> Vec<(usize, Range<u64>)> {
        let word = |address| read(address, 1).pop().filter(|&word| word != 0);
        let table = word(thread_pointer + TABLE_OFFSET);
        let block = |locals: &ThreadLocals| {
            let start = word(table?.checked_add(locals.index * 8)?)?;
            Some((locals.module, start..start.checked_add(locals.size)?))
        };
        self.thread_locals.iter().filter_map(block).collect()
    }
}
