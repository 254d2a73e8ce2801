//! Whose code a frame is. This uses only what a snapshot holds, so it works for a loaded file.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use heaplens_common::own_code::is_own_crate;
use heaplens_common::toolchain::functions::{
    CONTAINER_CRATES, RUNTIME_PATHS, RUNTIME_PREFIXES, STD_COLLECTIONS, STD_CRATES, is_global_alloc,
};
use heaplens_common::toolchain::sources::{self, StdFile};
use heaplens_common::toolchain::{glibc, systems};

use crate::model::names::{Names, SourceFrame};
use crate::model::stacks::Module;

/// Ordered by how much the frame tells the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// Not a frame: some are missing here.
    Gap,
    /// The allocator's plumbing, heaplens, and what starts a process or a thread.
    Runtime,
    /// The standard library's containers and adapters, which allocate for their caller.
    Container,
    /// The rest of the standard library, which also allocates for itself.
    Std,
    /// A dependency, or code that cannot be placed.
    Library,
    /// The user's own code.
    User,
}

impl Origin {
    /// Its name in JSON.
    pub fn key(self) -> &'static str {
        match self {
            Self::Gap => "gap",
            Self::Runtime => "runtime",
            Self::Container | Self::Std => "std",
            Self::Library => "library",
            Self::User => "user",
        }
    }
}

/// What `track_native!` defines.
pub const MALLOC_FAMILY: &[&str] = &[
    "malloc",
    "calloc",
    "realloc",
    "memalign",
    "aligned_alloc",
    "posix_memalign",
    "valloc",
    "pvalloc",
];
const START_FUNCTIONS: &[&str] = &[
    "_start",
    "_start_c",
    "start_thread",
    "libc_start_main_stage2",
    "clone3",
    "__clone",
    "__clone3",
    "thread_start",
    "_pthread_start",
    "invoke_main",
    "BaseThreadInitThunk",
    "RtlUserThreadStart",
    "mainCRTStartup",
    "__tmainCRTStartup",
];
/// These count only without a file name, since a user's C function can have such a name.
const START_FUNCTIONS_WITHOUT_FILE: &[&str] = &["start", "clone", "main"];

pub(crate) struct Classifier {
    /// The crates of the executable, which decide for frames that have no file name.
    user_crates: HashSet<String>,
    /// The crates with a function in one of the user's files. Their generated code is the user's too.
    handwritten_crates: HashSet<String>,
    /// The folders in which functions of the standard library were seen.
    std_folders: Vec<String>,
    /// The file names of the modules that come with the C library.
    system_modules: Vec<String>,
    files: HashMap<Arc<str>, Origin>,
}

impl Classifier {
    pub fn new(modules: &[Module], names: &Names) -> Self {
        let executables = modules.iter().filter(|module| module.is_executable);
        let mut user_crates: HashSet<String> = executables
            .map(|module| crate_of_executable(&file_name(module)))
            .collect();
        let mut std_folders: Vec<String> = Vec::new();
        let frames = || names.frames.values().flat_map(|frames| frames.iter());
        for frame in frames() {
            if let Some((function, file)) = frame.function.as_deref().zip(frame.file.as_deref())
                && let Some(file) = StdFile::of(file)
                && leading_crate(function.trim_start_matches('<')) == Some(file.crate_name)
                && !std_folders.iter().any(|folder| folder == file.folder)
            {
                std_folders.push(file.folder.to_owned());
            }
            if let Some(function) = &frame.function
                && let Some(name) = function.strip_suffix("::main")
                && !name.contains(':')
            {
                user_crates.insert(name.to_owned());
            }
        }

        let is_generated =
            |file: &str| sources::generating_package(&file.replace('\\', "/")).is_some();
        let mut handwritten_crates = HashSet::new();
        let files: HashSet<&str> = frames().filter_map(|frame| frame.file.as_deref()).collect();
        if files.iter().any(|file| is_generated(file)) {
            let is_handwritten = |file: &&str| {
                !is_generated(file)
                    && origin_of_file(&file.replace('\\', "/"), &std_folders) == Origin::User
            };
            let handwritten: HashSet<&str> = files.into_iter().filter(is_handwritten).collect();
            let crates = frames().filter_map(|frame| {
                handwritten.get(frame.file.as_deref()?)?;
                crate_of_function(frame.function.as_deref()?)
            });
            handwritten_crates.extend(crates.map(str::to_owned));
        }
        let libraries = modules.iter().filter(|module| !module.is_executable);
        let is_system = |name: &String| {
            starts_with_any(name, &glibc::C_LIBRARY)
                || starts_with_any(name, &glibc::OTHER_LIBRARIES)
                || systems::is_system_library(name)
        };
        Self {
            user_crates,
            handwritten_crates,
            std_folders,
            system_modules: libraries.map(file_name).filter(is_system).collect(),
            files: HashMap::new(),
        }
    }

