//! The executable and the libraries that the loader has mapped.

use std::ffi::CStr;
use std::ops::Range;
use std::{mem, slice};

use super::headers::{HEADER_BYTES, Headers};
use crate::os::KeepErrno;

/// A view into the loader's data, valid while the object stays loaded.
pub struct Object<'loaded> {
    /// Where its headers are. Addresses in its file count from there.
    pub bias: usize,
    path: &'loaded CStr,
    headers: Headers<'loaded>,
}

impl<'loaded> Object<'loaded> {
    pub fn span(&self) -> Range<usize> {
        self.headers.text()
    }

    /// Not needed: every frame has a frame pointer.
    pub fn unwind_table(&self) -> Option<Range<usize>> {
        None
    }

    pub fn is_executable(&self) -> bool {
        self.headers.is_executable()
    }

    /// Whether it stays loaded for as long as our own code does.
    pub fn is_permanent(&self) -> bool {
        let own_code = at as unsafe fn(_) -> _ as usize;
        self.is_executable() || self.headers.is_systems() || self.span().contains(&own_code)
    }

    pub fn build_id(&self) -> &'loaded [u8] {
        self.headers.uuid()
    }

    /// Empty, since the build id tells builds apart.
    pub fn layout(&self) -> &'loaded [u8] {
        &[]
    }

    pub fn has_path(&self, path: &[u8]) -> bool {
        self.path.to_bytes() == path
    }

    pub fn with_path<R>(&self, work: impl FnOnce(&[u8]) -> R) -> R {
        work(self.path.to_bytes())
    }

    /// Not done here.
    pub fn retain_file(&self) -> Option<Range<usize>> {
        None
    }
}

/// The object that holds `address`. Takes the loader's lock, so hold none of ours.
///
/// # Safety
/// That object stays loaded for `'loaded`, as one with a frame on the calling thread's stack does.
pub unsafe fn at<'loaded>(address: usize) -> Option<Object<'loaded>> {
    let _errno = KeepErrno::new();
    // SAFETY: zeros are a valid `Dl_info`, which is all that the call writes. On success that has
    // the object's path and its header, which says how many bytes of commands are mapped after it.
    unsafe {
        let mut info: libc::Dl_info = mem::zeroed();
        let is_found = libc::dladdr(address as _, &raw mut info) != 0;
        if !is_found || info.dli_fbase.is_null() || info.dli_fname.is_null() {
            return None;
        }
        let (bias, start) = (info.dli_fbase as usize, info.dli_fbase.cast());
        let len = Headers::whole_len(slice::from_raw_parts(start, HEADER_BYTES))?;
        Some(Object {
            bias,
            path: CStr::from_ptr(info.dli_fname),
            headers: Headers::parse(bias, slice::from_raw_parts(start, len))?,
        })
    }
}
