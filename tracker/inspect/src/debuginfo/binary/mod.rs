//! The debug info and symbols of one ELF module.

mod debug_file;
mod elf;
mod layout;
mod locate;
mod split;
mod store;
mod symbols;

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

pub(super) use debug_file::DebugFile;
use elf::Elf;
use gimli::{Dwarf, EndianSlice, NativeEndian, SectionId};
use heaplens_analysis::model::names::SourceFrame;
use heaplens_analysis::model::stacks::Module;
use split::SplitUnits;
use store::{Arena, Store};
pub(super) use symbols::{Symbol, SymbolKind, Symbols};

use super::cache::Cache;
use super::frames::demangle;
use super::resolve::Batch;

pub(super) type Reader<'data> = EndianSlice<'data, NativeEndian>;

fn reader(bytes: &[u8]) -> Reader<'_> {
    EndianSlice::new(bytes, NativeEndian::default())
}

/// The modules that stay loaded.
static KEPT: Cache<HashMap<Module, Binary<'static>>> = Cache::new();

/// The most compressed DWARF that is inflated for a library with no Rust in it. The C library's
/// would take seconds in a dev build, to give lines in frames that reports hide.
const MAX_FOREIGN_COMPRESSED_LEN: u64 = 256 << 10;

pub(super) struct Binary<'data> {
    pub symbols: Symbols<'data>,
    pub dwarf: Arc<Dwarf<Reader<'data>>>,
    pub context: Option<addr2line::Context<Reader<'data>>>,
    pub split: SplitUnits<'data>,
    /// Such as `rustc version 1.95.0 (59807616e 2026-04-14)`.
    pub compiler: Option<String>,
    problem: Option<String>,
}

/// The source frames of the calls before the ascending `return_addresses`.
pub(super) fn read_names(module: &Module, return_addresses: &[u64]) -> Batch {
    let probe = |address: &u64| address.wrapping_sub(module.bias).wrapping_sub(1);
    let probes: Vec<_> = return_addresses.iter().map(probe).collect();
    let inside = return_addresses[0].wrapping_sub(1);
    let read = |binary: &Binary| Batch {
        frames: binary.frames(&probes),
        problem: binary.problem(),
        is_unread: false,
    };
    let batch = if module.is_executable {
        with_kept(module, inside, |binary| binary.map(read))
    } else {
        let arena = Arena::default();
        Binary::open(module, inside, Store::In(&arena)).map(|it| read(&it))
    };
    batch.unwrap_or_else(|problem| Batch {
        frames: vec![Vec::new(); probes.len()],
        problem: Some(problem),
        is_unread: true,
    })
}

