//! The loaded modules. They are listed before anything stops, since that takes the loader's lock.

use std::ops::Range;

use heaplens_analysis::model::image::LoadedModule;
use heaplens_analysis::model::stacks::Module;
use heaplens_recorder::record;

use crate::capture::stacks::module_path;
use crate::os::linux::objects::{self, Object};

#[derive(Default)]
pub(super) struct Modules {
    pub list: Vec<LoadedModule>,
    pub thread_locals: Vec<ThreadLocals>,
}

/// The block of thread-locals that each thread has for one module.
pub(super) struct ThreadLocals {
    pub module: usize,
    /// Index into a thread's table of blocks.
    pub id: u64,
    pub size: u64,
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
            modules.list.push(describe(&object));
        });
        modules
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
        eh_frame_hdr: object.unwind_table().map(wide),
    }
}
