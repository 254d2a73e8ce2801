//! What debug info says about this process: addresses to frames, and memory to types.

#[cfg(target_os = "linux")]
mod binary;
mod cache;
mod frames;
#[cfg(not(target_os = "linux"))]
mod portable;
mod resolve;

pub(crate) use resolve::names;
