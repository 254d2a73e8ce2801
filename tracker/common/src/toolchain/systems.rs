//! What comes with macOS and Windows.

/// How the names of the libraries start that begin a thread or are the C library, in lower case.
const LIBRARIES: [&str; 8] = [
    "libsystem_",
    "libdyld.",
    "libdispatch.",
    "ntdll.",
    "kernel32.",
    "kernelbase.",
    "msvcrt.",
    "ucrtbase.",
];
const LOADER: &str = "dyld";

pub fn is_system_library(file_name: &str) -> bool {
    let name = file_name.to_ascii_lowercase();
    name == LOADER || LIBRARIES.iter().any(|start| name.starts_with(start))
}
