//! Copies the recorder and the process into the model.

#![allow(unsafe_code)]

mod error;
mod family;
mod owners;
mod recorder;

pub(crate) use error::CaptureError;
pub(crate) use family::{FamilyUsage, Held, end_epoch, live_by_stack};
pub(crate) use recorder::{gaps, heap_state};
