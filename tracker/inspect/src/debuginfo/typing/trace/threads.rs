//! Roots on stacks and in registers.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use heaplens_analysis::model::graph::{Root, RootKind};
use heaplens_analysis::model::image::StoppedThread;
use heaplens_common::own_code::{CAPTURING, CHECK_LOOP, INSPECTING, UNTRACKED, within_own_crate};
use heaplens_common::toolchain::types::DRAINING;
use heaplens_common::toolchain::{self, sources};

use super::globals::root;
use super::local_values::Locator;
use super::scan::{Alignment, Hit};
use super::unwind::{Frame, Unwinder, is_at_system_call, preserved_vectors};
use super::walk::Walk;
use super::{Tracer, flag};
use crate::debuginfo::typing::program::Call;

/// Stands for the name of a thread-local that the system keeps.
pub(super) const KEY: &str = if cfg!(windows) {
    "(TLS slot)"
} else {
    "(pthread key)"
};

/// What one thread holds, without heaplens's own frames.
pub(super) struct ThreadRoots {
    pub name: Arc<str>,
    pub is_caller: bool,
    /// It was stopped at a system call.
    pub is_waiting: bool,
    /// Its frames show it in the middle of a method of a collection or a smart pointer.
    pub is_in_collection: bool,
    /// One of those frames does not list its variables.
    pub is_in_optimised_collection: bool,
    pub frames: Vec<Frame>,
    pub stacks: Vec<Range<u64>>,
    pub stack_words: Vec<Hit>,
    /// Their `address` means nothing.
    pub registers: Vec<Hit>,
    /// What was taken out of those two lists, as the leftovers of a finished call.
    pub stale_words: Vec<Hit>,
}

pub(super) fn thread_name(thread: &StoppedThread) -> Arc<str> {
    let name = thread.name.clone();
    name.unwrap_or_else(|| thread.os_id.to_string()).into()
}

impl Tracer<'_, '_> {
    pub fn read_threads(&mut self) -> Vec<ThreadRoots> {
        let areas = self.areas;
        let mut unwinder = Unwinder::new(areas);
        let mut threads = Vec::new();
        for thread in &areas.threads {
            if thread.is_harness {
                self.add_control_block_root(thread, &[]);
                self.add_harness_stack(thread);
            } else {
                threads.push(self.read_thread(thread, &mut unwinder));
            }
        }
        threads.sort_by_key(|roots| !roots.is_caller);
        threads
    }

    fn read_thread(&mut self, thread: &StoppedThread, unwinder: &mut Unwinder) -> ThreadRoots {
        let mut frames = unwinder.frames(thread, &mut self.pages);
        let inner = if thread.is_caller {
            0
        } else {
            self.count_frames_within_capture(&frames)
        };
        let mut own_frames = inner + self.count_own_frames(&frames[inner..]);
        if !thread.is_caller && !self.is_inspecting(&frames[..own_frames]) {
            own_frames = 0;
        }
        frames.drain(..own_frames);
        self.add_control_block_root(thread, &frames);

        let (mut stacks, mut stack_words) = (thread.stacks.clone(), Vec::new());
        for range in &mut stacks {
            if own_frames > 0 && range.contains(&frames[0].bottom()) {
                range.start = frames[0].bottom();
            }
            let (hits, has_holes) = self.hits(range.clone(), Alignment::Any);
            self.is_any_stack_unreadable |= has_holes;
            stack_words.extend(hits);
        }
        // The C library puts these at the top of the stack's mapping, and they have their own
        // roots.
        let thread_locals = thread.thread_locals.iter().map(|(_, range)| range);
        for range in thread_locals.chain([&thread.control_block]) {
            stack_words.retain(|hit| !range.contains(&hit.address));
        }
        let mut words: Vec<_> = frames[0].register_values().collect();
        let is_waiting =
            !thread.is_caller && is_at_system_call(thread.instruction_pointer, &mut self.pages);
        let is_in_call = own_frames > 0 || is_waiting && self.probe(&frames[0]).is_none();
        words.extend(if is_in_call {
            preserved_vectors(&thread.other_registers)
        } else {
            &thread.other_registers
        });
        let hit = |word| self.in_register(word);
        let registers: Vec<_> = words.iter().copied().filter_map(hit).collect();
        let mut roots = ThreadRoots {
            name: thread_name(thread),
            is_caller: thread.is_caller,
            is_waiting,
            is_in_collection: false,
            is_in_optimised_collection: false,
            stacks,
            frames,
            stack_words,
            registers,
            stale_words: Vec::new(),
        };
        if is_waiting {
            self.drop_stale_words(thread, &mut roots);
            self.drop_words_under_flags(&mut roots);
        }
        for hit in roots.stack_words.iter().chain(&roots.registers) {
            self.set(hit.block, flag::ON_STACK);
        }
        roots
    }

