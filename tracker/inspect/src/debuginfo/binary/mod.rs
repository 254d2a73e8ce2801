//! The debug info and symbols of one module.

#[cfg(any(test, not(target_os = "linux")))]
mod convert;
#[cfg(target_os = "linux")]
mod elf;
mod file;
#[cfg_attr(not(target_os = "linux"), path = "locate_by_path.rs")]
mod locate;
#[cfg(any(all(test, unix), target_os = "macos"))]
mod macho;
#[cfg_attr(not(any(all(test, unix), target_os = "macos")), path = "no_objects.rs")]
mod objects;
mod part;
#[cfg(windows)]
mod pe;
mod split;
mod symbols;

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

#[cfg(target_os = "linux")]
pub(super) use file::MAX_SECTION_LEN;
pub(super) use file::{Arena, ObjectFile};
use gimli::{EndianSlice, NativeEndian};
use heaplens_analysis::model::names::SourceFrame;
use heaplens_analysis::model::stacks::Module;
use objects::Objects;
pub(super) use part::Part;
use split::SplitUnits;
pub(super) use symbols::{Symbol, Symbols};

use super::cache::Cache;
use super::frames::{demangle, has_path};
use super::problem::Problem;

pub(super) type Reader<'data> = EndianSlice<'data, NativeEndian>;

fn reader(bytes: &[u8]) -> Reader<'_> {
    EndianSlice::new(bytes, NativeEndian)
}

/// The modules that are never unloaded: the executable, and the one that heaplens is linked into.
static PERMANENT: Cache<HashMap<Module, Binary<'static>>> = Cache::new();

/// The most compressed DWARF that is inflated for a library with no Rust in it. The C library's
/// would take seconds in a dev build, to give lines in frames that reports hide.
const MAX_FOREIGN_COMPRESSED_LEN: u64 = 256 << 10;

pub(super) struct Binary<'data> {
    pub symbols: Symbols<'data>,
    /// Its own DWARF, or that of its debug file.
    whole: Part<'data>,
    objects: Objects<'data>,
    pub split: SplitUnits<'data>,
    /// Such as `rustc version 1.95.0 (59807616e 2026-04-14)`.
    pub compiler: Option<String>,
    problem: Option<Problem>,
}