/// Lends `work` a module that is never unloaded, or the reason why it cannot be read. `inside` is
/// any address in the module.
pub(super) fn with_kept<R>(
    module: &Module,
    inside: u64,
    work: impl FnOnce(Result<&Binary<'static>, String>) -> R,
) -> R {
    KEPT.with(|kept| {
        work(match kept.entry(module.clone()) {
            Entry::Occupied(entry) => Ok(&*entry.into_mut()),
            Entry::Vacant(entry) => {
                Binary::open(module, inside, Store::Forever).map(|binary| &*entry.insert(binary))
            }
        })
    })
}

impl<'data> Binary<'data> {
    fn open(module: &Module, inside: u64, store: Store<'data>) -> Result<Self, String> {
        let (file, path) = locate::module_file(module, inside).ok_or_else(|| {
            format!(
                "{} is unreadable or no longer the build that is running, so its debug info was \
                 not used: keep the file in place while the program runs",
                module.path.display()
            )
        })?;
        Ok(Self::read(&file, path, module.is_executable, store))
    }

    fn read(file: &Elf, path: PathBuf, is_always_worth_it: bool, store: Store<'data>) -> Self {
        let (separate, mut problem) = if file.has(".debug_info") {
            (None, None)
        } else {
            match locate::debug_file(file, &path) {
                Ok(separate) => (Some(separate), None),
                Err(problem) => (None, problem),
            }
        };
        let debug_file = separate.as_ref().unwrap_or(file);
        let symbols = Symbols::read(&[file, debug_file], store);

        let compressed_len = debug_file.compressed_len(".debug_info");
        let is_worth_reading = is_always_worth_it
            || compressed_len.is_none_or(|len| len <= MAX_FOREIGN_COMPRESSED_LEN)
            || symbols.has_rust_code();
        let dwarf = is_worth_reading.then(|| load_dwarf(debug_file, store));
        let dwarf = Arc::new(dwarf.flatten().unwrap_or_default());
        if compressed_len.is_some() && matches!(dwarf.units().next(), Ok(None)) {
            problem = Some(UNSUPPORTED_COMPRESSION.to_owned());
        }
        Self {
            symbols,
            context: addr2line::Context::from_arc_dwarf(Arc::clone(&dwarf)).ok(),
            dwarf,
            split: SplitUnits::new(path, store),
            compiler: compiler(file),
            problem,
        }
    }

    /// Why debug info that the module should have is not available.
    pub fn problem(&self) -> Option<String> {
        self.problem.clone().or_else(|| self.split.problem())
    }

    /// The source frames at each of the ascending `probes`, which are addresses in the file.
    pub fn frames(&self, probes: &[u64]) -> Vec<Vec<SourceFrame>> {
        let mut text = SharedText::default();
        let dwarf_frames = |&probe: &u64| self.dwarf_frames(probe, &mut text);
        let mut lists: Vec<_> = probes.iter().map(dwarf_frames).collect();

        // DWARF can lack a function, or give its name without the path.
        let lacks_path = |list: &[SourceFrame]| {
            let function = list.last().and_then(|frame| frame.function.as_deref());
            !function.is_some_and(super::frames::has_path)
        };
        let (open_probes, open_lists): (Vec<u64>, Vec<_>) = std::iter::zip(probes, &mut lists)
            .filter(|(_, list)| lacks_path(list))
            .unzip();
        for (list, symbol) in open_lists
            .into_iter()
            .zip(self.symbols.functions_at(&open_probes))
        {
            let Some(symbol) = symbol else { continue };
            let mut outermost = list.pop().unwrap_or_default();
            let name = text.function(self.symbols.name(symbol));
            // A C function's symbol may be an alias, or have a suffix such as `.cold`.
            if outermost.function.is_none() || super::frames::has_path(&name) {
                outermost.function = Some(name);
            }
            list.push(outermost);
        }
        lists
    }

    fn dwarf_frames(&self, probe: u64, text: &mut SharedText<'data>) -> Vec<SourceFrame> {
        let mut list = Vec::new();
        let lookup = self.context.as_ref().map(|it| it.find_frames(probe));
        let Some(Ok(mut frames)) = lookup.map(|lookup| self.split.complete(lookup)) else {
            return list;
        };
        while let Ok(Some(frame)) = frames.next() {
            let location = frame.location.as_ref();
            list.push(SourceFrame {
                function: frame.function.map(|it| text.function(it.name.slice())),
                file: location.and_then(|it| it.file).map(|it| text.file(it)),
                line: location.and_then(|it| it.line).filter(|&line| line != 0),
            });
        }
        list
    }
}

fn compiler(file: &Elf) -> Option<String> {
    let comments = file.read(".comment")?;
    let mut comments = comments.split(|&byte| byte == 0);
    let rustc = comments.find(|it| it.starts_with(b"rustc"))?;
    Some(String::from_utf8_lossy(rustc).into_owned())
}

const UNSUPPORTED_COMPRESSION: &str = "the program's debug info is damaged, or compressed with \
    something other than zlib: link with `--compress-debug-sections=zlib` or without compression";

fn load_dwarf<'data>(elf: &Elf, store: Store<'data>) -> Option<Dwarf<Reader<'data>>> {
    let section = |id: SectionId| match id {
        SectionId::DebugMacinfo | SectionId::DebugMacro | SectionId::DebugNames => Ok(reader(&[])),
        _ => gimli::Result::Ok(reader(elf.keep(id.name(), store))),
    };
    let mut dwarf = Dwarf::load(section).ok()?;
    // With LTO all units share one large table.
    dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
    Some(dwarf)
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
