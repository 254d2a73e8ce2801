//! Programs that run under the tracker. Each test has a process of its own.

#![cfg(target_os = "linux")]

#[macro_use]
mod support;

mod allocator_calls;
mod capture;
mod checks;
mod endpoint;
mod endpoint_host;
mod footprint;
mod foreign_stacks;
mod fork;
mod heaps;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod holders;
mod inner;
mod locks;
mod pausing;
mod peak_and_churn;
mod plugins;
mod records;
mod sampling;
mod scope_figures;
mod small_stacks;
mod threads;

#[global_allocator]
static ALLOC: heaplens::Tracker<inner::Chosen> = heaplens::Tracker::new(inner::Chosen);
