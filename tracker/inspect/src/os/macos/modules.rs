//! The loaded modules. Another thread may unload one meanwhile, so each is read through the kernel.

use std::ops::Range;

use heaplens_analysis::model::image::LoadedModule;
use heaplens_analysis::model::stacks::Module;
use mach2::dyld::{_dyld_get_image_header, _dyld_get_image_name, _dyld_image_count};

use super::headers::{HEADER_BYTES, Headers};
use super::memory;
use crate::os::interface::ReadWords;
use crate::os::module_path;

/// A thread-local's descriptor has a function, and then its module's key in at least four bytes.
const KEY_OFFSET: u64 = 8;
/// More than any linker writes.
const MAX_HEADERS_BYTES: usize = 16 << 20;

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
    /// The key whose value is the block's address.
    key: u64,
    size: u64,
}

impl Modules {
    pub fn loaded() -> Self {
        let mut modules = Self::default();
        // SAFETY: these take plain integers, and give null for an index that is no longer in use.
        let places = unsafe {
            let place = |at| {
                (
                    _dyld_get_image_header(at) as u64,
                    _dyld_get_image_name(at) as u64,
                )
            };
            (0.._dyld_image_count()).map(place).collect::<Vec<_>>()
        };
        for (start, path) in places {
            modules.add(start, path);
        }
        modules
    }

    fn add(&mut self, start: u64, path: u64) -> Option<()> {
        let len = Headers::whole_len(&bytes_at(start, HEADER_BYTES)?)?;
        let bytes = bytes_at(start, len.min(MAX_HEADERS_BYTES))?;
        let headers = Headers::parse(start as usize, &bytes)?;
        if let Some((descriptors, size)) = headers.thread_locals()
            && let Some(key) = bytes_at(descriptors as u64 + KEY_OFFSET, 4)
        {
            self.thread_locals.push(ThreadLocals {
                module: self.list.len(),
                key: u32::from_le_bytes(key.try_into().ok()?).into(),
                size: size as u64,
            });
        }
        let wide = |range: Range<usize>| range.start as u64..range.end as u64;
        self.constants.extend(headers.constants().map(wide));
        self.list.push(LoadedModule {
            module: Module {
                path: module_path(&text_at(path), headers.is_executable()),
                build_id: headers.uuid().to_vec(),
                bias: start,
                is_executable: headers.is_executable(),
                retained_file: None,
            },
            code: vec![wide(headers.text())],
            data: headers.data().map(wide).collect(),
            unwind_table: None,
        });
        Some(())
    }

    /// A thread's blocks, each with the index of its module. It gets each when it first uses it.
    pub fn thread_locals(&self, thread_pointer: u64, read: ReadWords) -> Vec<(usize, Range<u64>)> {
        let block = |locals: &ThreadLocals| {
            let start = read(thread_pointer + locals.key * 8, 1).pop();
            let start = start.filter(|&start| start != 0 && locals.key != 0)?;
            Some((locals.module, start..start.checked_add(locals.size)?))
        };
        self.thread_locals.iter().filter_map(block).collect()
    }
}

fn bytes_at(address: u64, len: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; len];
    memory::read(address, &mut bytes).then_some(bytes)
}

/// A C string, in pieces that never cross the end of a page.
fn text_at(mut address: u64) -> Vec<u8> {
    const PIECE: u64 = 256;
    let mut text = Vec::new();
    while !text.contains(&0)
        && let Some(piece) = bytes_at(address, (PIECE - address % PIECE) as usize)
    {
        address += piece.len() as u64;
        text.extend(piece);
    }
    text.into_iter().take_while(|&byte| byte != 0).collect()
}
