//! This process, as the host of analyses.

use heaplens_analysis::snapshot::Host;
use heaplens_recorder::record::own_memory;

use crate::{debuginfo, os};

pub static THIS_PROCESS: Host = Host {
    in_own_memory: |work| own_memory(work),
    has_memory_for: |bytes| os::probe::has_memory_for(bytes),
    names: debuginfo::names,
    types: debuginfo::types_from_stacks,
};
