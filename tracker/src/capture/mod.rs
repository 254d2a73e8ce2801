//! Copies the recorder and the process into the model.

#![allow(unsafe_code)]

mod error;
mod recorder;

pub(crate) use error::CaptureError;
pub(crate) use recorder::heap_state;
