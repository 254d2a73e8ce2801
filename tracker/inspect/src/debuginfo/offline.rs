//! Names and types for the snapshot of another process, from a debug file of the same build.

use std::path::Path;

use heaplens_analysis::model::file::Stored;
use heaplens_analysis::model::names::{Names, SourceFrame};
use heaplens_analysis::model::stacks::{Location, Module, StackId, Stacks};

use super::binary::{Binary, MAX_SECTION_LEN, ObjectFile};
use super::frames::without_tracker;
use super::resolve::{addresses_by_module, what_is_missing};

/// Why a debug file is of no use.
#[derive(Debug, thiserror::Error)]
pub enum SymbolizeError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("it is not a regular file")]
    NotAFile,
    #[error("it is not an ELF file, or it is truncated")]
    NotElf,
    #[error("it is too large: the limit is {MAX_SECTION_LEN} bytes in a section")]
    TooLarge,
    #[error("the program has no build id to match it by: link with `--build-id`")]
    ProgramHasNoBuildId,
    #[error("it has no build id, and the program's is {}", hex::encode(.program))]
    NoBuildId { program: Vec<u8> },
    #[error(
        "it is of another build: its build id is {}, and the program's is {}",
        hex::encode(.file), hex::encode(.program)
    )]
    OtherBuild { file: Vec<u8>, program: Vec<u8> },
    #[error("it has no names for the snapshot's frames: it is stripped too")]
    Stripped,
}

/// Returns how many code addresses got a name. `path` is a program that was not stripped, or its
/// separate debug info. What is read of it is never freed, so this is for the command line.
pub fn symbolize(stored: &mut Stored, path: &Path) -> Result<usize, SymbolizeError> {
    if !path.metadata()?.is_file() {
        return Err(SymbolizeError::NotAFile);
    }
    std::fs::File::open(path)?;
    let elf = ObjectFile::open(path).ok_or(SymbolizeError::NotElf)?;
    if elf.is_too_large() {
        return Err(SymbolizeError::TooLarge);
    }
    let modules = stored.heap.stacks.modules.clone();
    let matches = |module: &Module| {
        !elf.contents.build_id.is_empty() && module.build_id == elf.contents.build_id
    };
    if !modules.iter().any(matches) {
        return Err(mismatch(elf.contents.build_id, &modules));
    }
    let (binary, mut named) = (Binary::read(&elf, path, true, None), 0);
    for (index, module) in (0..).zip(&modules).filter(|(_, module)| matches(module)) {
        named += name_frames(stored, index, module, &binary);
        if module.is_executable {
            super::typing::add_types(stored, module.bias, &binary);
        }
    }
    (named > 0).then_some(named).ok_or(SymbolizeError::Stripped)
}

/// Names the `wanted` stacks of another process from its modules' files, with the tracker's frames
/// left in. What is read is never freed, so this is for the command line.
pub fn names_from_files(stacks: &Stacks, wanted: &[StackId]) -> Names {
    let mut names = Names::default();
    for (index, addresses) in addresses_by_module(stacks, wanted) {
        let Some(module) = index.map(|index| &stacks.modules[index as usize]) else {
            continue;
        };
        let Some(elf) =
            ObjectFile::open(&module.path).filter(|elf| elf.contents.build_id == module.build_id)
        else {
            continue;
        };
        let binary = Binary::read(&elf, &module.path, module.is_executable, None);
        let lists = binary.frames(module.bias, &addresses);
        if module.is_executable {
            let unnamed = SourceFrame::default();
            let frames = lists.iter().map(|list| list.first().unwrap_or(&unnamed));
            let missing = what_is_missing(frames.chain(lists.iter().flatten()));
            names.advice = missing.map(|general| binary.problem().unwrap_or(general).to_string());
        }
        let named = std::iter::zip(addresses, lists).filter(|(_, list)| !list.is_empty());
        let location = |address| Location::Code {
            module: index,
            address,
        };
        names
            .frames
            .extend(named.map(|(address, list)| (location(address), list.into())));
    }
    names
}

fn name_frames(stored: &mut Stored, index: u32, module: &Module, binary: &Binary) -> usize {
    let known = &mut stored.names.frames;
    let in_module = |location: &Location| match *location {
        Location::Code { module, address } if module == Some(index) => Some((*location, address)),
        _ => None,
    };
    let mut found: Vec<_> = known.keys().filter_map(in_module).collect();
    found.sort_by_key(|(_, address)| address.wrapping_sub(module.bias).wrapping_sub(1));
    let (locations, addresses): (Vec<_>, Vec<_>) = found.into_iter().unzip();

    let mut named = 0;
    let has_lines = |frames: &[SourceFrame]| frames.iter().any(|frame| frame.line.is_some());
    for (location, frames) in locations.iter().zip(binary.frames(module.bias, &addresses)) {
        if frames.iter().any(|frame| frame.function.is_some()) {
            named += 1;
            // A file with symbols alone must not take away what the snapshot knows.
            if has_lines(&frames) || !has_lines(&known[location]) {
                known.insert(*location, without_tracker(&frames));
            }
        }
    }
    if module.is_executable {
        let missing = what_is_missing(locations.iter().flat_map(|location| &*known[location]));
        stored.names.advice =
            missing.map(|general| binary.problem().unwrap_or(general).to_string());
    }
    named
}

fn mismatch(file: Vec<u8>, modules: &[Module]) -> SymbolizeError {
    let program = modules.iter().find(|module| module.is_executable);
    match program.map_or(Vec::new(), |module| module.build_id.clone()) {
        program if program.is_empty() => SymbolizeError::ProgramHasNoBuildId,
        program if file.is_empty() => SymbolizeError::NoBuildId { program },
        program => SymbolizeError::OtherBuild { file, program },
    }
}
