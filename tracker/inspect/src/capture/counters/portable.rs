//! The few counters that there are without `/proc`.

use std::io;

use heaplens_analysis::model::address_map::Region;
use heaplens_analysis::model::counters::Counter::*;
use heaplens_analysis::model::counters::{Counters, OtherProcess};

use super::Tally;
use crate::os::usage;

pub struct Target(u32);

pub(super) enum Map {}

impl Map {
    pub fn count(&self) -> u64 {
        match *self {}
    }

    pub fn regions(self, _: Option<&Tally>) -> Vec<Region> {
        match self {}
    }
}

impl Target {
    pub fn this() -> Self {
        Self(std::process::id())
    }

    pub fn open(process_id: u32) -> io::Result<Self> {
        usage::of_process(process_id).map(|_| Self(process_id))
    }

    pub fn name(&self) -> Option<String> {
        None
    }

    pub fn counters(&self) -> io::Result<Counters> {
        let (usage, mut counters) = (usage::of_process(self.0)?, Counters::default());
        counters.set(Resident, usage.resident);
        counters.set(Virtual, usage.address_space);
        counters.set(Committed, usage.committed);
        counters.set(MinorFaults, usage.minor_faults);
        counters.set(MajorFaults, usage.major_faults);
        counters.set(Threads, usage.threads);
        counters.set(Handles, usage.handles);
        counters.set(SystemTotal, usage.system_total);
        counters.set(SystemAvailable, usage.system_available);
        Ok(counters)
    }

    pub(super) fn map(&self) -> Option<Map> {
        None
    }
}

pub fn limits() -> Counters {
    let mut counters = Target::this().counters().unwrap_or_default();
    super::reported::add(&mut counters);
    counters
}

pub fn other_processes(_except: u32) -> Vec<OtherProcess> {
    Vec::new()
}

pub fn has_busy_thread() -> Option<bool> {
    None
}
