//! Reads real programs for macOS, which `.ci/platforms macos` links from `tests/fixtures/mach_o.rs`.

use std::path::PathBuf;

use object::elf::{STT_FUNC, STT_OBJECT};

use super::program::{Program, Storage};
use crate::debuginfo::binary::{Binary, ObjectFile, Symbol};
use crate::debuginfo::frames::demangle;

/// Where the DWARF is.
const BUILDS: [&str; 2] = ["in-objects", "in-dsym"];

fn open(build: &str) -> Binary<'static> {
    let folder = std::env::var_os("MACH_O_BUILDS").expect("run `.ci/platforms macos`");
    let path = PathBuf::from(folder).join(build).join("mach_o");
    Binary::read(&ObjectFile::open(&path).unwrap(), &path, true, None)
}

fn symbol(binary: &Binary, kind: object::elf::SymbolType, name: &str) -> Symbol {
    let mut symbols = binary.symbols.of_kind(kind);
    let found = symbols.find(|&symbol| &*demangle(binary.symbols.name(symbol)) == name);
    found.unwrap_or_else(|| panic!("no symbol is called {name}"))
}

/// The function, file and line of a function's first instruction.
fn start_of(binary: &Binary, function: &str) -> (String, Option<(String, u32)>) {
    const LOADED_AT: u64 = 0x1_0234_0000;
    let address = LOADED_AT + symbol(binary, STT_FUNC, function).address + 1;
    let frame = binary
        .frames(LOADED_AT, &[address])
        .remove(0)
        .pop()
        .unwrap();
    let place = frame.file.map(|file| file.to_string()).zip(frame.line);
    (frame.function.unwrap().to_string(), place)
}

#[test]
#[ignore = "needs programs for macOS"]
fn functions_have_names_and_lines() {
    for binary in BUILDS.map(open) {
        let (function, place) = start_of(&binary, "mach_o::place");
        let (file, line) = place.unwrap();
        assert_eq!((&*function, line), ("mach_o::place", 22));
        assert!(file.ends_with("tests/fixtures/mach_o.rs"), "{file}");
        // Its object is a member of an archive.
        let (file, _) = start_of(&binary, "std::rt::lang_start_internal").1.unwrap();
        assert!(file.ends_with("library/std/src/rt.rs"), "{file}");
        assert_eq!(start_of(&binary, "main").0, "main");
    }
}

#[test]
#[ignore = "needs programs for macOS"]
fn statics_and_thread_locals_have_places_and_types() {
    for binary in BUILDS.map(open) {
        Program::of_file(0, &binary, |program| {
            let globals = program.globals();
            let mut find = |name: &str, storage| {
                let mut variables = globals
                    .variables
                    .iter()
                    .filter(|global| global.storage == storage);
                let variable = variables
                    .find(|global| &*global.name() == name)
                    .expect(name);
                let range = variable.address..variable.address + variable.size;
                (
                    range,
                    program.type_of(variable.die.expect(name)).name.clone(),
                )
            };
            for (name, in_symbols, part) in [
                (
                    "mach_o::ORDERS",
                    "mach_o::ORDERS",
                    "Mutex<alloc::vec::Vec<mach_o::Order",
                ),
                (
                    "mach_o::LATEST",
                    "LATEST",
                    "Option<alloc::boxed::Box<mach_o::Order",
                ),
            ] {
                let (range, type_name) = find(name, Storage::Static);
                assert_eq!(range.start, symbol(&binary, STT_OBJECT, in_symbols).address);
                assert!(type_name.contains(part), "{type_name}");
            }
            // The one with a value comes first in a thread's block, and the zeroed ones follow.
            let (count, _) = find("mach_o::COUNT", Storage::ThreadLocal);
            let (draft, type_name) = find("mach_o::DRAFT", Storage::ThreadLocal);
            assert!(
                count.end <= draft.start && draft.end < 4096,
                "{count:?} {draft:?}"
            );
            assert!(
                type_name.contains("RefCell<alloc::string::String>"),
                "{type_name}"
            );
        });
    }
}

#[test]
#[ignore = "needs programs for macOS"]
fn a_frame_has_variables_with_fields() {
    for binary in BUILDS.map(open) {
        let function = symbol(&binary, STT_FUNC, "mach_o::place");
        Program::of_file(0, &binary, |program| {
            let scope = program.scope_at(function.address + function.size / 2);
            let order = scope
                .locals
                .iter()
                .find(|local| local.name == "order")
                .unwrap();
            assert!(order.location.is_some() && scope.frame_base.is_some());
            let order = program.type_of(order.die);
            let note = program.type_of(order.field("note").unwrap().die);
            assert_eq!((order.size, &*note.name), (32, "alloc::string::String"));
        });
    }
}

#[test]
#[ignore = "needs programs for macOS"]
fn an_object_that_is_newer_than_the_program_is_not_used() {
    let named_only = ("mach_o::place".to_owned(), None);
    assert_eq!(start_of(&open("rebuilt"), "mach_o::place"), named_only);
}
