//! The executable and shared libraries that the loader has mapped.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::{mem, ptr, slice};

#[cfg(target_pointer_width = "32")]
use libc::{Elf32_Ehdr as FileHeader, Elf32_Phdr as ProgramHeader};
#[cfg(target_pointer_width = "64")]
use libc::{Elf64_Ehdr as FileHeader, Elf64_Phdr as ProgramHeader};

use crate::os::{KeepErrno, sleep_micros};

/// A view into the loader's data, valid while the object stays loaded.
#[derive(Clone, Copy)]
pub struct Object<'loaded> {
    pub bias: usize,
    /// Empty for the executable on glibc.
    pub path: &'loaded CStr,
    headers: &'loaded [ProgramHeader],
}

impl<'loaded> Object<'loaded> {
    /// The addresses and flags of the segments of one `PT_` kind.
    pub fn segments(&self, kind: u32) -> impl Iterator<Item = (Range<usize>, u32)> + use<'loaded> {
        let bias = self.bias;
        let is_of_kind = move |header: &&ProgramHeader| header.p_type == kind;
        self.headers.iter().filter(is_of_kind).map(move |header| {
            let start = bias.wrapping_add(header.p_vaddr as usize);
            let end = start.wrapping_add(header.p_memsz as usize);
            (start..end, header.p_flags)
        })
    }

    pub fn contains(&self, address: usize) -> bool {
        self.segments(libc::PT_LOAD)
            .any(|(range, _)| range.contains(&address))
    }

    /// From the first byte of the lowest segment to the last of the highest.
    pub fn span(&self) -> Range<usize> {
        let ranges = self.segments(libc::PT_LOAD).map(|(range, _)| range);
        ranges
            .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
            .unwrap_or(0..0)
    }

    /// Its `.eh_frame_hdr`.
    pub fn unwind_table(&self) -> Option<Range<usize>> {
        self.segments(libc::PT_GNU_EH_FRAME)
            .next()
            .map(|(range, _)| range)
    }

    pub fn is_executable(&self) -> bool {
        // SAFETY: takes a plain integer.
        let headers = unsafe { libc::getauxval(libc::AT_PHDR) };
        self.path.is_empty() || self.headers.as_ptr() as usize == headers as usize
    }

    /// Whether it stays loaded for as long as our own code does.
    pub fn is_permanent(&self) -> bool {
        self.is_executable()
            || self.contains(&raw const FIND_OBJECT as usize)
            || self.contains(libc::pthread_self as *const () as usize)
    }

    /// Empty if the linker wrote none.
    pub fn build_id(&self) -> &'loaded [u8] {
        let mut notes = self
            .segments(libc::PT_NOTE)
            .filter(|(range, _)| self.contains(range.start));
        let found = notes.find_map(|(range, _)| {
            // SAFETY: the notes lie in a segment that is mapped while the object is loaded.
            find_build_id(unsafe { slice::from_raw_parts(range.start as *const u8, range.len()) })
        });
        found.unwrap_or(&[])
    }

    /// The raw program headers, which tell most builds apart when there is no build id.
    pub fn layout(&self) -> &'loaded [u8] {
        // SAFETY: program headers are integers without padding.
        unsafe { slice::from_raw_parts(self.headers.as_ptr().cast(), size_of_val(self.headers)) }
    }

    pub fn has_path(&self, path: &[u8]) -> bool {
        self.path.to_bytes() == path
    }

    pub fn with_path<R>(&self, work: impl FnOnce(&[u8]) -> R) -> R {
        work(self.path.to_bytes())
    }

    /// Maps the object's whole file for good, so that its names outlive a rebuild. Unlike a
    /// descriptor, a mapping cannot be closed by the program or counted against it.
    pub fn retain_file(&self) -> Option<Range<usize>> {
        let _errno = KeepErrno::new();
        let flags = libc::O_RDONLY | libc::O_CLOEXEC | libc::O_NONBLOCK;
        // SAFETY: the path is a C string, the descriptor is ours until it is closed, and the new
        // mapping overlaps nothing. Raw calls, because `open` and `close` can cancel the thread.
        unsafe {
            let file = libc::syscall(libc::SYS_openat, libc::AT_FDCWD, self.path.as_ptr(), flags);
            let file = c_int::try_from(file).ok().filter(|&file| file >= 0)?;
            let size = usize::try_from(libc::lseek(file, 0, libc::SEEK_END)).unwrap_or(0);
            let (access, flags) = (libc::PROT_READ, libc::MAP_PRIVATE);
            let start = libc::mmap(ptr::null_mut(), size, access, flags, file, 0);
            libc::syscall(libc::SYS_close, file);
            (start != libc::MAP_FAILED).then(|| start as usize..start as usize + size)
        }
    }
}

pub fn find_build_id(mut notes: &[u8]) -> Option<&[u8]> {
    const BUILD_ID: usize = 3;
    loop {
        let word = |at| Some(u32::from_ne_bytes(*notes.get(at..)?.first_chunk()?) as usize);
        let (name_size, size, kind) = (word(0)?, word(4)?, word(8)?);
        let body = notes.get(12..)?;
        let (name, body) = body.split_at_checked(name_size.checked_next_multiple_of(4)?)?;
        if kind == BUILD_ID && name == b"GNU\0" {
            return body.get(..size);
        }
        notes = body.get(size.checked_next_multiple_of(4)?..)?;
    }
}

