//! Where the sources of the standard library and of dependencies are.

use std::any::type_name;
use std::collections::{BinaryHeap, VecDeque};
use std::ffi::CString;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

/// The standard library's own dependencies. <https://github.com/rust-lang/rust/pull/115872>
const STD_DEPENDENCIES: &str = "/rust/deps/";
/// Where Rust's own builds say that the standard library is, and where rustup puts its sources.
const STD_AS_SHIPPED: &str = "/rustc/";
const STD_AS_INSTALLED: &str = "/rustlib/src/rust/";
/// <https://doc.rust-lang.org/cargo/guide/cargo-home.html>
const DEPENDENCY_FOLDERS: [&str; 3] = ["/registry/src/", "/git/checkouts/", "/vendor/"];
/// `trim-paths` puts all that is not in the workspace below this.
/// <https://github.com/rust-lang/cargo/pull/17302>
const TRIMMED: &str = "/cargo/";

/// A file of the form `FOLDER/library/CRATE/src/PATH`. Each distribution has its own folder.
/// <https://github.com/rust-lang/rust/tree/1.95.0/library>
#[derive(Clone, Copy)]
pub struct StdFile<'a> {
    /// Up to and with `library/`.
    pub folder: &'a str,
    pub crate_name: &'a str,
    pub path: &'a str,
}

impl<'a> StdFile<'a> {
    pub fn of(file: &'a str) -> Option<Self> {
        let (before, below) = file.rsplit_once("library/")?;
        let (crate_name, path) = below.split_once("/src/")?;
        let is_std = super::functions::STD_CRATES.contains(&crate_name);
        (is_std && (before.is_empty() || before.ends_with('/'))).then(|| Self {
            folder: &file[..file.len() - below.len()],
            crate_name,
            path,
        })
    }

    /// Whether it is in the module that defines `T`, or in one below that.
    fn is_of<T>(self) -> bool {
        let path = type_name::<T>().split('<').next().unwrap_or_default();
        let module = path.rsplit_once("::").map_or("", |(module, _)| module);
        let mut own = std::iter::once(self.crate_name).chain(self.path.split(['/', '.']));
        module.split("::").all(|name| own.next() == Some(name))
    }
}

/// Whether a file is in one of the folders where only the standard library can be.
pub fn is_surely_std(file: &str) -> bool {
    file.starts_with(STD_AS_SHIPPED)
        || file.starts_with(STD_DEPENDENCIES)
        || file.contains(STD_AS_INSTALLED)
}

/// Also true for a file whose path looks like one of the standard library's, in any folder.
pub fn is_std(file: &str) -> bool {
    is_surely_std(file) || StdFile::of(file).is_some()
}

pub fn is_dependency(file: &str) -> bool {
    DEPENDENCY_FOLDERS
        .iter()
        .any(|folder| file.contains(folder))
        || in_registry(file).is_some()
}

/// The package whose build script wrote the file, if one did. Its `OUT_DIR` is
/// `build/PACKAGE-HASH/out`, or `build/PACKAGE/HASH/out` in cargo's new layout.
/// <https://doc.rust-lang.org/cargo/reference/build-cache.html>
pub fn generating_package(file: &str) -> Option<&str> {
    file.match_indices("/out/").find_map(|(at, _)| {
        let (_, folder) = file[..at].rsplit_once("/build/")?;
        let (package, hash) = folder.rsplit_once(['-', '/'])?;
        is_hash(hash).then_some(package)
    })
}

