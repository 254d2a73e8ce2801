//! ELF, the format of Linux.

use object::read::elf::NativeElfFile;
use object::{Object, ObjectSection};

use super::file::{Contents, HeaderReader, Source};
use crate::os::path_from_bytes;

pub(super) fn contents(source: &Source) -> Option<Contents> {
    let reader = HeaderReader::new(source);
    let file = NativeElfFile::parse(&reader).ok()?;
    let sections = file.sections().filter_map(|section| {
        section.file_range()?;
        // Older linkers mark a compressed section by its name.
        let name = section.name().ok()?.replace(".zdebug_", ".debug_");
        let range = section.compressed_file_range().ok()?;
        Some((name, (section.address(), range)))
    });
    let link = file.gnu_debuglink().ok().flatten();
    Some(Contents {
        sections: sections.collect(),
        build_id: file.build_id().ok().flatten().unwrap_or_default().to_vec(),
        debug_link: link.map(|(name, crc)| (path_from_bytes(name), crc)),
        ..Contents::default()
    })
}
