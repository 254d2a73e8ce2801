//! Copies what the recorder knows of named heaps into the model.

use heaplens_analysis::model::heap::Block;
use heaplens_analysis::model::heaps::{
    Heaps, Misuse, MisuseKind, NATIVE, NATIVE_NAME, NamedHeap, Tag,
};
use heaplens_analysis::model::stacks::StackId;
use heaplens_recorder::record::{
    self, FIRST_NAMED, HeapRecord, LockedRecorder, MisuseRecord, TaggedStack,
};

use super::marks::{self, Mark};
use super::recorder::block;
use super::{CaptureError, freeze, reserve_with_margin};

const _: () = assert!(NATIVE == record::NATIVE);

/// How many rows each list of a `HeapsCopy` needs.
#[derive(Clone, Copy)]
pub(super) struct HeapLengths([usize; 4]);

impl HeapLengths {
    pub fn of(recorder: &LockedRecorder) -> Self {
        Self([
            recorder.mark_count(),
            recorder.heaps().len(),
            recorder.tagged_stacks().len(),
            recorder.misuses().len(),
        ])
    }

    pub fn marks(&self) -> usize {
        self.0[0]
    }
}

#[derive(Default)]
pub(super) struct HeapsCopy {
    marks: Vec<Mark>,
    heaps: Vec<HeapRecord>,
    tagged: Vec<TaggedStack>,
    misuses: Vec<MisuseRecord>,
}

impl HeapsCopy {
    pub fn has_capacity(&self, HeapLengths([marks, heaps, tagged, misuses]): HeapLengths) -> bool {
        self.marks.capacity() >= marks
            && self.heaps.capacity() >= heaps
            && self.tagged.capacity() >= tagged
            && self.misuses.capacity() >= misuses
    }

    pub fn reserve(&mut self, lengths: HeapLengths) -> Result<(), CaptureError> {
        let HeapLengths([marks, heaps, tagged, misuses]) = lengths;
        *self = Self::default();
        reserve_with_margin(&mut self.marks, marks)?;
        reserve_with_margin(&mut self.heaps, heaps)?;
        reserve_with_margin(&mut self.tagged, tagged)?;
        reserve_with_margin(&mut self.misuses, misuses)
    }

    pub fn fill(&mut self, recorder: &LockedRecorder, now: u32) {
        recorder.for_each_mark(|heap, address, record| {
            self.marks.push(Mark {
                block: block(address, record, now),
                heap,
                is_cached: !record.is_listed(),
            });
        });
        self.heaps.extend_from_slice(recorder.heaps());
        self.tagged.extend_from_slice(recorder.tagged_stacks());
        self.misuses.extend_from_slice(recorder.misuses());
    }

    /// Fits the marks into `blocks`, which ascend. The cached ones keep their whole size.
    pub fn into_heaps(self, blocks: &mut Vec<Block>) -> Heaps {
        let tag = |tagged: &TaggedStack| Tag {
            stack: StackId(tagged.stack),
            heap: tagged.tag.heap,
            type_name: Some(tagged.tag.type_name).filter(|name| !name.is_empty()),
        };
        let mut heaps = Heaps {
            tags: self.tagged.iter().map(tag).collect(),
            misuses: self.misuses.iter().map(misuse).collect(),
            ..Heaps::default()
        };
        if record::tracks_native() {
            heaps.list.push(native_heap(&heaps, blocks));
        }
        for (id, heap) in (FIRST_NAMED..).zip(&self.heaps) {
            heaps.list.push(self.named(id, heap));
        }
        if !self.marks.is_empty() {
            *blocks = marks::fit_into_blocks(blocks, self.marks, &mut heaps);
        }
        heaps
    }

    fn named(&self, id: u16, heap: &HeapRecord) -> NamedHeap {
        let source = heap.source;
        let has_name = |other: &&HeapRecord| other.source.name == source.name;
        let same_name = self.heaps.iter().filter(has_name);
        let is_unique =
            same_name.clone().count() == 1 && !["global", NATIVE_NAME].contains(&source.name);
        let krate = crate_name(heap);
        let title = match same_name.filter(|other| crate_name(other) == krate).count() {
            _ if is_unique => source.name.to_owned(),
            1 => format!("{krate}::{}", source.name),
            // Two versions of one crate.
            _ => format!("{krate}#{id}::{}", source.name),
        };
        NamedHeap {
            id,
            name: source.name.into(),
            title: title.into(),
            place: Some((source.place.file().into(), source.place.line())),
            cache_stack: Some(StackId(heap.cache_stack)),
            frees_one_by_one: HeapRecord::frees_one_by_one(id),
            ..NamedHeap::default()
        }
    }
}

/// The heaps that have been used and their stacks, without figures. Call it inside `own_memory`.
pub fn heap_names() -> Result<Heaps, CaptureError> {
    let mut copy = HeapsCopy::default();
    loop {
        let recorder = freeze()?;
        let lengths = HeapLengths([0, recorder.heaps().len(), recorder.tagged_stacks().len(), 0]);
        if copy.has_capacity(lengths) {
            copy.heaps.extend_from_slice(recorder.heaps());
            copy.tagged.extend_from_slice(recorder.tagged_stacks());
            drop(recorder);
            return Ok(copy.into_heaps(&mut Vec::new()));
        }
        drop(recorder);
        copy.reserve(lengths)?;
    }
}

/// The name of the crate that names a heap, or else of its package's folder.
fn crate_name(heap: &HeapRecord) -> &'static str {
    let folder = heap.source.package_folder().rsplit(['/', '\\']);
    let mut names = [heap.source.crate_name()].into_iter().chain(folder);
    names.find(|name| !name.is_empty()).unwrap_or("crate")
}

fn native_heap(heaps: &Heaps, blocks: &[Block]) -> NamedHeap {
    let mut heap = NamedHeap {
        id: NATIVE,
        title: NATIVE_NAME.into(),
        name: NATIVE_NAME.into(),
        frees_one_by_one: true,
        ..NamedHeap::default()
    };
    let mut is_native = vec![false; heaps.tags.last().map_or(0, |tag| tag.stack.index() + 1)];
    for tag in &heaps.tags {
        is_native[tag.stack.index()] = tag.heap == NATIVE;
    }
    let is_native = is_native.as_slice();
    for block in blocks {
        let stack = block.stack.0 as usize;
        if stack < is_native.len() && is_native[stack] {
            heap.used_bytes += block.size;
            heap.used_blocks += 1;
        }
    }
    heap
}

fn misuse(record: &MisuseRecord) -> Misuse {
    Misuse {
        heap: record.heap,
        kind: match record.kind {
            record::MisuseKind::UnknownBlock => MisuseKind::UnknownBlock,
            record::MisuseKind::DoubleFree => MisuseKind::DoubleFree,
            record::MisuseKind::Overlap => MisuseKind::Overlap,
        },
        stack: StackId(record.stack),
        count: record.count,
    }
}
