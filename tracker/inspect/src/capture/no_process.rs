//! Stands in for `process` on platforms where the process cannot be captured.

use std::time::Duration;

use heaplens_analysis::model::heap::HeapState;
use heaplens_analysis::model::image::{Memory, RootAreas};

use super::{CaptureError, Threads};

const REFUSAL: CaptureError = CaptureError::NotAvailable(
    "they need Linux on x86_64 or aarch64, Windows on x86_64, or macOS on arm64",
);

enum NoMemory {}

impl Memory for NoMemory {
    fn read(&self, _: u64, _: &mut [u8]) -> usize {
        match *self {}
    }
}

pub fn last_pause() -> Duration {
    Duration::ZERO
}

pub fn bytes_of_c_code() -> Option<u64> {
    None
}

pub fn references_available() -> Result<(), CaptureError> {
    Err(REFUSAL)
}

pub fn process_image(_: Threads) -> Result<(HeapState, RootAreas, impl Memory), CaptureError> {
    Err::<(_, _, NoMemory), _>(REFUSAL)
}
