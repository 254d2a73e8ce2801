//! Mach-O, the format of macOS. Its DWARF is never in the program, but in a `.dSYM` folder beside it
//! or else in the object files that it was linked from.

use std::path::Path;

use object::read::macho::MachOFile64;
use object::{LittleEndian, Object, ObjectSegment};

use super::convert;
use super::file::{Contents, HeaderReader, ObjectFile, Source};
use super::objects::DebugMap;
use crate::debuginfo::frames::without_underscore;

pub(super) fn contents(source: &Source) -> Option<Contents> {
    let reader = HeaderReader::with_symbols(source);
    let file = MachOFile64::<LittleEndian, _>::parse(&reader).ok()?;
    // An object file has no such segment.
    let text = file
        .segments()
        .find(|segment| segment.name() == Ok(Some("__TEXT")));
    let base = text.map_or(0, |text| text.address());
    Some(Contents {
        build_id: file
            .mach_uuid()
            .ok()
            .flatten()
            .map_or(Vec::new(), Vec::from),
        debug_map: DebugMap::new(&file.object_map(), base, symbol_name),
        ..convert::contents(&file, base, section_name, symbol_name)
    })
}

/// A name has at most 16 bytes here.
fn section_name(name: &str) -> String {
    match name {
        "__debug_str_offs" => ".debug_str_offsets".to_owned(),
        _ => name.replacen("__", ".", 1),
    }
}

/// A thread-local's own name is that of its descriptor, and its value has a suffix.
fn symbol_name(name: &[u8]) -> &[u8] {
    without_underscore(name.strip_suffix(b"$tlv$init").unwrap_or(name))
}

/// The DWARF in the `.dSYM` folder of the program at `path`, if that is of the same build.
pub(super) fn debug_file(program: &ObjectFile, path: &Path) -> Option<ObjectFile> {
    let folder = path
        .with_added_extension("dSYM")
        .join("Contents/Resources/DWARF");
    let files = folder.read_dir().ok()?.flatten();
    let mut files = files.filter_map(|entry| ObjectFile::open(&entry.path()));
    files.find(|file| file.contents.build_id == program.contents.build_id)
}