/// glibc's `_dl_find_object` (2.35 and later), which takes no lock; else 0.
static FIND_OBJECT: AtomicUsize = AtomicUsize::new(0);

/// Looks for the lock-free way to find objects. Takes the loader's lock.
pub fn prepare() {
    let _errno = KeepErrno::new();
    // SAFETY: the name is a C string. `dlerror` clears the failure, which is not the program's.
    unsafe {
        let function = libc::dlsym(libc::RTLD_DEFAULT, c"_dl_find_object".as_ptr());
        if function.is_null() {
            libc::dlerror();
        }
        FIND_OBJECT.store(function as usize, Ordering::Release);
    }
}

/// The object that holds `address`. May take the loader's lock, so hold none of ours.
///
/// # Safety
/// That object stays loaded for `'loaded`, as one with a frame on the calling thread's stack does.
pub unsafe fn at<'loaded>(address: usize) -> Option<Object<'loaded>> {
    #[repr(C)]
    struct LinkMap {
        bias: usize,
        path: *const c_char,
    }
    #[repr(C)]
    struct Found {
        flags: u64,
        start: *const FileHeader,
        end: usize,
        link_map: *const LinkMap,
        rest: [u64; 16],
    }
    let find = FIND_OBJECT.load(Ordering::Acquire);
    if find != 0 {
        // SAFETY: this is the function's signature, and `Found` starts as its result does. What
        // it points to is mapped while the object is loaded.
        unsafe {
            let find: unsafe extern "C" fn(usize, *mut Found) -> c_int = mem::transmute(find);
            let mut found: Found = mem::zeroed();
            if find(address, &mut found) != 0 {
                return None;
            }
            // An executable with holes is reported one segment at a time, without its header.
            let is_header = (found.start as usize).is_multiple_of(4096)
                && *found.start.cast::<[u8; 4]>() == *b"\x7fELF"
                && (*found.start).e_phoff < 4096;
            if is_header {
                let headers = found.start.byte_add((*found.start).e_phoff as usize).cast();
                return Some(Object {
                    bias: (*found.link_map).bias,
                    path: path_from((*found.link_map).path),
                    headers: slice::from_raw_parts(headers, (*found.start).e_phnum.into()),
                });
            }
        }
    }
    let mut found = None;
    for_each(&mut |object, _| {
        if object.contains(address) {
            // SAFETY: the object that holds `address` stays loaded for `'loaded`.
            found = Some(unsafe { mem::transmute::<Object<'_>, Object<'loaded>>(object) });
        }
    });
    found
}

/// # Safety
/// `path` is null or a C string that lives for `'a`.
unsafe fn path_from<'a>(path: *const c_char) -> &'a CStr {
    if path.is_null() {
        c""
    } else {
        // SAFETY: `path` is not null, so it is a C string that lives for `'a`.
        unsafe { CStr::from_ptr(path) }
    }
}

/// Calls `visit` with each object and the id of its thread-locals (0 if it has none), holding
/// the loader's lock.
pub fn for_each(mut visit: &mut dyn FnMut(Object<'_>, usize)) {
    type Visit<'a> = &'a mut dyn FnMut(Object<'_>, usize);
    /// # Safety
    /// `info` describes a loaded object, and `visit` points to a `Visit`.
    unsafe extern "C" fn call(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader's description is valid during the call, and `visit` is ours.
        unsafe {
            let info = &*info;
            let object = Object {
                bias: info.dlpi_addr as usize,
                path: path_from(info.dlpi_name),
                headers: slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
            };
            (*visit.cast::<Visit<'_>>())(object, info.dlpi_tls_modid);
        }
        0
    }
    // Like `before_fork`, set our own flag before reading the other, so one side always sees both.
    let announce = || {
        ITERATING.fetch_add(1, Ordering::SeqCst);
        let is_clear = !FORKING.load(Ordering::SeqCst);
        if !is_clear {
            ITERATING.fetch_sub(1, Ordering::SeqCst);
        }
        is_clear
    };
    if !wait_briefly(announce) {
        ITERATING.fetch_add(1, Ordering::SeqCst);
    }
    // SAFETY: `call` gets the pointer that it expects, which outlives the iteration.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
    ITERATING.fetch_sub(1, Ordering::SeqCst);
}

static ITERATING: AtomicUsize = AtomicUsize::new(0);
static FORKING: AtomicBool = AtomicBool::new(false);

/// Keeps our iterations clear of a fork, whose child would inherit the loader's lock held.
pub(crate) fn before_fork() {
    FORKING.store(true, Ordering::SeqCst);
    wait_briefly(|| ITERATING.load(Ordering::SeqCst) == 0);
}

pub(crate) fn after_fork() {
    FORKING.store(false, Ordering::SeqCst);
}

/// Bounded, because the other side may be waiting for a lock that the program holds.
fn wait_briefly(is_done: impl Fn() -> bool) -> bool {
    (0..500).any(|_| {
        let is_done = is_done();
        if !is_done {
            sleep_micros(100);
        }
        is_done
    })
}
