//! Tells heaplens's own functions and statics from the program's, by their paths.

/// The crate through which the command line puts the tracker into a program.
pub const INJECTED_CRATE: &str = "heaplens_injected";

const CRATES: [&str; 6] = [
    "heaplens",
    "heaplens_analysis",
    "heaplens_common",
    "heaplens_inspect",
    "heaplens_recorder",
    INJECTED_CRATE,
];

// The tracer and the symboliser know these by name, so renaming one means changing it here.

/// The function that calls the closure of a `check`. Its frame holds all that the closure owns, so
/// it is a root although it is heaplens's.
pub const CHECK_LOOP: &str = "repeat_work";
/// The outermost module of a capture.
pub const CAPTURING: &str = "heaplens::snapshot::capture::";
/// The modules that take a capture, and that judge a check between its iterations.
pub const INSPECTING: [&str; 3] = [
    CAPTURING,
    "heaplens_inspect::capture::",
    "heaplens::check::run::",
];
/// `heaplens::untracked`, into which the user's closure may be inlined.
pub const UNTRACKED: &str = "untracked";
/// The recorder's module, and its folder below `src`. Its frames are left out of stacks.
pub const RECORDER_MODULE: &str = "record";

/// Whether the crate of this name is part of the library.
pub fn is_own_crate(name: &str) -> bool {
    CRATES.contains(&name)
}

/// What follows the crate's name in a path of heaplens's: `record::Tracker as Drop>::drop` of
/// `<heaplens_recorder::record::Tracker as Drop>::drop`.
pub fn within_own_crate(path: &str) -> Option<&str> {
    let (name, rest) = path.trim_start_matches('<').split_once("::")?;
    is_own_crate(name).then_some(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crate_whose_name_only_starts_alike_is_the_programs() {
        assert_eq!(within_own_crate("heaplens::check"), Some("check"));
        let method = "<heaplens_recorder::record::Tracker>::new";
        assert_eq!(within_own_crate(method), Some("record::Tracker>::new"));
        assert_eq!(within_own_crate("heaplens_demo::main"), None);
        assert_eq!(within_own_crate("app::heaplens::main"), None);
    }
}
