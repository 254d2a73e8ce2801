//! Every executable and library that has been seen on a stack, unloaded ones included.

use std::ops::Range;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::lock::Lock;
use super::memory::Arena;

/// The index of generated code, and of all code where modules are not recorded.
pub const NO_MODULE: u32 = u32::MAX;

/// Never changed or freed once it is listed.
#[cfg_attr(
    not(any(target_os = "linux", target_os = "macos", windows)),
    allow(dead_code)
)]
pub struct Module {
    older: Option<&'static Module>,
    pub index: u32,
    pub path: &'static [u8],
    pub build_id: &'static [u8],
    layout: &'static [u8],
    pub bias: usize,
    pub(super) span: Range<usize>,
    #[allow(dead_code)] // Read by the fast unwinder, where there is one.
    pub(super) unwind_table: Option<Range<usize>>,
    pub retained_file: Option<Range<usize>>,
    pub is_executable: bool,
    /// Its addresses can never come to mean another module's code.
    pub(super) is_permanent: bool,
}

static NEWEST: AtomicPtr<Module> = AtomicPtr::new(std::ptr::null_mut());
/// Held while a module is added. Reading needs no lock.
pub(super) static MODULES: Lock<Arena> = Lock::new(Arena::new());

/// Newest first.
pub fn all_modules() -> impl Iterator<Item = &'static Module> {
    // SAFETY: it is null or a listed module, which is never changed or freed.
    let newest = unsafe { NEWEST.load(Ordering::Acquire).as_ref() };
    std::iter::successors(newest, |module| module.older)
}

/// Finds the modules of the frames of one stack, asking the loader once for each run of frames.
pub(super) struct ModuleFinder(Option<&'static Module>);

impl ModuleFinder {
    pub const NEW: Self = Self(None);

    /// May take the loader's lock, so hold none of ours.
    ///
    /// # Safety
    /// `return_address` is on the calling thread's stack, which keeps its module loaded.
    pub unsafe fn find(&mut self, return_address: usize) -> Option<&'static Module> {
        let call = return_address.wrapping_sub(1);
        let holds_call = |module: &&Module| module.span.start <= call && call < module.span.end;
        if self.0.filter(holds_call).is_none() {
            self.0 = all_modules()
                .filter(|module| module.is_permanent)
                .find(holds_call);
            #[cfg(any(target_os = "linux", target_os = "macos", windows))]
            if self.0.is_none() {
                // SAFETY: the call is on this thread's stack, which keeps its module loaded.
                let object = unsafe { crate::os::system::objects::at(call) };
                self.0 = object.and_then(|object| loaded::module_of(&object));
            }
        }
        self.0
    }
}

#[cfg(any(target_os = "linux", target_os = "macos", windows))]
mod loaded {
    use super::{Arena, MODULES, Module, NEWEST, Ordering, all_modules};
    use crate::os::system::objects::Object;

    /// An index must fit in 16 bits, and leave one value for `NO_MODULE`.
    const MAX_MODULES: u32 = 0xffff;
    /// A retained file that is deleted keeps its room on disk.
    const MAX_RETAINED_FILES: usize = 256;

    pub fn module_of(object: &Object<'_>) -> Option<&'static Module> {
        let (build_id, layout) = (object.build_id(), object.layout());
        let is_same = |module: &&Module| {
            module.bias == object.bias
                && module.build_id == build_id
                && module.layout == layout
                && object.has_path(module.path)
        };
        let known = || all_modules().find(is_same);
        known().or_else(|| {
            // These can take the loader's lock, so they come before ours.
            let (is_executable, is_permanent) = (object.is_executable(), object.is_permanent());
            object.with_path(|path| {
                let mut arena = MODULES.lock();
                known().or_else(|| add(object, path, [is_executable, is_permanent], &mut arena))
            })
        })
    }

    #[cold]
    fn add(
        object: &Object<'_>,
        path: &[u8],
        [is_executable, is_permanent]: [bool; 2],
        arena: &mut Arena,
    ) -> Option<&'static Module> {
        let older = all_modules().next();
        let index = older.map_or(0, |module| module.index + 1);
        if index >= MAX_MODULES {
            return None;
        }
        let place = arena.take::<Module>(1)?;
        let retained = all_modules().filter(|module| module.retained_file.is_some());
        let retain = !is_executable && retained.count() < MAX_RETAINED_FILES;
        let module = Module {
            older,
            index,
            path: keep(path, arena)?,
            build_id: keep(object.build_id(), arena)?,
            layout: keep(object.layout(), arena)?,
            bias: object.bias,
            span: object.span(),
            unwind_table: object.unwind_table(),
            retained_file: retain.then(|| object.retain_file()).flatten(),
            is_executable,
            is_permanent,
        };
        // SAFETY: the arena's memory is ours for ever.
        unsafe { place.write(module) };
        NEWEST.store(place.as_ptr(), Ordering::Release);
        // SAFETY: just written, and never changed again.
        Some(unsafe { place.as_ref() })
    }

    fn keep(bytes: &[u8], arena: &mut Arena) -> Option<&'static [u8]> {
        let start = arena.take::<u8>(bytes.len())?.as_ptr();
        // SAFETY: the arena's memory is zeroed, and ours for ever.
        let copy = unsafe { std::slice::from_raw_parts_mut(start, bytes.len()) };
        copy.copy_from_slice(bytes);
        Some(copy)
    }
}