    /// The hit of a register that has this word.
    pub fn in_register(&self, word: u64) -> Option<Hit> {
        Some(Hit {
            address: 0,
            word,
            block: self.index.find(word)?,
        })
    }

    /// The C library's record of a thread keeps the start routine and then its argument, which Rust
    /// has long since freed. So a word that follows the address of a running function is ignored.
    fn add_control_block_root(&mut self, thread: &StoppedThread, frames: &[Frame]) {
        let mut hits = self.root_hits(&thread.control_block);
        hits.retain(|hit| {
            let covers = |&word: &u64| (word..word + 8).contains(&hit.address);
            let before = self.pages.word(hit.address - 8);
            let is_argument =
                before.is_some() && frames.iter().any(|frame| frame.function == before);
            !is_argument && !thread.stale_words.iter().any(covers)
        });
        let later = thread.values_of_later_keys.iter();
        hits.extend(later.filter_map(|&word| self.in_register(word)));
        let name = thread_name(thread);
        let root = root(RootKind::ThreadLocal, KEY, Some(&name));
        self.add_untyped_root(root, &hits, None);
    }

    /// The innermost frames up to heaplens's last. Their words are stale or our own, except for
    /// the caller's registers that they saved, which unwinding has restored.
    fn count_own_frames(&mut self, frames: &[Frame]) -> usize {
        let mut count = 0;
        for (index, frame) in frames[..frames.len() - 1].iter().enumerate() {
            let calls = self.calls_in(frame);
            let symbol = calls.is_empty().then(|| self.symbol_of(frame)).flatten();
            let mut names = calls.iter().map(|call| call.name).chain(symbol.as_deref());

            if names.any(|name| name.contains(CHECK_LOOP)) {
                break;
            }
            let (is_own, is_library) = match symbol.as_deref() {
                // With no debug info, `untracked` may have the user's closure inlined in it.
                Some(name) => (
                    within_own_crate(name).is_some() && !name.contains(UNTRACKED),
                    toolchain::is_in(name.trim_start_matches('<'), toolchain::STD),
                ),
                None => {
                    let has_user_code = calls
                        .iter()
                        .any(|call| !call.is_std() && !call.is_heaplens());
                    let has_own_code = calls.iter().any(|call| call.is_heaplens());
                    (has_own_code && !has_user_code, !has_user_code)
                }
            };
            if is_own {
                count = index + 1;
            } else if !is_library && (count > 0 || !calls.is_empty()) {
                break;
            }
        }
        count
    }

    /// Whatever a capture calls works for it, even the program's allocator or another crate's code.
    fn count_frames_within_capture(&mut self, frames: &[Frame]) -> usize {
        let is_capture = |frame: &Frame| {
            let calls = self.calls_in(frame);
            let own = calls.last().filter(|call| call.is_heaplens());
            own.is_some_and(|call| call.path().trim_start_matches('<').starts_with(CAPTURING))
        };
        frames[..frames.len() - 1]
            .iter()
            .rposition(is_capture)
            .unwrap_or(0)
    }

    /// Whether another thread is at the same work as the caller, which leaves all blocks' addresses
    /// in its frames. Elsewhere in heaplens it may have the only pointer to a block.
    fn is_inspecting(&mut self, own_frames: &[Frame]) -> bool {
        let mut names = own_frames.iter().filter_map(|frame| self.symbol_of(frame));
        let is_in = |name: &str, module| name.trim_start_matches('<').starts_with(module);
        names.any(|name| INSPECTING.iter().any(|&module| is_in(&name, module)))
    }

