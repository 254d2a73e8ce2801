//! Finding the files of a module, and refusing those of any other build.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use heaplens_analysis::model::stacks::Module;

use super::elf::{Elf, Source};

const SYSTEM_DEBUG_FOLDER: &str = "/usr/lib/debug";

/// The file that `module` was loaded from, and the path beside which its debug files would be.
/// `address` is any address in the module.
pub(super) fn module_file(module: &Module, address: u64) -> Option<(Elf, PathBuf)> {
    let accept = |source: Option<Source>| {
        Elf::parse(source?).filter(|elf| {
            elf.build_id() == module.build_id
                && (!module.build_id.is_empty() || elf.is_loaded_at(module.bias))
        })
    };
    // A program that was started through `ld.so` finds the loader here.
    if module.is_executable
        && let Some(elf) = accept(
            crate::os::file::map_own_executable()
                .ok()
                .map(Source::Mapped),
        )
    {
        return Some((elf, module.path.clone()));
    }
    let retained = || accept(module.retained_file.clone().and_then(Source::own_memory));
    let at_path = || accept(Source::file(&module.path));
    // Without a build id, a file that has replaced the library is harder to tell from it.
    let found = if module.build_id.is_empty() {
        retained().or_else(at_path)
    } else {
        at_path().or_else(retained)
    };
    if let Some(elf) = found {
        return Some((elf, module.path.clone()));
    }
    // The recorded path may be the loader's, or relative to a folder that the program has left.
    let path = crate::os::file::mapped_path(address)?;
    Some((accept(Source::file(&path))?, path))
}

/// The separate debug file of `stripped`, looked for where gdb looks. The error says why a file
/// that it links to is of no use.
pub(super) fn debug_file(stripped: &Elf, path: &Path) -> Result<Elf, Option<String>> {
    let build_id = stripped.build_id();
    let link = debug_link(stripped);
    let mut candidates = Vec::new();
    if let Some((first, rest)) = build_id.split_first() {
        let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
        candidates.push(format!("{SYSTEM_DEBUG_FOLDER}/.build-id/{first:02x}/{rest}.debug").into());
    }
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    if let (Some((name, _)), Some(folder)) = (&link, path.parent()) {
        let below_root = folder.strip_prefix("/").unwrap_or(folder);
        candidates.push(folder.join(name));
        candidates.push(folder.join(".debug").join(name));
        candidates.push(Path::new(SYSTEM_DEBUG_FOLDER).join(below_root).join(name));
    }

    let mut problem = None;
    for candidate in candidates.into_iter().filter(|it| *it != path) {
        let Some(elf) = Elf::open(&candidate) else {
            continue;
        };
        let is_same_build = match &link {
            Some((_, crc)) if build_id.is_empty() => elf.crc32() == Some(*crc),
            _ => elf.build_id() == build_id,
        };
        if is_same_build {
            return Ok(elf);
        }
        problem = Some(format!(
            "{} is the debug info of another build (its build id differs) and was not used: \
             put this build's file there, or keep `debug = true` info in the program",
            candidate.display()
        ));
    }
    Err(problem.or_else(|| {
        Some(format!(
            "the program's debug info is in {}, which was not found: put it beside the program, \
             or build with `debug = true` and `strip = false`",
            link?.0.display()
        ))
    }))
}

/// The file name and checksum in `.gnu_debuglink`.
fn debug_link(elf: &Elf) -> Option<(PathBuf, u32)> {
    let section = elf.read(".gnu_debuglink")?;
    let (padded_name, crc) = section.split_last_chunk()?;
    let name = padded_name.split(|&byte| byte == 0).next()?;
    Some((OsStr::from_bytes(name).into(), u32::from_ne_bytes(*crc)))
}
