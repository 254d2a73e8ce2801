//! Reads the address map.

mod guards;
mod kinds;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use heaplens_analysis::model::address_map::{Region, RegionKind};
use heaplens_recorder::record;

use super::super::Tally;
use crate::os;
use crate::os::linux::units;

/// `smaps` has 25 lines for each region. Past this many, resident sizes cost too much.
const MAX_DETAILED: usize = 8192;

#[derive(Clone)]
struct Mapping {
    region: Region,
    offset: u64,
    /// Mapped with `MAP_NORESERVE`, as allocators do.
    is_unreserved: bool,
    /// Has guard pages that are no region of their own, as stacks do from glibc 2.42.
    has_inner_guard: bool,
}

pub struct Map {
    mappings: Vec<Mapping>,
    /// As the kernel counts them.
    count: u64,
}

impl Map {
    pub(super) fn read(folder: &Path) -> Option<Self> {
        let read =
            |name, most| Self::parse(BufReader::new(File::open(folder.join(name)).ok()?), most);
        let Self { mappings, count } =
            read("smaps", MAX_DETAILED).or_else(|| read("maps", usize::MAX))?;
        let mut all = Vec::with_capacity(mappings.len());
        for mapping in mappings {
            let split = || guards::split(&mapping, &File::open(folder.join("pagemap")).ok()?);
            match mapping.has_inner_guard.then(split).flatten() {
                Some(stacks) => all.extend(stacks),
                None => all.push(mapping),
            }
        }
        Some(Self {
            mappings: all,
            count,
        })
    }

    fn parse(mut file: impl BufRead, most: usize) -> Option<Self> {
        let (mut mappings, mut line) = (Vec::<Mapping>::new(), Vec::new());
        while file.read_until(b'\n', &mut line).ok()? != 0 {
            match &line[..] {
                [b'0'..=b'9' | b'a'..=b'f', ..] => {
                    let mapping = Mapping::parse(&String::from_utf8_lossy(&line))?;
                    // A map that changes while it is read can list an address twice.
                    while mappings
                        .pop_if(|it| it.region.end > mapping.region.start)
                        .is_some()
                    {}
                    mappings.push(mapping);
                    if mappings.len() > most {
                        return None;
                    }
                }
                [b'R', b's', b's', b':', kilobytes @ .., b'k', b'B', b'\n'] => {
                    let kilobytes: u64 =
                        str::from_utf8(kilobytes.trim_ascii()).ok()?.parse().ok()?;
                    mappings.last_mut()?.region.resident = Some(kilobytes * 1024);
                }
                [b'V', b'm', b'F', flags @ ..] => {
                    let (last, mut flags) = (mappings.last_mut()?, flags);
                    while let [_, rest @ ..] = flags {
                        last.is_unreserved |= matches!(flags, [b' ', b'n', b'r', ..]);
                        last.has_inner_guard |= matches!(flags, [b' ', b'g', b'u', ..]);
                        flags = rest;
                    }
                }
                _ => {}
            }
            line.clear();
        }
        // The kernel lists this page, but it is not the process's.
        mappings.pop_if(|it| it.region.name.as_deref() == Some("[vsyscall]"));
        let count = mappings.len() as u64;
        (count != 0).then_some(Self { mappings, count })
    }

    pub(in crate::capture::counters) fn count(&self) -> u64 {
        self.count
    }

    /// `tally` is given for this process, whose blocks and own mappings are then told apart.
    pub(in crate::capture::counters) fn regions(mut self, tally: Option<&Tally>) -> Vec<Region> {
        kinds::classify(&mut self.mappings);
        let Some(tally) = tally else {
            kinds::find_other_allocator(&mut self.mappings, &[]);
            return self
                .mappings
                .into_iter()
                .map(|it| it.region)
                .collect::<Vec<_>>();
        };
        let mut cuts: Vec<_> = own_ranges().map(|it| (it, RegionKind::Own)).collect();
        if tally.is_in_malloc {
            cuts.extend(
                tally
                    .large_blocks
                    .iter()
                    .map(|it| (it.clone(), RegionKind::Heap)),
            );
        } else {
            kinds::find_other_allocator(&mut self.mappings, &tally.landmarks);
        }
        let page = units::page_bytes();
        for (range, _) in &mut cuts {
            *range = range.start / page * page..range.end.next_multiple_of(page);
        }
        cuts.sort_by_key(|(range, _)| range.start);
        let mut regions = Vec::new();
        for Mapping { region, .. } in self.mappings {
            let first = cuts.partition_point(|(range, _)| range.end <= region.start);
            let inside = cuts[first..]
                .iter()
                .take_while(|(it, _)| it.start < region.end);
            // A large block in an arena has no mapping of its own.
            let is_arena = region.kind == RegionKind::Heap;
            let inside = inside.filter(|(_, kind)| !is_arena || *kind == RegionKind::Own);
            split(region.clone(), inside, &mut regions);
        }
        regions
    }
}

impl Mapping {
    /// `7f00-7f10 rw-p 00000000 08:01 1234    /a name`
    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.splitn(6, ' ');
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = fields.next()?.split_once('-')?;
        let permissions = fields.next()?.as_bytes().try_into().ok()?;
        let offset = hex(fields.next()?)?;
        let name = fields.nth(2).unwrap_or("").trim_ascii();
        Some(Self {
            region: Region {
                start: hex(start)?,
                end: hex(end).filter(|&it| Some(it) > hex(start))?,
                kind: RegionKind::Anonymous,
                permissions,
                name: (!name.is_empty()).then(|| name.into()),
                resident: None,
            },
            offset,
            is_unreserved: false,
            has_inner_guard: false,
        })
    }
}

/// The recorder's tables, and the files that are mapped for their debug info.
fn own_ranges() -> impl Iterator<Item = Range<u64>> {
    let libraries = record::all_modules().filter_map(|it| it.retained_file.clone());
    let all = record::own_mappings()
        .chain(libraries)
        .chain(os::file::mapped_executable());
    all.map(|it| it.start as u64..it.end as u64)
}

/// The kernel merges neighbours that are alike, so ours and the program's can be one region.
fn split<'a>(
    mut rest: Region,
    cuts: impl Iterator<Item = &'a (Range<u64>, RegionKind)>,
    regions: &mut Vec<Region>,
) {
    for (cut, kind) in cuts {
        take_front(&mut rest, cut.start, regions);
        if let Some(piece) = take_front(&mut rest, cut.end, regions) {
            piece.kind = *kind;
            if *kind == RegionKind::Heap {
                piece.name = Some(Arc::from(Region::LARGE_BLOCK));
            }
        }
    }
    take_front(&mut rest, u64::MAX, regions);
}

/// Moves what `rest` has below `end` to `regions`, if that is anything.
fn take_front<'a>(
    rest: &mut Region,
    end: u64,
    regions: &'a mut Vec<Region>,
) -> Option<&'a mut Region> {
    let end = Some(end.min(rest.end)).filter(|&it| it > rest.start)?;
    let resident = rest.resident.map(|all| {
        if end == rest.end {
            all
        } else {
            units::resident_bytes(rest.start..end).map_or(0, |it| it.min(all))
        }
    });
    regions.push(Region {
        end,
        resident,
        ..rest.clone()
    });
    rest.start = end;
    rest.resident = rest.resident.zip(resident).map(|(all, front)| all - front);
    regions.last_mut()
}