    pub fn origin(&mut self, frame: &SourceFrame, module: Option<&str>) -> Origin {
        let function = frame.function.as_deref().unwrap_or_default();
        let crate_name = crate_of_function(function);
        let is_system =
            module.is_some_and(|name| self.system_modules.iter().any(|system| system == name));
        // A static C library has no module of its own, and it or Windows's can have debug info.
        let is_musls = |file: &str| file.ends_with("src/thread/pthread_create.c");
        let is_start =
            START_FUNCTIONS.contains(&function) || frame.file.as_deref().is_some_and(is_musls);
        // Before the file, because `#[global_allocator]` puts `__rust_alloc` in the user's.
        if is_system
            || is_start
            || crate_name.is_some_and(is_own_crate)
            || is_runtime_function(function)
        {
            return Origin::Runtime;
        }
        let is_container = || {
            crate_name.is_some_and(|name| CONTAINER_CRATES.contains(&name))
                || function
                    .trim_start_matches('<')
                    .starts_with(STD_COLLECTIONS)
        };
        match self.by_file_or_crate(frame, function, crate_name) {
            Origin::Std if is_container() => Origin::Container,
            origin => origin,
        }
    }

    fn by_file_or_crate(
        &mut self,
        frame: &SourceFrame,
        function: &str,
        crate_name: Option<&str>,
    ) -> Origin {
        if let Some(file) = &frame.file {
            let known = self.files.entry(Arc::clone(file));
            let origin = *known.or_insert_with(|| {
                let file = file.replace('\\', "/");
                let is_users = |name: &str| {
                    self.user_crates.contains(name) || self.handwritten_crates.contains(name)
                };
                match sources::generating_package(&file) {
                    Some(package) if is_users(&package.replace('-', "_")) => Origin::User,
                    Some(_) => Origin::Library,
                    None => origin_of_file(&file, &self.std_folders),
                }
            });
            if origin != Origin::User || !sources::may_be_trimmed_dependency(file) {
                return origin;
            }
        }
        match crate_name {
            Some(name) if STD_CRATES.contains(&name) => Origin::Std,
            Some(name) if self.user_crates.contains(name) => Origin::User,
            None if START_FUNCTIONS_WITHOUT_FILE.contains(&function) => Origin::Runtime,
            _ => Origin::Library,
        }
    }
}

/// The last part of a module's path, whichever system wrote it.
pub fn file_name(module: &Module) -> String {
    let path = module.path.to_string_lossy();
    let name = path.rsplit(['/', '\\']).next();
    name.unwrap_or_default().to_owned()
}

/// Whether a frame of the runtime is the outermost that musl puts on a thread's stack.
pub(crate) fn is_musls_start(frame: &SourceFrame) -> bool {
    let function = frame.function.as_deref();
    matches!(function, Some("start" | "libc_start_main_stage2"))
}

fn starts_with_any(text: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| text.starts_with(prefix))
}

