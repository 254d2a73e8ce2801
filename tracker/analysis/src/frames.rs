//! Stacks joined with their names, laid out so that walking one costs no lookup.

use std::borrow::Cow;
use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Range;
use std::sync::Arc;

use super::origin::{Classifier, Origin, file_name, is_musls_start};
use crate::model::heaps::NamedHeap;
use crate::model::names::{Names, SourceFrame};
use crate::model::stacks::{Location, StackId, Stacks};

/// One source frame at one code address, or a gap.
#[derive(Debug)]
pub struct NamedFrame {
    /// Its index in the table.
    pub id: usize,
    pub source: SourceFrame,
    pub origin: Origin,
    /// The file name of its module.
    pub module: Option<Arc<str>>,
    /// The return address, relative to the module if there is one.
    pub offset: u64,
}

impl NamedFrame {
    /// The function, or else what identifies the code in every run of one build.
    pub fn label(&self) -> Cow<'_, str> {
        match (&self.source.function, &self.module) {
            (Some(function), _) => Cow::Borrowed(function),
            _ if self.origin == Origin::Gap => Cow::Borrowed("[frames missing]"),
            (None, Some(module)) => format!("{module}+{:#x}", self.offset).into(),
            (None, None) => format!("{:#x}", self.offset).into(),
        }
    }
}

/// The frames of some stacks of one snapshot.
#[derive(Debug)]
pub struct FrameTable {
    stacks: Arc<Stacks>,
    frames: Vec<NamedFrame>,
    /// Each node's part of `frames`; `None` for a node that is on none of the stacks.
    spans: Vec<Option<Range<u32>>>,
    /// For a stack that passes through an `#[allocator]`, where its caller is: the node, and how
    /// many of that node's frames to skip.
    callers_of_allocators: HashMap<StackId, (StackId, usize)>,
    pub advice: Option<String>,
}

impl FrameTable {
    pub fn new(stacks: &Arc<Stacks>, names: &Names, wanted: &[StackId]) -> Self {
        let mut table = Self {
            stacks: Arc::clone(stacks),
            frames: Vec::new(),
            spans: vec![None; stacks.nodes.len()],
            callers_of_allocators: HashMap::new(),
            advice: names.advice.clone(),
        };
        let mut classifier = Classifier::new(&stacks.modules, names);
        let module_names = stacks.modules.iter().map(|module| file_name(module).into());
        let module_names: Vec<Arc<str>> = module_names.collect();
        let mut known: HashMap<Location, Range<u32>> = HashMap::new();
        for &stack in wanted {
            if let Some(heap) = stacks.heaps.cached_by(stack) {
                table.add_cache(stack, heap);
            }
            let mut next = stack;
            while next != StackId::EMPTY && table.spans[next.index()].is_none() {
                let node = stacks.nodes[next.index()];
                let span = known.entry(node.location).or_insert_with(|| {
                    table.add(node.location, names, &module_names, &mut classifier)
                });
                table.spans[next.index()] = Some(span.clone());
                next = node.caller;
            }
        }
        let is_mark = |frame| marked_allocator(frame).is_some();
        let marks: Vec<_> = table.frames.iter().map(is_mark).collect();
        if marks.contains(&true) {
            let caller = |&stack| Some((stack, table.caller_of_allocator(stack, &marks)?));
            table.callers_of_allocators = wanted.iter().filter_map(caller).collect();
        }
        table
    }

    /// A heap's cache has no stack, and shows as the place that names the heap.
    fn add_cache(&mut self, stack: StackId, heap: &NamedHeap) {
        let id = self.frames.len();
        self.spans[stack.index()] = Some(id as u32..id as u32 + 1);
        self.frames.push(NamedFrame {
            id,
            source: SourceFrame {
                function: Some(format!("[cache of heap {}]", heap.title).into()),
                file: heap.place.as_ref().map(|(file, _)| Arc::clone(file)),
                line: heap.place.as_ref().map(|&(_, line)| line),
            },
            origin: Origin::User,
            module: None,
            offset: 0,
        });
    }

    /// The caller of the outermost `#[allocator]`. `marks` says for each frame whether that
    /// attribute generated it.
    fn caller_of_allocator(&self, stack: StackId, marks: &[bool]) -> Option<(StackId, usize)> {
        let (mut next, mut caller, mut mark) = (stack, None, None::<&NamedFrame>);
        while let Some(frames) = self.of_node(next) {
            for (at, frame) in frames.iter().enumerate() {
                if let Some(mark) = mark.take() {
                    // Without debug info, an allocator that was inlined has no frame.
                    let is_named_so = |name| frame.label().contains(name);
                    let is_allocator = mark.source.line.is_some()
                        || marked_allocator(mark).is_some_and(is_named_so);
                    caller = Some((next, at + usize::from(is_allocator)));
                }
                mark = marks[frame.id].then_some(frame);
            }
            next = self.stacks.nodes[next.index()].caller;
        }
        caller
    }

