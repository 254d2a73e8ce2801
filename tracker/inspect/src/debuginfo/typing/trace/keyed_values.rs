//! Thread-locals with Windows's GNU toolchain. Each is a static with a key of the system's, under which
//! a thread keeps the address of its value.

use std::ops::Range;

use heaplens_analysis::model::graph::RootKind;
use heaplens_analysis::model::image::StoppedThread;
use heaplens_common::own_code::within_own_crate;
use heaplens_common::toolchain::fields::THREAD_LOCAL_KEY;
use heaplens_common::toolchain::types::{KEYED_STORAGE, KEYED_STORAGE_PATH, PLAIN_WRAPPERS};

use super::Tracer;
use super::ended_test::is_ending;
use super::globals::{MAX_VARIABLE_SIZE, root};
use super::threads::{KEY, thread_name};
use crate::debuginfo::typing::program::{Die, Global, Kind};

impl Tracer<'_, '_> {
    pub fn walk_keyed_values(&mut self, thread: &StoppedThread) {
        let values = thread.keyed_values.iter();
        let values = values.map(|(_, range)| (range.start, self.root_hits(range)));
        let mut values: Vec<_> = values.filter(|(_, hits)| !hits.is_empty()).collect();
        let (globals, thread_name) = (self.plans.program.globals(), thread_name(thread));
        for variable in &globals.variables {
            if !values.is_empty()
                && let Some(die) = self.keyed_type(variable)
                && let Some(range) = self.keyed_value(variable, thread)
                && let Some(at) = values.iter().position(|(start, _)| *start == range.start)
            {
                let (name, (_, hits)) = (variable.name(), values.swap_remove(at));
                if within_own_crate(&name).is_none() {
                    let name = name.strip_suffix(KEYED_STORAGE_PATH).unwrap_or(&name);
                    let root = root(RootKind::ThreadLocal, name, Some(&thread_name));
                    self.add_typed_root(root, die, range, &hits);
                    if is_ending(thread) && self.is_abandoned(variable, thread, 0) {
                        self.abandon_last_root();
                    }
                }
            }
        }
        for (_, hits) in values {
            let root = root(RootKind::ThreadLocal, KEY, Some(&thread_name));
            self.add_untyped_root(root, &hits, None);
        }
    }

    /// The type of its value, if the variable is such a thread-local.
    pub fn keyed_type(&mut self, variable: &Global) -> Option<Die> {
        let storage = self.type_of(variable.die?);
        storage
            .name
            .starts_with(KEYED_STORAGE)
            .then_some(*storage.arguments.first()?)
    }

    /// Where a thread has its value. The key follows that, which shows that both are read rightly.
    pub fn keyed_value(&mut self, variable: &Global, thread: &StoppedThread) -> Option<Range<u64>> {
        let (storage, value) = (self.type_of(variable.die?), self.keyed_type(variable)?);
        let size = Some(self.type_of(value).size).filter(|&size| size <= MAX_VARIABLE_SIZE)?;
        let offset = self.plans.offset_of(&storage, THREAD_LOCAL_KEY)?;
        let mut read = |address| self.pages.window(address, 4).read(address, 4) as u32;
        // 0 stands for no key yet.
        let key = read(self.plans.program.bias + variable.address + offset).checked_sub(1)?;
        let (_, chunk) = thread
            .keyed_values
            .iter()
            .find(|(other, _)| *other == key)?;
        let key_at = chunk.start + size.next_multiple_of(4);
        (key_at < chunk.end && read(key_at) == key).then(|| chunk.start..chunk.start + size)
    }

    /// std gives each of these thread-locals a destructor, so only the type can show that it is idle.
    pub fn may_need_drop(&mut self, die: Die) -> bool {
        let own_type = self.type_of(die);
        let is_wrapper = PLAIN_WRAPPERS
            .iter()
            .any(|prefix| own_type.name.starts_with(prefix));
        match own_type.kind {
            Kind::Primitive(_) | Kind::Constants(_) => false,
            // A `Box` is a pointer too, with a name of its own.
            _ if own_type.name.starts_with(['*', '&']) => false,
            _ if is_wrapper => own_type
                .arguments
                .first()
                .is_none_or(|&die| self.may_need_drop(die)),
            _ => true,
        }
    }
}