fn is_runtime_function(function: &str) -> bool {
    let last_segment = function.rsplit(':').next().unwrap_or_default();
    starts_with_any(function.trim_start_matches('<'), RUNTIME_PATHS)
        || starts_with_any(last_segment, RUNTIME_PREFIXES)
        || MALLOC_FAMILY.contains(&function.rsplit("::_::").next().unwrap_or_default())
        || starts_with_any(function, &["operator new", "_Znw", "_Zna"])
        // An allocator of the user's that wraps the tracker is no more to blame than the tracker.
        || is_global_alloc(function)
}

fn origin_of_file(file: &str, std_folders: &[String]) -> Origin {
    if sources::is_surely_std(file) || std_folders.iter().any(|folder| file.starts_with(folder)) {
        Origin::Std
    } else if sources::is_dependency(file) || file.starts_with("/usr/include/") {
        Origin::Library
    } else {
        Origin::User
    }
}

/// `my-app.exe` and the test binary `my_app-0123456789abcdef` are both built from `my_app`.
fn crate_of_executable(file_name: &str) -> String {
    let stem = file_name.strip_suffix(".exe").unwrap_or(file_name);
    let is_hash = |text: &str| text.len() == 16 && text.bytes().all(|b| b.is_ascii_hexdigit());
    let name = stem
        .rsplit_once('-')
        .filter(|(_, end)| is_hash(end))
        .map_or(stem, |(name, _)| name);
    name.replace('-', "_")
}

/// The crate that defines a function, as far as its name tells.
pub fn crate_of_function(function: &str) -> Option<&str> {
    let Some(qualified) = function.strip_prefix('<') else {
        return leading_crate(function);
    };
    // In `<Type as Trait>::method`, the standard library cannot name another crate's item.
    let of_type = leading_crate(qualified);
    let of_trait = trait_of(qualified).and_then(leading_crate);
    match (of_type, of_trait) {
        (Some(name), _) if !STD_CRATES.contains(&name) => of_type,
        // Only the standard library has inherent methods on `str` and `[T]`.
        _ => of_trait.or(of_type).or(Some("core")),
    }
}

fn leading_crate(path: &str) -> Option<&str> {
    let path = ["&", "*const ", "*", "mut ", "dyn "]
        .iter()
        .fold(path, |path, prefix| path.trim_start_matches(prefix));
    let end = path.find(|c: char| !c.is_alphanumeric() && c != '_')?;
    (end > 0 && path[end..].starts_with("::")).then(|| &path[..end])
}