    fn add(
        &mut self,
        location: Location,
        names: &Names,
        module_names: &[Arc<str>],
        classifier: &mut Classifier,
    ) -> Range<u32> {
        let start = self.frames.len() as u32;
        let (index, address) = match location {
            Location::Code { module, address } => (module.map(|index| index as usize), address),
            Location::Gap => (None, 0),
        };
        let module = index.map(|index| &module_names[index]);
        let offset = address.wrapping_sub(index.map_or(0, |index| self.stacks.modules[index].bias));
        let unnamed = [SourceFrame::default()];
        let sources = names.frames.get(&location);
        for source in sources.map_or(&unnamed[..], |sources| sources) {
            self.frames.push(NamedFrame {
                id: self.frames.len(),
                source: source.clone(),
                origin: match location {
                    Location::Gap => Origin::Gap,
                    Location::Code { .. } => classifier.origin(source, module.map(|name| &**name)),
                },
                module: module.cloned(),
                offset,
            });
        }
        start..self.frames.len() as u32
    }

    /// Every frame of the table, indexed by `NamedFrame::id`.
    pub fn all(&self) -> &[NamedFrame] {
        &self.frames
    }

    /// `None` for the empty stack, and for a node that is on none of the stacks.
    #[inline(always)]
    fn of_node(&self, node: StackId) -> Option<&[NamedFrame]> {
        let span = self.spans.get(node.index())?.as_ref()?;
        Some(&self.frames[span.start as usize..span.end as usize])
    }

    /// The frames of each node that is on one of the stacks.
    pub fn of_each_node(&self) -> impl Iterator<Item = &NamedFrame> {
        let spans = self.spans.iter().flatten();
        spans.flat_map(|span| &self.frames[span.start as usize..span.end as usize])
    }

    /// The frames of one of the wanted stacks, innermost first, gaps included. They begin at the
    /// caller of a marked allocator.
    pub fn frames(&self, stack: StackId) -> Frames<'_> {
        let Some(&(node, skipped)) = self.callers_of_allocators.get(&stack) else {
            return self.frames_with_allocators(stack);
        };
        let mut frames = self.frames_with_allocators(node);
        frames.by_ref().take(skipped).for_each(drop);
        frames
    }

    pub fn frames_with_allocators(&self, stack: StackId) -> Frames<'_> {
        Frames {
            table: self,
            at_node: &[],
            next_node: stack,
        }
    }

    /// The same frames, with those of one code address together.
    #[cfg(feature = "remote")]
    pub fn by_location(&self, stack: StackId) -> impl Iterator<Item = (Location, &[NamedFrame])> {
        let mut next = stack;
        std::iter::from_fn(move || {
            let frames = self.of_node(next)?;
            let location = self.stacks.nodes[next.index()].location;
            next = self.caller(next, frames);
            Some((location, frames))
        })
    }

    /// The node outside `node`, whose frames are given. musl has no unwind tables, so an unwinder
    /// sees a gap beyond the function that starts a thread, where nothing is missing.
    fn caller(&self, node: StackId, frames: &[NamedFrame]) -> StackId {
        let caller = self.stacks.nodes[node.index()].caller;
        let is_start =
            |frame: &NamedFrame| frame.origin == Origin::Runtime && is_musls_start(&frame.source);
        let outside = self.stacks.nodes[caller.index()];
        match (outside.location, outside.caller) {
            (Location::Gap, StackId::EMPTY) if frames.last().is_some_and(is_start) => {
                StackId::EMPTY
            }
            _ => caller,
        }
    }

    /// Numbers the frames, by id, so that those with equal keys get the same number.
    pub fn numbered<'a, K: Hash + Eq>(
        &'a self,
        numbers: &mut HashMap<K, u32>,
        key: impl Fn(&'a NamedFrame) -> K,
    ) -> Vec<u32> {
        let number = |frame| {
            let unused = numbers.len() as u32;
            *numbers.entry(key(frame)).or_insert(unused)
        };
        self.frames.iter().map(number).collect()
    }
}

#[derive(Clone)]
pub struct Frames<'a> {
    table: &'a FrameTable,
    at_node: &'a [NamedFrame],
    next_node: StackId,
}

impl<'a> Iterator for Frames<'a> {
    type Item = &'a NamedFrame;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let [frame, rest @ ..] = self.at_node {
                self.at_node = rest;
                return Some(frame);
            }
            self.at_node = self.table.of_node(self.next_node)?;
            self.next_node = self.table.caller(self.next_node, self.at_node);
        }
    }
}

/// The name of the function whose `#[heaplens::allocator]` made this frame.
fn marked_allocator(frame: &NamedFrame) -> Option<&str> {
    let function = frame.source.function.as_deref()?;
    let (_, rest) = function.split_once("__heaplens_in_")?;
    rest.split(|c: char| !c.is_alphanumeric() && c != '_')
        .next()
}

/// Whether frames are missing from a stack. Only one with a gap needs its names.
pub fn is_truncated<'a>(
    stacks: &Stacks,
    stack: StackId,
    table: impl FnOnce() -> &'a FrameTable,
) -> bool {
    let has_gap = stacks
        .locations(stack)
        .any(|location| location == Location::Gap);
    let shows_gap = || {
        let mut frames = table().frames_with_allocators(stack);
        frames.any(|frame| frame.origin == Origin::Gap)
    };
    stack == StackId::EMPTY || (has_gap && stacks.heaps.cached_by(stack).is_none() && shows_gap())
}
