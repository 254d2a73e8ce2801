//! What to add to a program or to tests that have no tracker.

use super::project::Dependency;

const LINES: &str = "    #[global_allocator]
    static ALLOC: heaplens::Tracker = heaplens::Tracker::system();

If there is an allocator already, wrap it: `Tracker<Jemalloc> = Tracker::new(Jemalloc)`.";

/// `has_library` says whether heaplens was built for the program at all.
pub fn in_program(has_library: bool, dependency: Option<Dependency>) -> String {
    let first = match dependency {
        _ if has_library => "Add",
        None => "Add heaplens to [dependencies] with `cargo add heaplens`, and add",
        Some(Dependency::Dev) => {
            "heaplens is only a dev-dependency, which tests and examples get and programs do not.\n\
             Add it to [dependencies] with `cargo add heaplens`, and add"
        }
        Some(Dependency::Optional) => {
            "heaplens is an optional dependency: turn it on with --features, and add"
        }
        Some(Dependency::Normal) => "Turn on the feature `tracking` of heaplens, and add",
    };
    format!("{first} this to its main.rs, outside any #[cfg(test)]:\n\n{LINES}")
}

pub fn in_tests(dependency: Option<Dependency>) -> String {
    let first = match dependency {
        None => "Add heaplens with `cargo add --dev heaplens`, and add",
        Some(Dependency::Optional) => {
            "heaplens is an optional dependency: turn it on with --features, and add"
        }
        Some(_) => "Add",
    };
    format!(
        "no test program has a tracker, so nothing was checked.\n\
         {first} this to each file in tests/, and under #[cfg(test)] to lib.rs or main.rs:\n\n\
         {LINES}\nThen mark tests with #[heaplens::test]."
    )
}
