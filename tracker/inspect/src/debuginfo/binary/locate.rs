//! Finding the files of a module, and refusing those of any other build.

use std::path::{Path, PathBuf};

use heaplens_analysis::model::stacks::Module;

use super::file::{ObjectFile, Source};
use crate::debuginfo::problem::Problem;
use crate::os::file::{map_own_executable, mapped_path};

const SYSTEM_DEBUG_FOLDER: &str = "/usr/lib/debug";

/// The file that `module` was loaded from, and the path beside which its debug files would be.
/// `address` is any address in the module.
pub(super) fn module_file(module: &Module, address: u64) -> Option<(ObjectFile, PathBuf)> {
    let accept = |source: Option<Source>| {
        ObjectFile::parse(source?).filter(|elf| {
            elf.contents.build_id == module.build_id
                && (!module.build_id.is_empty() || elf.is_loaded_at(module.bias))
        })
    };
    // If the program was started through `ld.so`, this is the loader's file and is refused.
    let executable = || accept(map_own_executable().ok().map(Source::Mapped));
    let retained = || accept(module.retained_file.clone().and_then(Source::memory));
    let at_path = || accept(Source::file(&module.path));
    // Without a build id, a file that has replaced the library is harder to tell from it.
    let in_file = || {
        if module.build_id.is_empty() {
            retained().or_else(at_path)
        } else {
            at_path().or_else(retained)
        }
    };
    let mapped = module.is_executable.then(executable).flatten();
    if let Some(elf) = mapped.or_else(in_file) {
        return Some((elf, module.path.clone()));
    }
    // The recorded path may be the loader's, or relative to a folder that the program has left.
    let path = mapped_path(address)?;
    Some((accept(Source::file(&path))?, path))
}

/// The separate debug file of `stripped`, looked for where gdb looks. The error says why a file
/// that it links to is of no use.
pub(super) fn debug_file(
    stripped: &ObjectFile,
    path: &Path,
) -> Result<ObjectFile, Option<Problem>> {
    let (build_id, link) = (&stripped.contents.build_id, &stripped.contents.debug_link);
    let mut candidates = Vec::new();
    if let Some((first, rest)) = build_id.split_first() {
        let rest = hex::encode(rest);
        candidates.push(format!("{SYSTEM_DEBUG_FOLDER}/.build-id/{first:02x}/{rest}.debug").into());
    }
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    if let (Some((name, _)), Some(folder)) = (link, path.parent()) {
        let below_root = folder.strip_prefix("/").unwrap_or(folder);
        candidates.push(folder.join(name));
        candidates.push(folder.join(".debug").join(name));
        candidates.push(Path::new(SYSTEM_DEBUG_FOLDER).join(below_root).join(name));
    }

    let linked_name = link.as_ref().map(|(name, _)| name.clone());
    let mut problem = linked_name.map(Problem::DebugFileNotFound);
    for candidate in candidates
        .into_iter()
        .filter(|candidate| *candidate != path)
    {
        let Some(elf) = ObjectFile::open(&candidate) else {
            continue;
        };
        let is_same_build = match link {
            Some((_, crc)) if build_id.is_empty() => elf.crc32() == Some(*crc),
            _ => elf.contents.build_id == *build_id,
        };
        if is_same_build {
            return Ok(elf);
        }
        problem = Some(Problem::DebugFileOfOtherBuild(candidate));
    }
    Err(problem)
}
