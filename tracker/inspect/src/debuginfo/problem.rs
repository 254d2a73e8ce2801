//! Why names or types are missing, and what the user can do about it.

use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(super) enum Problem {
    #[error(
        "the program is stripped, so its functions have no names: set `strip = false` and \
         `debug = true` in its Cargo profile"
    )]
    NoSymbols,
    #[error(
        "the program has no debug info, so files, lines and inlined calls are missing: set \
         `debug = true` and `strip = false` in its Cargo profile"
    )]
    NoLines,
    #[error(
        "the program has no debug info, so few blocks have a type: set `debug = true` and \
         `strip = false` in its Cargo profile"
    )]
    NoTypes,
    #[error(
        "the program has debug info without types, so paths show offsets instead of fields: set \
         `debug = true` and `strip = false` in its Cargo profile"
    )]
    NoFields,
    #[error(
        "names were left out, since the process's limit on memory leaves too little to read debug \
         info: raise the limit, or save the snapshot and run `cargo heaplens symbolize`"
    )]
    NoMemoryForNames,
    #[error("types were left out, since the process's limit on memory leaves too little")]
    NoMemoryForTypes,
    #[error("the program's file could not be found, so its debug info was not used")]
    ProgramNotFound,
    #[error(
        "{0} is unreadable or no longer the build that is running, so its debug info was not used: \
         keep the file in place while the program runs"
    )]
    ModuleUnreadable(PathBuf),
    #[error(
        "the program's debug info is in {0}, which was not found: put it beside the program, or \
         build with `debug = true` and `strip = false`"
    )]
    DebugFileNotFound(PathBuf),
    #[error(
        "{0} is the debug info of another build (its build id differs) and was not used: put this \
         build's file there, or keep `debug = true` info in the program"
    )]
    DebugFileOfOtherBuild(PathBuf),
    #[error(
        "this build's split debug info is neither in {0} nor in its .dwo files: put the package \
         there, or build with `debug = true` and `split-debuginfo = \"off\"`"
    )]
    SplitUnitNotFound(PathBuf),
    #[error(
        "the program's debug info is damaged, or compressed with something other than zlib or \
         zstd: link with `--compress-debug-sections=zlib` or without compression"
    )]
    CannotDecompress,
    #[error(
        "heaplens reads no types from the PDB files of the MSVC toolchain, so few blocks have a type, \
         and paths show offsets instead of fields: the target `x86_64-pc-windows-gnu` has them"
    )]
    TypesInPdb,
}
