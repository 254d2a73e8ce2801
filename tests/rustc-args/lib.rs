//! A macro runs inside the compiler, so it can read what cargo passed to that.

use std::{env, fs};

use proc_macro::TokenStream;

/// The arguments of the `rustc` that compiles the calling crate, as a `&[&str]`.
#[proc_macro]
pub fn rustc_args(_: TokenStream) -> TokenStream {
    let mut arguments = Vec::new();
    for argument in env::args() {
        // Cargo moves a long command line to a file.
        match argument.strip_prefix('@').map(fs::read_to_string) {
            Some(Ok(file)) => arguments.extend(file.lines().map(String::from)),
            _ => arguments.push(argument),
        }
    }
    format!("&{arguments:?}").parse().unwrap()
}
