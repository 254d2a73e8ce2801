//! The built program, as users run it. This binary has a tracker, to make snapshots for it.

mod files;
mod library;
#[cfg(target_os = "linux")]
mod limits;
mod markdown;
#[cfg(target_os = "linux")]
mod no_room;
#[cfg(target_os = "linux")]
mod peak_and_churn;
#[cfg(target_os = "linux")]
mod processes;
#[cfg(target_os = "linux")]
mod projects;
mod support;
mod terminal;

#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();
