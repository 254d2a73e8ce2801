//! The loaded modules. They are listed before anything stops, since that takes the loader's lock.

use std::ops::Range;

use heaplens_analysis::model::image::LoadedModule;
use heaplens_analysis::model::stacks::Module;
use heaplens_recorder::record;

use super::objects::{self, Object};
use crate::os::interface::ReadWords;
use crate::os::module_path;

const IS_MUSL: bool = cfg!(target_env = "musl");
/// From the thread pointer to the address of the thread's table of blocks of thread-locals.
const TABLE_OFFSET: i64 = match (cfg!(target_arch = "x86_64"), IS_MUSL) {
    (true, _) => 8,
    (false, true) => -8,
    (false, false) => 0,
};

#[derive(Default)]
pub(crate) struct Modules {
    pub list: Vec<LoadedModule>,
    /// Where code and constants are, which no thread changes.
    #[cfg(heaplens_as_macos)]
    pub constants: Vec<Range<u64>>,
    thread_locals: Vec<ThreadLocals>,
}

/// The block of thread-locals that each thread has for one module.
struct ThreadLocals {
    module: usize,
    /// Index into a thread's table of blocks.
    id: u64,
    size: u64,
}

impl Modules {
    pub fn loaded() -> Self {
        let mut modules = Self::default();
        objects::for_each(&mut |object, id| {
            for (range, _) in object.segments(libc::PT_TLS) {
                let (module, id, size) = (modules.list.len(), id as u64, range.len() as u64);
                let locals = ThreadLocals { module, id, size };
                modules.thread_locals.push(locals);
            }
            #[cfg(heaplens_as_macos)]
            (modules.constants).push(object.span().start as u64..object.span().end as u64);
            modules.list.push(describe(&object));
        });
        modules
    }

    /// Whether the program's own block is missing from those of a thread, though every thread has it.
    /// Some versions of glibc before 2.25 leave it out of the thread's table.
    #[cfg(not(heaplens_as_macos))]
    pub fn lacks_programs_block(&self, blocks: &[(usize, Range<u64>)]) -> bool {
        let is_program = |module: usize| self.list[module].module.is_executable;
        self.thread_locals.iter().any(|it| is_program(it.module))
            && !blocks.iter().any(|&(module, _)| is_program(module))
    }

    /// A thread's blocks, each with the index of its module. One that the thread has not yet used
    /// can have any address.
    pub fn thread_locals(&self, thread_pointer: u64, read: ReadWords) -> Vec<(usize, Range<u64>)> {
        let (entry_bytes, length_offset) = if IS_MUSL { (8, 0) } else { (16, -16) };
        let word = |address: u64, offset| read(address.wrapping_add_signed(offset), 1).pop();
        let table = word(thread_pointer, TABLE_OFFSET).unwrap_or(0);
        let length = word(table, length_offset).unwrap_or(0);
        (self.thread_locals.iter())
            .filter(|locals| (1..=length).contains(&locals.id))
            .filter_map(|locals| {
                let start = word(table, locals.id as i64 * entry_bytes)?;
                Some((locals.module, start..start.checked_add(locals.size)?))
            })
            .collect()
    }
}

fn describe(object: &Object<'_>) -> LoadedModule {
    let wide = |range: Range<usize>| range.start as u64..range.end as u64;
    let segments = |flag: u32| {
        let loaded = object.segments(libc::PT_LOAD);
        let with_flag = loaded.filter(|(_, flags)| flags & flag != 0);
        with_flag.map(|(range, _)| wide(range)).collect()
    };
    let (path, build_id) = (object.path.to_bytes(), object.build_id());
    let recorded = record::all_modules().find(|known| {
        known.bias == object.bias && known.path == path && known.build_id == build_id
    });
    LoadedModule {
        module: Module {
            path: module_path(path, object.is_executable()),
            build_id: build_id.to_vec(),
            bias: object.bias as u64,
            is_executable: object.is_executable(),
            retained_file: recorded
                .and_then(|known| known.retained_file.clone())
                .map(wide),
        },
        code: segments(libc::PF_X),
        data: segments(libc::PF_W),
        unwind_table: object.unwind_table().map(wide),
    }
}
