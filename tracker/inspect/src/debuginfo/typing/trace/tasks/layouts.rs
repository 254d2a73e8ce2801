//! Where the parts of a task are. Its vtable leads to the function that polls it, whose generic
//! arguments are those of its type.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use heaplens_common::toolchain::executors::{ASYNC_TASK, Executor, async_task, tokio};

use crate::debuginfo::typing::program::{Call, Die, Field, Kind};
use crate::debuginfo::typing::trace::Tracer;

/// The function that polls a task is within so many bytes of its vtable's start.
const MAX_VTABLE_BYTES: u64 = 64;
/// The cells that tokio's stage is in.
const MAX_WRAPPERS: usize = 8;

/// Why a block that was allocated as a task cannot be read as one.
#[derive(Clone, Copy)]
pub(super) enum Unread {
    NoTypes,
    Mismatch,
}

/// Offsets count from the start of the block.
pub(super) struct Layout {
    pub executor: &'static Executor,
    pub die: Die,
    pub size: u64,
    pub state_at: u64,
    pub vtable_at: u64,
    /// The pointers to other tasks, of the executor's lists.
    pub links: Vec<Range<u64>>,
    /// Where the future is, and later the output.
    pub stage: Range<u64>,
    pub parts: Parts,
    pub is_blocking: bool,
}

pub(super) enum Parts {
    /// An enum at `stage`.
    Tokio(Die),
    /// In the order of `async_task::PARTS`.
    AsyncTask([Field; 4]),
}

impl Tracer<'_, '_> {
    /// That of the tasks with this vtable.
    pub(super) fn layout_of(
        &mut self,
        vtable: u64,
        executor: &'static Executor,
    ) -> Result<Rc<Layout>, Unread> {
        let (prefix, function) = executor.poll;
        let words = self.pages.window(vtable, MAX_VTABLE_BYTES).words;
        let poll = words.iter().find_map(|&word| {
            let call = self.function_at(word)?;
            let is_poll = call.name.split('<').next() == Some(function);
            (is_poll && call.path().starts_with(prefix)).then_some((word, call))
        });
        let (address, poll) = poll.ok_or(Unread::Mismatch)?;
        let program = &mut *self.plans.program;
        let (module, name) = executor.task_type;
        let layout = match program.type_with_arguments_of(module, name, &poll) {
            Some(die) if *executor == ASYNC_TASK => self.async_task_layout(die),
            Some(die) => self.tokio_layout(die, executor),
            None if program.describes_variables(address - program.bias) => None,
            None => return Err(Unread::NoTypes),
        };
        layout.map(Rc::new).ok_or(Unread::Mismatch)
    }

    /// The function that has this address.
    fn function_at(&mut self, address: u64) -> Option<Arc<Call>> {
        let probe = address.checked_sub(self.plans.program.bias);
        let probe = probe.filter(|_| self.is_code(address))?;
        self.plans.program.calls_at(probe).last().cloned()
    }

    fn tokio_layout(&mut self, die: Die, executor: &'static Executor) -> Option<Layout> {
        let cell = self.type_of(die);
        let (mut stage_at, mut stage) = self.plans.field_at(&cell, tokio::STAGE)?;
        for _ in 0..MAX_WRAPPERS {
            if let [field] = self.type_of(stage).fields[..] {
                (stage_at, stage) = (stage_at + field.offset, field.die);
            }
        }
        let stage_type = self.type_of(stage);
        let link = |names| {
            let (offset, die) = self.plans.field_at(&cell, names)?;
            Some(offset..offset + self.type_of(die).size)
        };
        Some(Layout {
            links: tokio::LINKS.into_iter().map(link).collect::<Option<_>>()?,
            executor,
            die,
            size: cell.size,
            state_at: self.plans.offset_of(&cell, tokio::STATE)?,
            vtable_at: self.plans.offset_of(&cell, tokio::VTABLE)?,
            stage: stage_at..stage_at + stage_type.size,
            parts: matches!(stage_type.kind, Kind::Enum { .. }).then_some(Parts::Tokio(stage))?,
            is_blocking: cell.name.ends_with(tokio::BLOCKING),
        })
    }

    fn async_task_layout(&mut self, die: Die) -> Option<Layout> {
        let raw = self.type_of(die);
        let parts = async_task::PARTS.map(|name| {
            let pointer = raw.field(name)?;
            let die = self.type_of(pointer.die).target?;
            Some((
                Field {
                    die,
                    offset: 0,
                    ..pointer
                },
                self.type_of(die),
            ))
        });
        let [
            Some(header),
            Some(mut schedule),
            Some(mut future),
            Some(mut output),
        ] = parts
        else {
            return None;
        };
        schedule.0.offset = header.1.size.next_multiple_of(schedule.1.align.max(1));
        let align = future.1.align.max(output.1.align).max(1);
        let start = (schedule.0.offset + schedule.1.size).next_multiple_of(align);
        (future.0.offset, output.0.offset) = (start, start);
        let size = start + future.1.size.max(output.1.size);
        Some(Layout {
            executor: &ASYNC_TASK,
            die,
            size,
            state_at: self.nested_field(header.0.die, async_task::STATE)?.offset,
            vtable_at: self.nested_field(header.0.die, async_task::VTABLE)?.offset,
            links: Vec::new(),
            stage: start..size,
            parts: Parts::AsyncTask([header.0, schedule.0, future.0, output.0]),
            is_blocking: false,
        })
    }
}
