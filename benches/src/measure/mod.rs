//! The things measured. To add one, write its module and list it here.

mod leak_test;
mod marks;
mod memory;
mod references;
mod sampling;
mod service;
pub mod slowdown;
mod snapshot;
mod threads;

use crate::Result;
use crate::options::Options;
use crate::program::{Profile, Program, Programs};
use crate::report::Report;

#[derive(Clone, Copy)]
pub struct Measure {
    pub name: &'static str,
    /// What must be built first.
    pub programs: fn(&Options) -> Vec<Program>,
    pub run: fn(&Options, &Programs, Profile, &mut Report) -> Result<()>,
}

pub const MEASURES: [Measure; 9] = [
    slowdown::MEASURE,
    memory::MEASURE,
    snapshot::MEASURE,
    references::MEASURE,
    leak_test::MEASURE,
    marks::MEASURE,
    sampling::MEASURE,
    threads::MEASURE,
    service::MEASURE,
];
