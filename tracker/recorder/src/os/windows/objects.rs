//! The executable and the libraries that the loader has mapped.

use std::ffi::CStr;
use std::ops::Range;
use std::{ptr, slice};

use object::LittleEndian;
use object::pe::{self, ImageDosHeader};
use object::read::pe::{DataDirectories, ImageNtHeaders, ImageOptionalHeader, SectionTable};
use windows_sys::Win32::System::Diagnostics::Debug::RtlPcToFileHeader;
use windows_sys::Win32::System::LibraryLoader::{
    GetModuleFileNameW, GetModuleHandleA, GetProcAddress,
};

use crate::os::KeepErrno;

#[cfg(target_pointer_width = "32")]
type Headers = pe::ImageNtHeaders32;
#[cfg(target_pointer_width = "64")]
type Headers = pe::ImageNtHeaders64;

/// The first page of a module has its headers.
pub const HEADER_BYTES: usize = 4096;
/// A longer path is cut short, since the hook has little stack.
const MAX_PATH_UNITS: usize = 400;
/// Every process has these from its start to its end.
const SYSTEM_LIBRARIES: [&CStr; 3] = [c"ntdll.dll", c"kernel32.dll", c"kernelbase.dll"];

/// A view of a module's headers.
pub struct Object<'loaded> {
    /// Where it starts. Addresses in its file count from there.
    pub bias: usize,
    headers: &'loaded Headers,
    directories: DataDirectories<'loaded>,
    sections: SectionTable<'loaded>,
}

impl<'loaded> Object<'loaded> {
    /// From the first page of the module at `start`, or a copy of that.
    pub fn parse(start: usize, page: &'loaded [u8]) -> Option<Self> {
        let mut offset = ImageDosHeader::parse(page).ok()?.nt_headers_offset().into();
        let (headers, directories) = Headers::parse(page, &mut offset).ok()?;
        Some(Self {
            bias: start,
            headers,
            directories,
            sections: headers.sections(page, offset).unwrap_or_default(),
        })
    }

    fn range(&self, offset: u32, size: u32) -> Range<usize> {
        let start = self.bias + offset as usize;
        start..start + size as usize
    }

    pub fn span(&self) -> Range<usize> {
        self.range(0, self.headers.optional_header().size_of_image())
    }

    pub fn code(&self) -> impl Iterator<Item = Range<usize>> {
        self.sections_with(pe::IMAGE_SCN_MEM_EXECUTE)
    }

    pub fn data(&self) -> impl Iterator<Item = Range<usize>> {
        self.sections_with(pe::IMAGE_SCN_MEM_WRITE)
    }

    fn sections_with(&self, flag: pe::SectionFlags) -> impl Iterator<Item = Range<usize>> {
        let sections = self.sections.iter();
        let sections = sections
            .filter(move |section| section.characteristics.get(LittleEndian).contains(flag));
        sections.map(|section| {
            let (offset, size) = section.pe_address_range();
            self.range(offset, size)
        })
    }

    /// One of the tables that `IMAGE_DIRECTORY_ENTRY_` names.
    pub fn directory(&self, index: usize) -> Option<Range<usize>> {
        let (offset, size) = self.directories.get(index)?.address_range();
        Some(self.range(offset, size))
    }

    pub fn unwind_table(&self) -> Option<Range<usize>> {
        self.directory(pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION)
    }

    pub fn is_executable(&self) -> bool {
        start_of(None) == self.bias
    }

    /// Whether it stays loaded for as long as our own code does.
    pub fn is_permanent(&self) -> bool {
        self.is_executable()
            || self.span().contains(&(start_of as *const () as usize))
            || SYSTEM_LIBRARIES
                .map(Some)
                .map(start_of)
                .contains(&self.bias)
    }

    /// Empty: its file is known by its unwind table instead.
    pub fn build_id(&self) -> &'loaded [u8] {
        &[]
    }

    /// The raw headers, with the time of linking and the size of each part.
    pub fn layout(&self) -> &'loaded [u8] {
        object::pod::bytes_of(self.headers)
    }

    /// Assumed: asking would take the loader's lock, and `layout` tells libraries apart.
    pub fn has_path(&self, _: &[u8]) -> bool {
        true
    }

    /// The path is UTF-8, and empty if the loader has no module there. Takes the loader's lock.
    pub fn with_path<R>(&self, work: impl FnOnce(&[u8]) -> R) -> R {
        let _errno = KeepErrno::new();
        let (mut units, mut path, mut used) = ([0; MAX_PATH_UNITS], [0; 3 * MAX_PATH_UNITS], 0);
        // SAFETY: it writes at most that many units, and fails for an address that is no module's.
        let len =
            unsafe { GetModuleFileNameW(self.bias as _, units.as_mut_ptr(), units.len() as _) };
        for letter in char::decode_utf16(units.iter().copied().take(len as usize)).flatten() {
            used += letter.encode_utf8(&mut path[used..]).len();
        }
        work(&path[..used])
    }

    /// Not needed: Windows keeps the file of a loaded module from being changed.
    pub fn retain_file(&self) -> Option<Range<usize>> {
        None
    }
}

/// Of a loaded library, or else of the executable. 0 if it is not loaded.
fn start_of(library: Option<&CStr>) -> usize {
    let _errno = KeepErrno::new();
    // SAFETY: the name is null or a C string.
    unsafe { GetModuleHandleA(library.map_or(ptr::null(), CStr::as_ptr).cast()) as usize }
}

/// The address of a function of one of the system's libraries. Takes the loader's lock.
pub fn system_function(library: &CStr, name: &CStr) -> Option<usize> {
    let _errno = KeepErrno::new();
    // SAFETY: the name is a C string, and the call checks that the library is loaded.
    let function = unsafe { GetProcAddress(start_of(Some(library)) as _, name.as_ptr().cast()) };
    function.map(|function| function as usize)
}

/// The object that holds `address`. May take the loader's lock, so hold none of ours.
///
/// # Safety
/// That object stays loaded for `'loaded`, as one with a frame on the calling thread's stack does.
pub unsafe fn at<'loaded>(address: usize) -> Option<Object<'loaded>> {
    let _errno = KeepErrno::new();
    let mut start = ptr::null_mut();
    // SAFETY: the call writes only `start`. A loaded module's first page is readable.
    unsafe {
        if RtlPcToFileHeader(address as _, &raw mut start).is_null() {
            return None;
        }
        Object::parse(
            start as usize,
            slice::from_raw_parts(start.cast(), HEADER_BYTES),
        )
    }
}