/// Lends `work` a module that is never unloaded, or the reason why it cannot be read. `inside` is
/// any address in the module.
pub(super) fn with_permanent<R>(
    module: &Module,
    inside: u64,
    work: impl FnOnce(Result<&Binary<'static>, Problem>) -> R,
) -> R {
    PERMANENT.with(|binaries| {
        let result = work(match binaries.entry(module.clone()) {
            Entry::Occupied(entry) => Ok(&*entry.into_mut()),
            Entry::Vacant(entry) => {
                Binary::open(module, inside, None).map(|binary| &*entry.insert(binary))
            }
        });
        release_pages();
        result
    })
}

/// Debug info is often larger than the program's heap, so it should not stay resident.
pub(super) fn release_pages() {
    #[cfg(target_os = "linux")]
    crate::os::file::release_executable_pages();
}

impl<'data> Binary<'data> {
    /// `arena` owns the sections that are read. Without one they are never freed.
    pub fn open(
        module: &Module,
        inside: u64,
        arena: Option<&'data Arena>,
    ) -> Result<Self, Problem> {
        let (file, path) = locate::module_file(module, inside)
            .ok_or_else(|| Problem::ModuleUnreadable(module.path.clone()))?;
        Ok(Self::read(&file, &path, module.is_executable, arena))
    }

    /// `is_required` lifts `MAX_FOREIGN_COMPRESSED_LEN`.
    pub fn read(
        file: &ObjectFile,
        path: &Path,
        is_required: bool,
        arena: Option<&'data Arena>,
    ) -> Self {
        let separate = (!file.has(".debug_info")).then(|| debug_file(file, path));
        let (debug_file, mut problem) = match &separate {
            Some(Ok(separate)) => (separate, None),
            Some(Err(problem)) => (file, problem.clone()),
            None => (file, None),
        };
        let symbols = Symbols::read(&[file, debug_file], arena);

        let compressed_len = debug_file.compressed_len(".debug_info");
        let is_worth_reading = is_required
            || compressed_len.is_none_or(|len| len <= MAX_FOREIGN_COMPRESSED_LEN)
            || symbols.has_rust_code();
        let whole = Part::read(is_worth_reading.then_some(debug_file), arena);
        if compressed_len.is_some() && matches!(whole.dwarf.units().next(), Ok(None)) {
            problem = Some(Problem::CannotDecompress);
        }
        Self {
            symbols,
            whole,
            objects: Objects::new(&debug_file.contents.debug_map, path, symbols, arena),
            split: SplitUnits::new(path, arena),
            compiler: compiler(file),
            problem,
        }
    }

    /// Why debug info that the module should have is not available.
    pub fn problem(&self) -> Option<Problem> {
        self.problem.clone().or_else(|| self.split.problem())
    }

    /// The source frames of the call before each of the ascending `return_addresses`, which are
    /// those of a process that has loaded the module at `bias`.
    pub fn frames(&self, bias: u64, return_addresses: &[u64]) -> Vec<Vec<SourceFrame>> {
        let in_file = |address: &u64| address.wrapping_sub(bias).wrapping_sub(1);
        let probes: Vec<_> = return_addresses.iter().map(in_file).collect();
        let mut text = SharedText::default();
        let dwarf_frames = |&probe: &u64| self.dwarf_frames(probe, &mut text);
        let mut lists: Vec<_> = probes.iter().map(dwarf_frames).collect();

        // DWARF can lack a function, or give its name without the path.
        let lacks_path = |list: &[SourceFrame]| {
            let function = list.last().and_then(|frame| frame.function.as_deref());
            !function.is_some_and(has_path)
        };
        let (unnamed, unnamed_lists): (Vec<u64>, Vec<_>) = std::iter::zip(probes, &mut lists)
            .filter(|(_, list)| lacks_path(list))
            .unzip();
        let symbols = self.symbols.functions_at(&unnamed);
        for (list, symbol) in unnamed_lists.into_iter().zip(symbols) {
            let Some(symbol) = symbol else { continue };
            let mut outermost = list.pop().unwrap_or_default();
            let name = text.function(self.symbols.name(symbol));
            // A C function's symbol may be an alias, or have a suffix such as `.cold`.
            if outermost.function.is_none() || has_path(&name) {
                outermost.function = Some(name);
            }
            list.push(outermost);
        }
        lists
    }

    /// Innermost first. `probe` is an address in the file.
    pub fn frames_at(&self, probe: u64) -> Option<addr2line::FrameIter<'_, Reader<'data>>> {
        let (_, part, probe) = self.part_with_code(probe)?;
        let lookup = part.context.as_ref()?.find_frames(probe);
        self.split.complete(lookup).ok()
    }

    pub fn part_count(&self) -> usize {
        1 + self.objects.count()
    }

    pub fn part(&self, index: usize) -> Option<&Part<'data>> {
        match index {
            0 => Some(&self.whole),
            _ => self.objects.get(index - 1),
        }
    }

    /// With its index, and the address that it has for `probe`.
    pub fn part_with_code(&self, probe: u64) -> Option<(usize, &Part<'data>, u64)> {
        let index = self.objects.with_code(probe).map_or(0, |object| object + 1);
        let part = self.part(index)?;
        Some((index, part, part.address_in_dwarf(probe)?))
    }

    fn dwarf_frames(&self, probe: u64, text: &mut SharedText<'data>) -> Vec<SourceFrame> {
        let mut list = Vec::new();
        let Some(mut frames) = self.frames_at(probe) else {
            return list;
        };
        while let Ok(Some(frame)) = frames.next() {
            let (file, line) = frame.location.map_or((None, None), |at| (at.file, at.line));
            list.push(SourceFrame {
                function: frame.function.map(|name| text.function(name.name.slice())),
                file: file.map(|file| text.file(file)),
                line: line.filter(|&line| line != 0),
            });
        }
        list
    }
}

fn compiler(file: &ObjectFile) -> Option<String> {
    let comments = file.read(".comment")?;
    let mut comments = comments.split(|&byte| byte == 0);
    let rustc = comments.find(|comment| comment.starts_with(b"rustc"))?;
    Some(String::from_utf8_lossy(rustc).into_owned())
}

fn debug_file(file: &ObjectFile, path: &Path) -> Result<ObjectFile, Option<Problem>> {
    #[cfg(any(all(test, unix), target_os = "macos"))]
    if let Some(found) = macho::debug_file(file, path) {
        return Ok(found);
    }
    locate::debug_file(file, path)
}

/// One copy of each name and path in a batch.
#[derive(Default)]
struct SharedText<'data> {
    /// By where the mangled name is stored, which is cheaper to hash than the name.
    functions: HashMap<*const [u8], Arc<str>>,
    files: HashSet<Arc<str>>,
    data: std::marker::PhantomData<&'data [u8]>,
}

impl<'data> SharedText<'data> {
    fn function(&mut self, mangled: &'data [u8]) -> Arc<str> {
        let entry = self.functions.entry(mangled);
        Arc::clone(entry.or_insert_with(|| demangle(mangled)))
    }

    fn file(&mut self, path: &str) -> Arc<str> {
        self.files.get(path).cloned().unwrap_or_else(|| {
            let path = Arc::from(path);
            self.files.insert(Arc::clone(&path));
            path
        })
    }
}
