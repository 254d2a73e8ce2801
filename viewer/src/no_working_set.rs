//! Where there are no perf events and no ptrace.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, bail};
use heaplens_analysis::export::style::Style;

use crate::cargo::Arguments;
use crate::exit::Exit;

fn refuse(subcommand: &str, needed: &str) -> Result<Exit> {
    bail!("`{subcommand}` works only on Linux, on x86_64 and aarch64: it needs {needed}")
}

pub fn faults(_: &Arguments, _: bool, _: Option<PathBuf>, _: &Style, _: bool) -> Result<Exit> {
    refuse("faults", "perf events")
}

pub fn order(_: &Arguments, _: Option<PathBuf>, _: bool, _: bool) -> Result<Exit> {
    refuse("order", "ptrace and an ELF linker")
}

pub fn check_order(_: &Arguments, _: Option<PathBuf>, _: bool) -> Result<Exit> {
    refuse("order", "an ELF program")
}

pub fn launch(_: Option<u32>, _: Vec<OsString>) -> Result<Exit> {
    refuse("launch", "/proc")
}
