//! Names and types for the snapshot of another process, from a debug file of the same build.

use std::path::Path;

use heaplens_analysis::model::file::Stored;
use heaplens_analysis::model::names::SourceFrame;
use heaplens_analysis::model::stacks::{Location, Module};

use super::binary::DebugFile;
use super::frames::without_tracker;
use super::resolve::advice;

/// Returns how many code addresses got a name, or else why the file is of no use.
pub fn symbolize(stored: &mut Stored, debug_file: &Path) -> Result<usize, String> {
    let file = DebugFile::open(debug_file)?;
    let modules = stored.heap.stacks.modules.clone();
    let is_its = |module: &Module| !file.build_id.is_empty() && module.build_id == file.build_id;
    if !modules.iter().any(is_its) {
        return Err(mismatch(&file.build_id, &modules));
    }
    let mut named = 0;
    for (index, module) in (0..).zip(&modules).filter(|(_, module)| is_its(module)) {
        named += name_frames(stored, index, module, &file);
        if module.is_executable {
            super::typing::add_types(stored, module.bias, &file.binary);
        }
    }
    match named {
        0 => Err("it has no names for the snapshot's frames: it is stripped too".to_owned()),
        named => Ok(named),
    }
}

fn name_frames(stored: &mut Stored, index: u32, of: &Module, file: &DebugFile) -> usize {
    let module = Some(index);
    let in_module = |location: &Location| match *location {
        Location::Code { module, address } if module == Some(index) => Some(address),
        _ => None,
    };
    let mut addresses: Vec<_> = stored.names.frames.keys().filter_map(in_module).collect();
    let probe = |address: &u64| address.wrapping_sub(of.bias).wrapping_sub(1);
    addresses.sort_by_key(probe);
    let lists = file
        .binary
        .frames(&addresses.iter().map(probe).collect::<Vec<_>>());

    let mut named = 0;
    let has_lines = |frames: &[SourceFrame]| frames.iter().any(|it| it.line.is_some());
    for (&address, frames) in addresses.iter().zip(lists) {
        let location = Location::Code { module, address };
        if frames.iter().any(|frame| frame.function.is_some()) {
            named += 1;
            // A file with symbols alone must not take away what the snapshot knows.
            if has_lines(&frames) || !has_lines(&stored.names.frames[&location]) {
                stored
                    .names
                    .frames
                    .insert(location, without_tracker(&frames));
            }
        }
    }
    if of.is_executable {
        let frames = |&address: &u64| &stored.names.frames[&Location::Code { module, address }];
        let general = advice(addresses.iter().flat_map(|it| frames(it).iter()));
        stored.names.advice = general.map(|it| file.binary.problem().unwrap_or(it.to_owned()));
    }
    named
}

fn mismatch(build_id: &[u8], modules: &[Module]) -> String {
    let hex = |id: &[u8]| {
        id.iter()
            .map(|byte| format!("{byte:02x}"))
            .collect::<String>()
    };
    let program = modules.iter().find(|module| module.is_executable);
    match program.map_or(&[][..], |it| &it.build_id) {
        [] => "the program has no build id to match it by: link with `--build-id`".to_owned(),
        wanted if build_id.is_empty() => {
            format!("it has no build id, and the program's is {}", hex(wanted))
        }
        wanted => format!(
            "it is of another build: its build id is {}, and the program's is {}",
            hex(build_id),
            hex(wanted)
        ),
    }
}
