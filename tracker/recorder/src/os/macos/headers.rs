//! The headers of a loaded Mach-O module. This asks nothing of the system, so it is tested on Linux.

use std::ops::Range;

use object::LittleEndian as LE;
use object::macho::{self, MachHeader64, Section64, SegmentCommand64};
use object::read::macho::{LoadCommandData, MachHeader, Segment};

/// The part that has a fixed size. The commands follow.
pub const HEADER_BYTES: usize = size_of::<MachHeader64<LE>>();

pub struct Headers<'data> {
    header: &'data MachHeader64<LE>,
    data: &'data [u8],
    /// What the loader has added to the addresses in the commands.
    slide: u64,
}

impl<'data> Headers<'data> {
    /// With the commands, given the first `HEADER_BYTES`.
    pub fn whole_len(data: &[u8]) -> Option<usize> {
        let header = MachHeader64::<LE>::parse(data, 0).ok()?;
        Some(HEADER_BYTES + header.sizeofcmds(LE) as usize)
    }

    /// `data` is what is loaded at `start`, or a copy of that.
    pub fn parse(start: usize, data: &'data [u8]) -> Option<Self> {
        let header = MachHeader64::parse(data, 0).ok()?;
        let mut headers = Self {
            header,
            data,
            slide: 0,
        };
        let text = headers.text();
        headers.slide = start.wrapping_sub(text.start) as u64;
        (!text.is_empty()).then_some(headers)
    }

    fn commands(&self) -> impl Iterator<Item = LoadCommandData<'data, LE>> + use<'data> {
        let mut commands = self.header.load_commands(LE, self.data, 0).ok();
        std::iter::from_fn(move || commands.as_mut()?.next().ok()?)
    }

    fn segments(
        &self,
    ) -> impl Iterator<Item = (&'data SegmentCommand64<LE>, &'data [u8])> + use<'data> {
        (self.commands()).filter_map(|command| command.segment_64().ok()?)
    }

    fn range(&self, address: u64, size: u64) -> Range<usize> {
        let start = address.wrapping_add(self.slide);
        start as usize..start.wrapping_add(size) as usize
    }

    fn ranges(
        &self,
        is_wanted: impl Fn(&SegmentCommand64<LE>) -> bool,
    ) -> impl Iterator<Item = Range<usize>> {
        let wanted = self
            .segments()
            .filter(move |(segment, _)| is_wanted(segment));
        wanted.map(|(segment, _)| self.range(segment.vmaddr(LE), segment.vmsize(LE)))
    }

    /// The segment that starts with the headers, and has the code.
    pub fn text(&self) -> Range<usize> {
        let mut text = self.ranges(|segment| segment.name() == macho::SEG_TEXT.as_bytes());
        text.next().unwrap_or(0..0)
    }

    /// The segments that the program can write: its statics.
    pub fn data(&self) -> impl Iterator<Item = Range<usize>> {
        self.ranges(is_writable)
    }

    /// The other segments that can be read, such as the one with the vtables.
    pub fn constants(&self) -> impl Iterator<Item = Range<usize>> {
        self.ranges(|segment| {
            segment.initprot(LE).contains(macho::VM_PROT_READ) && !is_writable(segment)
        })
    }

    fn sections(&self, kind: macho::SectionType) -> impl Iterator<Item = Range<usize>> {
        let sections = self.segments();
        let sections =
            sections.flat_map(|(segment, data)| segment.sections(LE, data).unwrap_or_default());
        let range =
            |section: &Section64<LE>| self.range(section.addr.get(LE), section.size.get(LE));
        (sections.filter(move |section| section.flags.get(LE).typ() == kind)).map(range)
    }

    /// Where the first descriptor of a thread-local is, and the size of each thread's block of them.
    pub fn thread_locals(&self) -> Option<(usize, usize)> {
        let descriptors = self.sections(macho::S_THREAD_LOCAL_VARIABLES).next()?;
        let values = self.sections(macho::S_THREAD_LOCAL_REGULAR);
        let values = values.chain(self.sections(macho::S_THREAD_LOCAL_ZEROFILL));
        let block = values.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))?;
        Some((descriptors.start, block.len()))
    }

    /// Empty if the linker wrote none.
    pub fn uuid(&self) -> &'data [u8] {
        let found = self.commands().find_map(|command| command.uuid().ok()?);
        found.map_or(&[], |command| &command.uuid)
    }

    pub fn is_executable(&self) -> bool {
        self.header.filetype(LE) == macho::MH_EXECUTE
    }

    /// Whether it is the loader, or in the system's cache of libraries. Those are never unmapped.
    pub fn is_systems(&self) -> bool {
        self.header.filetype(LE) == macho::MH_DYLINKER
            || self.header.flags(LE).contains(macho::MH_DYLIB_IN_CACHE)
    }
}

/// Some are writable only until the loader has filled in their addresses.
fn is_writable(segment: &SegmentCommand64<LE>) -> bool {
    segment.initprot(LE).contains(macho::VM_PROT_WRITE)
        && !segment.flags(LE).contains(macho::SG_READ_ONLY)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "needs programs for macOS"]
    fn a_real_program_has_its_parts_where_it_is_loaded() {
        const START: usize = 0x1_0234_0000;
        let folder = std::env::var("MACH_O_BUILDS").expect("run `.ci/platforms macos`");
        let file = std::fs::read(folder + "/in-objects/mach_o").unwrap();
        let len = Headers::whole_len(&file[..HEADER_BYTES]).unwrap();
        let headers = Headers::parse(START, &file[..len]).unwrap();
        assert!(headers.is_executable() && !headers.is_systems());
        assert_eq!((headers.text().start, headers.uuid().len()), (START, 16));

        // `__DATA_CONST` lies between the two, and is writable only for the loader.
        let [data] = &headers.data().collect::<Vec<_>>()[..] else {
            panic!("there is one segment of statics");
        };
        let constants: Vec<_> = headers.constants().collect();
        assert_eq!(constants[0], headers.text());
        assert!(constants[0].end <= constants[1].start && constants[1].end <= data.start);
        let (descriptors, size) = headers.thread_locals().unwrap();
        assert!(data.contains(&descriptors) && (64..4096).contains(&size));
    }
}