    /// Where the frame's code is in the program's file, if it is there.
    pub fn probe(&self, frame: &Frame) -> Option<u64> {
        let bias = self.plans.program.bias;
        let mut modules = self.areas.modules.iter();
        let program = modules.find(|loaded| loaded.module.bias == bias)?;
        program
            .has_code_at(frame.instruction)
            .then(|| frame.instruction - bias)
    }

    pub fn calls_in(&mut self, frame: &Frame) -> Arc<[Arc<Call>]> {
        let probe = self.probe(frame);
        probe.map_or_else(Arc::default, |probe| self.plans.program.calls_at(probe))
    }

    fn symbol_of(&mut self, frame: &Frame) -> Option<Arc<str>> {
        self.plans.program.function_symbol(self.probe(frame)?)
    }

    pub fn walk_threads(&mut self, threads: &mut [ThreadRoots]) {
        for roots in threads {
            for frame in &roots.frames {
                if self.walk_locals(frame, &roots.name) {
                    self.note_changing_frame(frame);
                    roots.is_in_collection = true;
                    roots.is_in_optimised_collection |= !self.has_variables(frame);
                }
            }
            self.add_word_roots(roots);
        }
    }

    /// Returns whether the frame may be halfway through changing a collection.
    fn walk_locals(&mut self, frame: &Frame, thread: &Arc<str>) -> bool {
        let Some(probe) = self.probe(frame) else {
            return false;
        };
        let calls = self.plans.program.calls_at(probe);
        let mut files = calls.iter().filter_map(|call| call.file.as_deref());
        let mut is_in_collection = files.any(sources::changes_collections);
        if calls.iter().all(|call| call.is_std()) {
            return is_in_collection;
        }
        let scope = self.plans.program.scope_at(probe);
        let locator = Locator::new(frame, &scope, &mut self.pages);
        for local in &scope.locals {
            let own_type = self.type_of(local.die);
            is_in_collection |= DRAINING.iter().any(|name| own_type.name.contains(name));
            let Some((window, base)) = locator.value(local, own_type.size, &mut self.pages) else {
                continue;
            };
            let mut walk = Walk {
                is_certain: true,
                is_local: true,
                ..Walk::default()
            };
            let edges = self.walk_variable(local.die, &window, base, &mut walk);
            if !edges.is_empty() {
                let root = Root {
                    type_name: Some(self.type_name(local.die)),
                    function: calls.get(local.call).map(|call| call.path()),
                    ..root(RootKind::Local, local.name, Some(thread))
                };
                self.add_root(root, edges, Vec::new());
            }
        }
        is_in_collection
    }

    fn add_word_roots(&mut self, roots: &ThreadRoots) {
        let frames = &roots.frames;
        let mut by_frame: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for hit in &roots.stack_words {
            let inner = frames.partition_point(|frame| frame.bottom() <= hit.address);
            let is_within = |&index: &usize| frames[index].top.is_some_and(|top| hit.address < top);
            let frame = inner.checked_sub(1).filter(is_within);
            by_frame.entry(frame).or_default().push(*hit);
        }
        for (index, hits) in by_frame {
            let function = index.and_then(|index| {
                let frame = &frames[index];
                let path = self.calls_in(frame).last().map(|call| call.path());
                path.filter(|path| path.contains("::"))
                    .or_else(|| self.symbol_of(frame))
            });
            let root = root(RootKind::StackWord, "", Some(&roots.name));
            self.add_word_root(Root { function, ..root }, &hits, Vec::new());
        }
        let root = root(RootKind::Register, "", Some(&roots.name));
        let in_transit = self.blocks_in_transit(roots);
        self.add_word_root(root, &roots.registers, in_transit);
    }

    fn add_word_root(&mut self, root: Root, hits: &[Hit], mut fallbacks: Vec<u32>) {
        let (aligned, others): (Vec<Hit>, _) = hits.iter().partition(|hit| hit.address & 7 == 0);
        fallbacks.splice(..0, others.iter().map(|hit| hit.block));
        let edges = aligned.iter().map(|hit| hit.edge(0)).collect();
        self.add_root(root, edges, fallbacks);
    }
}