/// Whether it is one of the hashes that cargo puts in the names of folders.
fn is_hash(text: &str) -> bool {
    text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub fn may_be_trimmed_dependency(file: &str) -> bool {
    file.starts_with(TRIMMED)
}

/// The `NAME-VERSION/PATH` of a file in a registry's folder, whose name ends in a hash.
pub fn in_registry(file: &str) -> Option<&str> {
    let is_hashed = |name: &str| name.rsplit('-').next().is_some_and(is_hash);
    let is_versioned = |name: &str| {
        let mut parts = name.split('-').skip(1);
        parts.any(|part| {
            part.starts_with(|c: char| c.is_ascii_digit()) && part.matches('.').count() >= 2
        })
    };
    let mut rest = file;
    while let Some((folder, below)) = rest.split_once('/') {
        if is_hashed(folder) && is_versioned(below.split('/').next()?) {
            return Some(below);
        }
        rest = below;
    }
    let (_, below) = file.split_once(DEPENDENCY_FOLDERS[0])?;
    Some(below.split_once('/')?.1)
}

/// The part of the standard library, or of hashbrown, that a file is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceKind {
    Allocator,
    Boxed,
    /// With the container's name, unless it is `Vec` or what `Vec` is made of.
    Buffer(Option<&'static str>),
    /// `Rc` or `Arc`, by name.
    Counted(&'static str),
    Table,
    Text(&'static str),
    /// `core`, whose iterators and conversions stand between the frames that matter.
    Core,
    Other,
}

impl SourceKind {
    pub fn of(file: &str) -> Option<Self> {
        if file.contains("/allocator-api2-") {
            return Some(Self::Allocator);
        }
        if let Some((_, below)) = file.rsplit_once("/hashbrown-") {
            return Some(match below {
                _ if below.ends_with("/alloc.rs") => Self::Allocator,
                _ if below.contains("/src/raw") => Self::Table,
                _ => Self::Other,
            });
        }
        let file = StdFile::of(file)?;
        let is = |prefixes: &[&str]| prefixes.iter().any(|prefix| file.path.starts_with(prefix));
        Some(match file.crate_name {
            "core" => Self::Core,
            "alloc" if file.path == "alloc.rs" => Self::Allocator,
            "alloc" if is(&["raw_vec", "slice.rs", "borrow.rs"]) => Self::Buffer(None),
            "alloc" if is(&["str.rs", "fmt.rs"]) => Self::Text("String"),
            "std" if file.path.contains("os_str") => Self::Text("OsString"),
            _ if file.is_of::<Box<u8>>() => Self::Boxed,
            _ if file.is_of::<Vec<u8>>() => Self::Buffer(None),
            _ if file.is_of::<VecDeque<u8>>() => Self::Buffer(Some("VecDeque")),
            _ if file.is_of::<BinaryHeap<u8>>() => Self::Buffer(Some("BinaryHeap")),
            _ if file.is_of::<Arc<u8>>() => Self::Counted("Arc"),
            _ if file.is_of::<Rc<u8>>() => Self::Counted("Rc"),
            _ if file.is_of::<String>() => Self::Text("String"),
            _ if file.is_of::<CString>() => Self::Text("CString"),
            _ if file.is_of::<PathBuf>() => Self::Text("PathBuf"),
            "alloc" | "std" => Self::Other,
            _ => return None,
        })
    }
}

/// A function of `raw_vec` with one generic argument has only the allocator, not the element type.
pub fn is_raw_vec(file: &str) -> bool {
    file.contains("/raw_vec")
}

/// Whether code in a file allocates only for its caller.
pub fn is_container(file: &str) -> bool {
    file.contains("/hashbrown-")
        || StdFile::of(file).is_some_and(|file| matches!(file.crate_name, "core" | "alloc"))
}

/// Whether code in a file can be halfway through changing a collection or a count.
pub fn changes_collections(file: &str) -> bool {
    file.contains("/hashbrown-")
        || StdFile::of(file)
            .is_some_and(|file| file.crate_name == "alloc" && !file.is_of::<Box<u8>>())
}

pub fn is_std_dependency(file: &str) -> bool {
    file.starts_with(STD_DEPENDENCIES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_is_found_wherever_the_library_is() {
        let rc = type_name::<Rc<u8>>().split("::Rc<").next().unwrap();
        let rc = rc.replacen("::", "/src/", 1).replace("::", "/");
        for folder in ["/rustc/abc/", "/usr/src/rustc-1.97.1/", ""] {
            let kind = |path: &str| SourceKind::of(&format!("{folder}library/{path}"));
            assert_eq!(kind(&format!("{rc}.rs")), Some(SourceKind::Counted("Rc")));
            assert_eq!(kind("alloc/src/boxed/convert.rs"), Some(SourceKind::Boxed));
            assert_eq!(kind("alloc/src/vec/mod.rs"), Some(SourceKind::Buffer(None)));
            assert_eq!(kind("alloc/src/vector.rs"), Some(SourceKind::Other));
            assert_eq!(kind("shelves/src/vec/mod.rs"), None);
        }
    }
}
