//! DWARF that is still in the object files, as cargo leaves it on macOS. The program has a *debug map*,
//! which says where each of their functions and private statics went.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use object::elf::{STT_FUNC, STT_OBJECT};
use object::read::archive::ArchiveFile;

use super::file::{Arena, HeaderReader, ObjectFile, Source};
use super::part::Place;
use super::{Part, Symbols};
use crate::os::path_from_bytes;

#[derive(Clone, Default)]
pub struct DebugMap {
    objects: Vec<MappedObject>,
    /// Ascending, each with the index of its object.
    functions: Vec<(Range<u64>, usize)>,
}

#[derive(Clone)]
struct MappedObject {
    path: PathBuf,
    /// Its name, if the file is an archive.
    member: Option<Vec<u8>>,
    /// By symbol.
    addresses: HashMap<Vec<u8>, u64>,
}

impl DebugMap {
    pub(super) fn new(map: &object::ObjectMap<'_>, base: u64, name: fn(&[u8]) -> &[u8]) -> Self {
        let objects = map.objects().iter().map(|object| MappedObject {
            path: path_from_bytes(object.path()),
            member: object.member().map(Vec::from),
            addresses: HashMap::new(),
        });
        let (mut objects, mut functions) = (objects.collect::<Vec<_>>(), Vec::new());
        for symbol in map.symbols() {
            let (start, index) = (symbol.address().wrapping_sub(base), symbol.object_index());
            (objects[index].addresses).insert(name(symbol.name()).to_vec(), start);
            // A static has no size.
            if symbol.size() != 0 {
                functions.push((start..start.saturating_add(symbol.size()), index));
            }
        }
        Self { objects, functions }
    }
}

/// Reads each object when it is first needed.
pub(super) struct Objects<'data> {
    map: DebugMap,
    parts: Vec<OnceCell<Option<Part<'data>>>>,
    /// The addresses of the program's statics. The map lacks the public ones.
    statics: HashMap<&'data [u8], u64>,
    /// An object that has changed since then is of another build.
    linked: Option<SystemTime>,
    /// Where in each archive its members are.
    members: RefCell<HashMap<PathBuf, Members>>,
    arena: Option<&'data Arena>,
}

type Members = HashMap<Vec<u8>, Range<u64>>;

impl<'data> Objects<'data> {
    /// `path` and `symbols` are the program's.
    pub fn new(
        map: &DebugMap,
        path: &Path,
        symbols: Symbols<'data>,
        arena: Option<&'data Arena>,
    ) -> Self {
        let statics = symbols
            .of_kind(STT_OBJECT)
            .filter(|_| !map.objects.is_empty());
        Self {
            map: map.clone(),
            parts: map.objects.iter().map(|_| OnceCell::new()).collect(),
            statics: statics
                .map(|symbol| (symbols.name(symbol), symbol.address))
                .collect(),
            linked: path.metadata().and_then(|file| file.modified()).ok(),
            members: RefCell::default(),
            arena,
        }
    }

    pub fn count(&self) -> usize {
        self.parts.len()
    }

    pub fn with_code(&self, address: u64) -> Option<usize> {
        let functions = &self.map.functions;
        let (range, index) =
            functions.get(functions.partition_point(|(range, _)| range.end <= address))?;
        range.contains(&address).then_some(*index)
    }

    pub fn get(&self, index: usize) -> Option<&Part<'data>> {
        let read = || self.read(&self.map.objects[index]);
        self.parts.get(index)?.get_or_init(read).as_ref()
    }

    fn read(&self, object: &MappedObject) -> Option<Part<'data>> {
        let file = ObjectFile::parse(self.source(object)?)?;
        let names = Arena::new();
        let symbols = Symbols::read(&[&file], Some(&names));
        let mut part = Part::read(Some(&file), self.arena);
        let placed = symbols.of_kind(STT_FUNC).chain(symbols.of_kind(STT_OBJECT));
        let places = placed.filter_map(|symbol| {
            let name = symbols.name(symbol);
            Some(Place {
                in_module: *object
                    .addresses
                    .get(name)
                    .or_else(|| self.statics.get(name))?,
                in_dwarf: symbol.address,
                size: symbol.size,
            })
        });
        part.places = places.collect();
        part.places.sort_by_key(|place| place.in_module);
        Some(part)
    }

    fn source(&self, object: &MappedObject) -> Option<Source> {
        let source = Source::file(&object.path)?;
        if object.path.metadata().ok()?.modified().ok()? > self.linked? {
            return None;
        }
        let Some(member) = &object.member else {
            return Some(source);
        };
        let mut archives = self.members.borrow_mut();
        let members = archives.entry(object.path.clone());
        let members = members.or_insert_with(|| members_of(&source).unwrap_or_default());
        let range = members.get(member)?.clone();
        Some(Source::Part(File::open(&object.path).ok()?, range))
    }
}

fn members_of(archive: &Source) -> Option<Members> {
    let reader = HeaderReader::new(archive);
    let members = ArchiveFile::parse(&reader).ok()?.members();
    let members = members.map_while(Result::ok).map(|member| {
        let (start, len) = member.file_range();
        (member.name().to_vec(), start..start + len)
    });
    Some(members.collect())
}
