//! The stacks of all snapshots, by name, as two trees: one of every frame and one of the user's.

use std::collections::HashMap;
use std::env;
use std::path::PathBuf;

use heaplens::__private::About;
use heaplens::__private::Survey;
use serde::Serialize;

use super::packed::{Packed, Table, optional};
use super::pool::Pool;
use super::source::Excerpts;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Frame {
    name: u32,
    file: Option<u32>,
    line: u32,
    is_own: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Stack {
    all: u32,
    own: u32,
    call: Option<u32>,
}

/// Each entry is a caller and a frame. Node 0 is above all, so entry `i` is node `i + 1`.
#[derive(Default)]
struct Tree(Pool<(u32, u32)>);

impl Tree {
    fn node(&mut self, innermost_first: &[usize], numbers: &[u32]) -> u32 {
        let frames = innermost_first.iter().rev();
        frames.fold(0, |caller, &frame| {
            self.0.number(&(caller, numbers[frame])) + 1
        })
    }

    /// A node says how far back its caller is, which is mostly 1.
    fn table(&self) -> Table {
        let nodes = (1..).zip(self.0.values());
        let rows = nodes.map(|(node, &(caller, frame))| [node - u64::from(caller), frame.into()]);
        Table::new(["back", "frame"], std::iter::once([0, 0]).chain(rows))
    }
}

pub struct Code {
    folder: Option<PathBuf>,
    words: Pool<String>,
    frames: Pool<Frame>,
    all: Tree,
    own: Tree,
    stacks: Pool<Stack>,
    excerpts: Option<Excerpts>,
    /// The snapshots that `numbers` is good for: those of one run that have the same names.
    numbered_for: Option<(u64, Option<String>)>,
    /// The report's number for each stack of the latest snapshot.
    numbers: HashMap<u32, u32>,
}

#[derive(Serialize)]
pub struct CodeData {
    words: Packed,
    frames: Table,
    all: Table,
    own: Table,
    stacks: Table,
    excerpts: Option<Packed>,
}

impl Code {
    pub fn new(with_source: bool) -> Self {
        Self {
            folder: env::current_dir().ok(),
            words: Pool::default(),
            frames: Pool::default(),
            all: Tree::default(),
            own: Tree::default(),
            stacks: Pool::default(),
            excerpts: with_source.then(Excerpts::default),
            numbered_for: None,
            numbers: HashMap::new(),
        }
    }

    /// Adds a snapshot's stacks, and gives the report's number for each.
    pub fn add(&mut self, survey: &Survey, about: &About) -> &HashMap<u32, u32> {
        let naming = Some((about.run, about.advice.clone()));
        if self.numbered_for != naming {
            self.numbered_for = naming;
            self.numbers.clear();
        }
        let frames = self.add_frames(survey);
        // In the order of their first allocation, which keeps related stacks together.
        let mut stacks: Vec<_> = survey.stacks().map(|(stack, _)| stack).collect();
        stacks.sort_unstable();
        for stack in stacks {
            self.numbers.entry(stack).or_insert_with(|| {
                let facts = survey.stack(stack);
                self.stacks.number(&Stack {
                    all: self.all.node(&facts.all, &frames),
                    own: self.own.node(&facts.own, &frames),
                    call: facts.call.map(|frame| frames[frame]),
                })
            });
        }
        &self.numbers
    }

    fn add_frames(&mut self, survey: &Survey) -> Vec<u32> {
        let frames = survey.frames(self.folder.as_deref()).map(|facts| {
            let number = self.frames.number(&Frame {
                name: self.words.number(&facts.name),
                file: facts.short_file.map(|file| self.words.number(file)),
                line: facts.line.unwrap_or(0),
                is_own: facts.is_own,
            });
            if let (Some(excerpts), true, Some(file), Some(line)) =
                (&mut self.excerpts, facts.is_own, facts.file, facts.line)
            {
                excerpts.add(number, file, line);
            }
            number
        });
        frames.collect()
    }

    pub fn finish(self) -> CodeData {
        let frames = self.frames.values().iter();
        let frames = frames.map(|it| {
            [
                it.name.into(),
                optional(it.file),
                it.line.into(),
                it.is_own.into(),
            ]
        });
        let stacks = self.stacks.values().iter();
        let stacks = stacks.map(|it| [it.all.into(), it.own.into(), optional(it.call)]);
        CodeData {
            words: Packed::of(&self.words.values()),
            frames: Table::new(["name", "file", "line", "isOwn"], frames),
            all: self.all.table(),
            own: self.own.table(),
            stacks: Table::new(["all", "own", "call"], stacks),
            excerpts: self.excerpts.map(Excerpts::finish),
        }
    }
}
