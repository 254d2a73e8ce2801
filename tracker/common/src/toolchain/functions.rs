//! Functions of the standard library and the test harness that are known by name.

/// The crates that come with Rust.
pub const STD_CRATES: &[&str] = &["std", "core", "alloc", "test", "hashbrown", "panic_unwind"];
/// Those of them that allocate only for their caller.
pub const CONTAINER_CRATES: &[&str] = &["core", "alloc", "hashbrown"];
pub const STD_COLLECTIONS: &str = "std::collections::";

/// What lies between the user's code and the allocator, or the start of a thread.
/// <https://doc.rust-lang.org/1.95.0/src/std/rt.rs.html>
pub const RUNTIME_PATHS: &[&str] = &[
    "alloc::alloc::",
    "alloc::raw_vec::",
    "core::ops::function::",
    "std::panicking::",
    "std::panic::catch_unwind",
    "std::rt::lang_start",
];
/// <https://github.com/rust-lang/rust/blob/1.95.0/compiler/rustc_ast/src/expand/allocator.rs>
pub const RUNTIME_PREFIXES: &[&str] = &["__rust_", "__rg_", "__rdl_", "__libc_", "__scrt_"];

/// These compile to the same code for many types, so even the shipped `std` merges their copies,
/// and their generic arguments may be another caller's.
/// <https://doc.rust-lang.org/1.95.0/src/alloc/raw_vec/mod.rs.html>
pub const MERGED: [&str; 3] = ["grow_one", "reserve_rehash", "grow"];
/// How `vec![a, b]` gets its array. <https://doc.rust-lang.org/1.95.0/src/alloc/macros.rs.html>
pub const VEC_MACRO: &str = "new_uninit";
/// Functions that make a `String`, and those that they allocate through.
pub const MAKING_STRINGS: [&str; 2] = ["alloc::string::String", "alloc::fmt::format"];
pub const BELOW_STRINGS: [&str; 4] = [
    "__rust",
    "alloc::alloc::",
    "alloc::raw_vec::",
    "alloc::vec::",
];

/// Whether a function of std's writes what libtest keeps of a test's output.
/// <https://doc.rust-lang.org/1.95.0/src/std/io/stdio.rs.html>
pub fn is_printing(function: &str) -> bool {
    let names = [
        "print_to_buffer_if_capture_used",
        "::stdio::_print",
        "::stdio::_eprint",
        "::panicking::default_hook",
    ];
    names.iter().any(|name| function.contains(name))
}

/// The two ends of `io::Write::write_fmt`, between which the formatters run.
/// <https://doc.rust-lang.org/1.95.0/src/std/io/mod.rs.html>
#[derive(PartialEq)]
pub enum WriteFmt {
    Outer,
    /// It passes the formatters' text on to the writer.
    Adapter,
}

/// For a function of std's, in whichever crate `io` is.
pub fn write_fmt(function: &str) -> Option<WriteFmt> {
    let is_io = function.contains("::io::") && function.contains("write_fmt");
    is_io.then(|| {
        if function.contains("write_fmt::Adapter") || function.contains("write_fmt::impl$") {
            WriteFmt::Adapter
        } else {
            WriteFmt::Outer
        }
    })
}

/// Whether it is a method of `GlobalAlloc` that allocates. MSVC's debug info has only a number in the
/// place of the type and the trait, as in `app::impl$0::alloc`.
pub fn is_global_alloc(function: &str) -> bool {
    let mut segments = function.rsplit("::");
    function.contains("::GlobalAlloc>::")
        || matches!(segments.next(), Some("alloc" | "alloc_zeroed" | "realloc"))
            && segments
                .next()
                .is_some_and(|segment| segment.starts_with("impl$"))
}

/// One of the functions that `#[global_allocator]` generates.
pub const ALLOCATOR_ENTRY: &str = "__rust_alloc_zeroed";
