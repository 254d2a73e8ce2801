//! The file of the running program. These allocate.

use std::path::PathBuf;

/// Where it was when the program started. Unlike `current_exe`, it is not the loader when that was
/// asked to run the program.
pub fn program_path() -> Option<PathBuf> {
    #[cfg(target_os = "linux")]
    return through_loader().or_else(|| {
        let path = std::env::current_exe().ok()?.into_os_string();
        Some(super::file::without_deleted_mark(path.as_encoded_bytes()))
    });
    #[cfg(not(target_os = "linux"))]
    std::env::current_exe().ok()
}

/// The program's file, if the kernel has started the loader in its place.
#[cfg(target_os = "linux")]
pub(super) fn through_loader() -> Option<PathBuf> {
    // SAFETY: the call only reads the auxiliary vector, which lasts as long as the process.
    if unsafe { libc::getauxval(libc::AT_BASE) } != 0 {
        return None;
    }
    let mut start = None;
    super::linux::objects::for_each(&mut |object, _| {
        if object.is_executable() && object.segments(libc::PT_INTERP).next().is_some() {
            start = Some(object.span().start as u64);
        }
    });
    super::file::mapped_path(start?)
}

/// From the loader's name for a module, which for the executable may be empty or relative.
pub(crate) fn module_path(path: &[u8], is_executable: bool) -> PathBuf {
    let of_program = is_executable.then(program_path).flatten();
    of_program.unwrap_or_else(|| path_from_bytes(path))
}

pub(crate) fn path_from_bytes(path: &[u8]) -> PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(path).into();
    #[cfg(not(unix))]
    String::from_utf8_lossy(path).into_owned().into()
}
