//! The few counters that there are without `/proc`.

use std::io;

use heaplens_analysis::model::counters::{Counters, OtherProcess};

/// A process whose counters are read: this one or another.
pub struct ObservedProcess(
    #[cfg_attr(not(any(target_os = "macos", windows)), expect(dead_code))] u32,
);

impl ObservedProcess {
    pub fn this() -> Self {
        Self(std::process::id())
    }

    pub fn open(process_id: u32) -> io::Result<Self> {
        Self(process_id).counters().map(|_| Self(process_id))
    }

    pub fn name(&self) -> Option<String> {
        None
    }

    pub fn counters(&self) -> io::Result<Counters> {
        #[cfg(any(target_os = "macos", windows))]
        return super::system::counters::counters(self.0);
        #[cfg(not(any(target_os = "macos", windows)))]
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn add_memory_and_limits(&self, counters: &mut Counters) {
        for (counter, value) in self.counters().unwrap_or_default().iter() {
            counters.set(counter, value);
        }
    }
}

pub fn other_processes(_except: u32) -> Vec<OtherProcess> {
    Vec::new()
}
