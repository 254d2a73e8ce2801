//! The functions of a program's file.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use anyhow::{Context, Result};
use heaplens_inspect::os::linux::units::page_bytes;
use object::{Object, ObjectSymbol, SymbolKind};

use crate::output::shown;
use crate::working_set::elf::{self, Elf, Segment};

pub struct Function {
    /// One of its symbols. To the linker any of them stands for the function's section.
    pub name: String,
    pub size: u64,
}

/// Its addresses are those in the file.
pub struct Program {
    /// Device and inode.
    identity: (u64, u64),
    pub entry: u64,
    /// The addresses and the contents of the segment that has the entry point.
    pub code: Range<u64>,
    pub instructions: Vec<u8>,
    /// By address. Empty if the program is stripped.
    pub functions: BTreeMap<u64, Function>,
    /// By each of its symbols, the address of a function. Local symbols may share a name.
    addresses: HashMap<String, Vec<u64>>,
}

impl Program {
    pub fn read(path: &Path) -> Result<Self> {
        elf::read(path, |elf| Self::of(elf, &File::open(path)?))
            .with_context(|| format!("cannot read the functions of {}", shown(path)))
    }

    fn of(elf: &Elf, file: &File) -> Result<Self> {
        let has_entry = |segment: &Segment| segment.addresses.contains(&elf.entry());
        let segment = elf::segments(elf).into_iter().find(has_entry);
        let segment = segment.context("it has no entry point")?;
        let (code, metadata) = (segment.addresses, file.metadata()?);
        let mut instructions = vec![0; (code.end - code.start).min(metadata.len()) as usize];
        file.read_exact_at(&mut instructions, segment.file_offset)?;

        let (mut functions, mut addresses) = (BTreeMap::new(), HashMap::<_, Vec<_>>::new());
        for symbol in elf.symbols() {
            let (address, size) = (symbol.address(), symbol.size());
            // Each name is a line of the ordering file, in which `#` starts a comment.
            if symbol.kind() == SymbolKind::Text
                && code.contains(&address)
                && let Ok(name) = symbol.name()
                && !(name.is_empty() || name.starts_with('#') || name.contains(char::is_control))
            {
                addresses.entry(name.to_owned()).or_default().push(address);
                let name = name.to_owned();
                functions.entry(address).or_insert(Function { name, size });
            }
        }
        Ok(Self {
            identity: (metadata.dev(), metadata.ino()),
            entry: elf.entry(),
            code,
            instructions,
            functions,
            addresses,
        })
    }

    pub fn is_at(&self, path: &Path) -> bool {
        (path.metadata()).is_ok_and(|file| (file.dev(), file.ino()) == self.identity)
    }

    pub fn has(&self, name: &str) -> bool {
        self.addresses.contains_key(name)
    }

    /// The pages of its code, by number.
    pub fn pages(&self) -> Range<u64> {
        pages(self.code.clone())
    }

    /// How many pages these functions lie on.
    pub fn pages_of(&self, names: &[&str]) -> u64 {
        let starts = names
            .iter()
            .filter_map(|&name| self.addresses.get(name))
            .flatten();
        let all = starts.flat_map(|start| pages(*start..start + self.functions[start].size));
        all.collect::<HashSet<_>>().len() as u64
    }

    /// Whether these functions lie in this order. A few cannot, since those that share a section
    /// move together. In any other layout about half of the steps go backwards.
    pub fn follows(&self, names: &[&str]) -> bool {
        let starts = names
            .iter()
            .filter_map(|&name| self.addresses.get(name)?.first());
        // Those of C's start files have no size, and most have no section of their own.
        let starts: Vec<_> = starts
            .filter(|start| self.functions[start].size > 0)
            .collect();
        let backwards = starts.windows(2).filter(|pair| pair[0] > pair[1]).count();
        !starts.is_empty() && backwards * 5 <= starts.len()
    }
}

fn pages(addresses: Range<u64>) -> Range<u64> {
    addresses.start / page_bytes()..addresses.end.div_ceil(page_bytes())
}
