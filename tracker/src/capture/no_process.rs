//! Where a process cannot be frozen.

use std::time::Duration;

use super::{CaptureError, Threads};
use crate::model::heap::HeapState;
use crate::model::image::{Memory, RootAreas};

const REFUSAL: CaptureError = CaptureError::NotAvailable("they need Linux on x86_64 or aarch64");

enum NoMemory {}

impl Memory for NoMemory {
    fn read(&self, _: u64, _: &mut [u8]) -> usize {
        match *self {}
    }
}

pub(crate) fn last_pause() -> Duration {
    Duration::ZERO
}

pub(crate) fn bytes_of_c_code() -> Option<u64> {
    None
}

pub(crate) fn references_available() -> Result<(), CaptureError> {
    Err(REFUSAL)
}

pub(crate) fn frozen_process(
    _: Threads,
) -> Result<(HeapState, RootAreas, impl Memory), CaptureError> {
    Err::<(_, _, NoMemory), _>(REFUSAL)
}
