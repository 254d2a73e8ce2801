//! A `#[global_allocator]` that takes the place of std's in a crate that has an allocator.

extern crate proc_macro;

use proc_macro::{TokenStream, TokenTree};

/// Leaves the static as it is, and makes the forwarder the global allocator.
#[proc_macro_attribute]
pub fn global_allocator(_: TokenStream, item: TokenStream) -> TokenStream {
    let name = name_of_static(item.clone()).expect("an allocator is a static");
    let parse = |code: &str| code.parse::<TokenStream>().expect("it is Rust");
    // The name keeps its span, and with that its meaning.
    let mut code = parse(include_str!("forwarder.rs"));
    code.extend(parse("forward_to!"));
    let argument = proc_macro::Group::new(proc_macro::Delimiter::Brace, name.into());
    code.extend([TokenTree::from(argument)]);
    let block = proc_macro::Group::new(proc_macro::Delimiter::Brace, code);
    let parts = [item, parse("const _: () ="), TokenTree::from(block).into()];
    parts.into_iter().chain([parse(";")]).collect()
}

fn name_of_static(item: TokenStream) -> Option<TokenTree> {
    let mut tokens = item.into_iter();
    tokens.find(|token| token.to_string() == "static")?;
    tokens.find(|token| token.to_string() != "mut")
}
