//! A file that the user names: a program that was not stripped, or its separate debug info.

use std::fs::{self, File};
use std::path::Path;

use super::Binary;
use super::elf::{Elf, MAX_SECTION_LEN};
use super::store::Store;

pub(in crate::debuginfo) struct DebugFile {
    pub build_id: Vec<u8>,
    pub binary: Binary<'static>,
}

impl DebugFile {
    /// What it reads is never freed, so this is for the command line.
    pub fn open(path: &Path) -> Result<Self, String> {
        let metadata = fs::metadata(path).map_err(|cause| cause.to_string())?;
        if !metadata.is_file() {
            return Err("it is not a regular file".to_owned());
        }
        File::open(path).map_err(|cause| cause.to_string())?;
        let file = Elf::open(path).ok_or("it is not an ELF file, or it is truncated")?;
        if file.longest_section() > MAX_SECTION_LEN {
            let limit = format!("the limit is {MAX_SECTION_LEN} bytes in a section");
            return Err(format!("it is too large: {limit}"));
        }
        Ok(Self {
            build_id: file.build_id(),
            binary: Binary::read(&file, path.to_owned(), true, Store::Forever),
        })
    }
}