/// What follows the outermost ` as ` in `Type as Trait>::method`.
fn trait_of(qualified: &str) -> Option<&str> {
    let mut depth = 0u32;
    for (at, byte) in qualified.bytes().enumerate() {
        match byte {
            b'<' => depth += 1,
            b'>' if !qualified[..at].ends_with('-') => depth = depth.checked_sub(1)?,
            b' ' if depth == 0 && qualified[at..].starts_with(" as ") => {
                return Some(&qualified[at + 4..]);
            }
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::Origin::*;
    use super::*;
    use crate::model::stacks::Location;

    fn origin(function: &str, file: Option<&str>, module: &str) -> Origin {
        let executable = Module {
            path: "/bin/my-app-0123456789abcdef".into(),
            is_executable: true,
            ..Module::default()
        };
        let frame = SourceFrame {
            function: Some(function.into()),
            file: file.map(Into::into),
            line: None,
        };
        let c_library = Module {
            path: "/lib/libc.so.6".into(),
            ..Module::default()
        };
        let start = SourceFrame {
            function: Some("std::rt::lang_start".into()),
            file: Some("/usr/src/rustc-1.97.1/library/std/src/rt.rs".into()),
            line: None,
        };
        let mut names = Names::default();
        names.frames.insert(Location::Gap, [start].into());
        Classifier::new(&[executable, c_library], &names).origin(&frame, Some(module))
    }

    #[test]
    fn files_decide_where_there_are_any() {
        for (function, file, expected) in [
            ("shop::add", "/crate_name/shop/src/lib.rs", User),
            ("add", "src/library/std/cart.rs", User),
            ("main", "src/main.rs", User),
            (
                "my_app::table",
                "/t/debug/build/my-app-0123456789abcdef/out/t.rs",
                User,
            ),
            (
                "html5ever::step",
                "/t/debug/build/html5ever-0123456789abcdef/out/rules.rs",
                Library,
            ),
            (
                "html5ever::step",
                "/t/debug/build/html5ever/0123456789abcdef/out/a/out/b.rs",
                Library,
            ),
            ("shop::add", "/crate_name/build/shop-2/out/lib.rs", User),
            ("start", "engine/start.c", User),
            ("start", "musl/src/thread/pthread_create.c", Runtime),
            ("RtlUserThreadStart", "dlls/ntdll/thread.c", Runtime),
            ("__tmainCRTStartup", "crt/crtexe.c", Runtime),
            (
                "<shop::Counting as core::alloc::global::GlobalAlloc>::alloc",
                "src/main.rs",
                Runtime,
            ),
            ("__rustc::__rust_alloc", "src/main.rs", Runtime),
            ("shop::impl$0::alloc", r"C:\shop\src\main.rs", Runtime),
            ("shop::impl$1::clone", r"C:\shop\src\main.rs", User),
            ("shop::Arena::alloc", r"C:\shop\src\main.rs", User),
            (
                "alloc::string::impl$21::to_string",
                r"/rustc/abc/library\alloc\src\string.rs",
                Container,
            ),
            (
                "heaplens::untracked",
                "/crate_name/heaplens/src/control.rs",
                Runtime,
            ),
            ("push", "/rustc/abc/library/alloc/src/vec/mod.rs", Std),
            (
                "push",
                "/t/lib/rustlib/src/rust/library/alloc/src/vec/mod.rs",
                Std,
            ),
            ("run", "/usr/src/rustc-1.97.1/library/test/src/lib.rs", Std),
            (
                "books::add",
                "/crate_name/books/library/core/src/lib.rs",
                User,
            ),
            ("my_app::add", "./src/main.rs", User),
            ("my_app::add", "/cargo/build-dir/out/tables.rs", User),
            ("syn::parse", "/cargo/git/0123/abc/src/lib.rs", Library),
            ("parse", "/cargo/deps/syn-2.0.1/src/lib.rs", Library),
            (
                "parse",
                "./x-0123456789abcdef/syn-2.0.1/src/lib.rs",
                Library,
            ),
            ("parse", "/unpacked/syn-2.0.1/src/lib.rs", User),
            ("resize", "/rust/deps/hashbrown-0.15.5/src/raw/mod.rs", Std),
            ("parse", "/c/registry/src/x/syn-2.0.1/src/lib.rs", Library),
            ("parse", r"C:\c\git\checkouts\syn-1\abc\src\lib.rs", Library),
        ] {
            assert_eq!(
                origin(function, Some(file), "app"),
                expected,
                "{function} in {file}"
            );
        }
        assert_eq!(
            origin("start_thread", Some("nptl/create.c"), "libc.so.6"),
            Runtime
        );
    }

    #[test]
    fn crates_decide_without_files() {
        for (function, expected) in [
            ("my_app::serve::{{closure}}", User),
            ("<my_app::Cart as core::clone::Clone>::clone", User),
            ("<&mut my_app::Cart as core::fmt::Write>::write_str", User),
            ("<alloc::vec::Vec<fn() -> u8> as my_app::Fill>::fill", User),
            (
                "<alloc::vec::Vec<<my_app::A as my_app::B>::C>>::push",
                Container,
            ),
            ("<T as alloc::string::ToString>::to_string", Container),
            ("<[u8]>::to_vec", Container),
            ("core::ptr::drop_in_place<my_app::Cart>", Container),
            (
                "<alloc::alloc::Global as core::alloc::Allocator>::allocate",
                Runtime,
            ),
            (
                "std::collections::hash::map::HashMap<K,V>::insert",
                Container,
            ),
            ("std::io::stdio::stdout", Std),
            ("main", Runtime),
            ("serde_json::de::from_str", Library),
            ("sqlite3_open", Library),
        ] {
            assert_eq!(origin(function, None, "app"), expected, "{function}");
        }
    }
}
