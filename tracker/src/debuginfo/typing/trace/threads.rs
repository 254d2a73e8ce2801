//! Roots on stacks and in registers.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::graph::{Edge, EdgeKind, Root, RootKind};
use crate::model::image::StoppedThread;

use super::globals::{MAX_VARIABLE_SIZE, root};
use super::index::ADDRESS_MASK;
use super::location::Locator;
use super::scan::Hit;
use super::unwind::{Frame, Unwinder};
use super::walk::Holder;
use super::{FoundRoot, Tracer, flag};
use crate::debuginfo::typing::program::Call;

/// What one thread holds, without heaplens's own frames.
pub(super) struct Held {
    name: Arc<str>,
    /// It may be halfway through changing a value.
    is_busy: bool,
    frames: Vec<Frame>,
    stack_words: Vec<Hit>,
    /// Their `address` means nothing.
    registers: Vec<Hit>,
}

/// How far behind a pointer to a collection its own pointer to a buffer can be.
const HEADER_SIZE: u64 = 32;

pub(super) fn thread_name(thread: &StoppedThread) -> Arc<str> {
    thread
        .name
        .clone()
        .unwrap_or_else(|| thread.os_id.to_string())
        .into()
}

impl Tracer<'_, '_> {
    pub fn read_threads(&mut self) -> Vec<Held> {
        let areas = self.areas;
        let mut unwinder = Unwinder::new(areas, self.pages.memory);
        let mut threads: Vec<_> = areas
            .threads
            .iter()
            .map(|it| self.read_thread(it, &mut unwinder))
            .collect();
        threads.sort_by_key(|held| held.is_busy);
        threads
    }

    fn read_thread(&mut self, thread: &StoppedThread, unwinder: &mut Unwinder) -> Held {
        let mut frames = unwinder.frames(thread, &mut self.pages);
        let own_frames = if thread.is_caller {
            self.count_own_frames(&frames)
        } else {
            0
        };
        frames.drain(..own_frames);

        let mut stack_words = Vec::new();
        for mut range in thread.stacks.iter().cloned() {
            if own_frames > 0 && range.contains(&frames[0].bottom()) {
                range.start = frames[0].bottom();
            }
            stack_words.extend(self.root_hits(&range));
        }
        let mut words: Vec<_> = frames[0].registers.iter().map(|it| it.1).collect();
        // On x86_64 a call preserves no vector register.
        if own_frames == 0 || cfg!(target_arch = "aarch64") {
            words.extend(&thread.other_registers);
        }
        let hit = |word| {
            Some(Hit {
                address: 0,
                word,
                block: self.index.find(word)?,
            })
        };
        let registers: Vec<_> = words.iter().copied().filter_map(hit).collect();
        for hit in stack_words.iter().chain(&registers) {
            self.states[hit.block as usize].flags |= flag::ON_STACK;
        }
        Held {
            name: thread_name(thread),
            is_busy: !thread.is_caller,
            frames,
            stack_words,
            registers,
        }
    }

    /// The innermost frames up to heaplens's last. Their words are stale or our own, except for
    /// the caller's registers that they saved, which unwinding has restored.
    fn count_own_frames(&mut self, frames: &[Frame]) -> usize {
        let mut count = 0;
        for (index, frame) in frames[..frames.len() - 1].iter().enumerate() {
            let calls = self.calls_in(frame);
            let symbol = calls.is_empty().then(|| self.symbol_of(frame)).flatten();
            let (is_own, is_library) = match symbol.as_deref().map(|it| it.trim_start_matches('<'))
            {
                // With no debug info, `untracked` may have the user's closure inlined in it.
                Some(name) => (
                    name.starts_with("heaplens::") && !name.contains("untracked"),
                    ["core::", "alloc::", "std::"]
                        .iter()
                        .any(|it| name.starts_with(it)),
                ),
                None => {
                    let has_user_code = calls.iter().any(|it| !it.is_std() && !it.is_heaplens());
                    let has_own_code = calls.iter().any(|it| it.is_heaplens());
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

    /// Where the frame's code is in the program's file, if it is there.
    fn probe(&self, frame: &Frame) -> Option<u64> {
        let bias = self.plans.program.bias;
        let home = self
            .areas
            .modules
            .iter()
            .find(|it| it.module.bias == bias)?;
        let is_inside = home
            .code
            .iter()
            .any(|code| code.contains(&frame.instruction));
        is_inside.then(|| frame.instruction - bias)
    }

    fn calls_in(&mut self, frame: &Frame) -> Arc<[Arc<Call>]> {
        self.probe(frame)
            .map(|probe| self.plans.program.calls_at(probe))
            .unwrap_or_default()
    }

    fn symbol_of(&mut self, frame: &Frame) -> Option<Arc<str>> {
        self.plans.program.function_symbol(self.probe(frame)?)
    }

    pub fn walk_threads(&mut self, threads: &mut [Held]) {
        for held in threads {
            for frame in &held.frames {
                held.is_busy |= self.walk_locals(frame, &held.name);
            }
            self.add_word_roots(held);
        }
    }

    /// Needs the lengths of buffers, which are known once all owners are walked.
    pub fn doubt_what_is_in_use(&mut self, threads: &[Held]) {
        for held in threads {
            match held.is_busy {
                true => self.doubt_all_in_reach(held),
                false => self.doubt_buffers_in_use(held),
            }
        }
    }

    /// Returns whether the frame may be halfway through changing a collection.
    fn walk_locals(&mut self, frame: &Frame, thread: &Arc<str>) -> bool {
        let Some(probe) = self.probe(frame) else {
            return false;
        };
        let calls = self.plans.program.calls_at(probe);
        let mut is_busy = calls
            .iter()
            .filter_map(|call| call.file.as_deref())
            .any(|file| {
                file.contains("/hashbrown-")
                    || file.contains("/alloc/src/") && !file.contains("/boxed")
            });
        if calls.iter().all(|call| call.is_std()) {
            return is_busy;
        }
        let scope = self.plans.program.scope_at(probe);
        let locator = Locator::new(frame, &scope, &mut self.pages);
        for local in &scope.locals {
            let own_type = self.plans.program.type_of(local.die);
            is_busy |= ["::Drain<", "::Splice<", "::ExtractIf<"]
                .iter()
                .any(|it| own_type.name.contains(it));
            let location = local
                .location
                .filter(|_| (8..=MAX_VARIABLE_SIZE).contains(&own_type.size));
            let Some((window, base)) =
                location.and_then(|it| locator.value(it, own_type.size, &mut self.pages))
            else {
                continue;
            };
            let mut holder = Holder {
                is_certain: true,
                is_local: true,
                ..Holder::default()
            };
            let (plan, first_edge) = (self.plans.of_variable(local.die), self.edges.len());
            let steps = self.plans.steps(plan);
            self.run(&steps, &window, base, &mut holder);
            let edges = self.edges.split_off(first_edge);
            self.drain_queue();
            if !edges.is_empty() {
                let root = Root {
                    type_name: Some(self.type_name(local.die)),
                    function: calls.get(local.call).map(|call| call.path()),
                    ..root(RootKind::Local, local.name, Some(thread))
                };
                self.roots.push(FoundRoot {
                    root,
                    edges,
                    last_resorts: Vec::new(),
                });
            }
        }
        is_busy
    }

    fn add_word_roots(&mut self, held: &Held) {
        let mut by_frame = BTreeMap::<_, Vec<Hit>>::new();
        for hit in &held.stack_words {
            let inner = held
                .frames
                .partition_point(|frame| frame.bottom() <= hit.address);
            let is_within =
                |&index: &usize| held.frames[index].top.is_some_and(|top| hit.address < top);
            by_frame
                .entry(inner.checked_sub(1).filter(is_within))
                .or_default()
                .push(*hit);
        }
        for (index, hits) in by_frame {
            let function = index.and_then(|index| {
                let frame = &held.frames[index];
                let path = self.calls_in(frame).last().map(|call| call.path());
                path.filter(|path| path.contains("::"))
                    .or_else(|| self.symbol_of(frame))
            });
            self.add_word_root(
                Root {
                    function,
                    ..root(RootKind::StackWord, "", Some(&held.name))
                },
                &hits,
            );
        }
        self.add_word_root(
            root(RootKind::Register, "", Some(&held.name)),
            &held.registers,
        );
    }

    fn add_word_root(&mut self, root: Root, hits: &[Hit]) {
        let (aligned, others): (Vec<Hit>, _) = hits.iter().partition(|hit| hit.address & 7 == 0);
        self.roots.push(FoundRoot {
            root,
            edges: aligned
                .iter()
                .map(|hit| Edge::new(hit.block, EdgeKind::Maybe, 0))
                .collect(),
            last_resorts: others.iter().map(|hit| hit.block).collect(),
        });
    }

    /// A thread that stopped at any instruction may be changing what it points to, or the buffer
    /// of a collection that it points to.
    fn doubt_all_in_reach(&mut self, held: &Held) {
        let mut addresses: Vec<_> = held.frames[0].registers.iter().map(|it| it.1).collect();
        for hit in held.stack_words.iter().chain(&held.registers) {
            self.states[hit.block as usize].flags |= flag::DOUBTED;
            addresses.push(hit.word);
        }
        for address in addresses.into_iter().map(|word| word & ADDRESS_MASK) {
            for hit in self.root_hits(&(address..address + HEADER_SIZE)) {
                self.states[hit.block as usize].flags |= flag::DOUBTED;
            }
        }
    }

    /// The calling thread is at rest, so it matters only if it sees more of a buffer than the
    /// owner that was walked: through a pointer past the elements, or a longer copy of the `Vec`.
    fn doubt_buffers_in_use(&mut self, held: &Held) {
        for hit in held.stack_words.iter().chain(&held.registers) {
            let Some(extent) = self.extents.get(&hit.block) else {
                continue;
            };
            let is_longer = |len| extent.len < len && len <= extent.capacity;
            let is_inside = hit.word != self.blocks[hit.block as usize].address;
            if is_inside || self.pages.word(hit.address + 8).is_some_and(is_longer) {
                self.states[hit.block as usize].flags |= flag::DOUBTED;
            }
        }
    }
}
