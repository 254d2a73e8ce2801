//! The attributes of heaplens. They expand to calls into the same version of that crate, which
//! re-exports and documents them.

#![forbid(unsafe_code)]

mod arguments;
mod function;
mod marks;
mod test;
mod tokens;

use proc_macro::TokenStream;

#[proc_macro_attribute]
pub fn test(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand(test::expand, arguments, item)
}

#[proc_macro_attribute]
pub fn allocator(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand(marks::allocator, arguments, item)
}

#[proc_macro_attribute]
pub fn deallocator(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand(marks::deallocator, arguments, item)
}

fn expand(
    attribute: fn(TokenStream, TokenStream) -> tokens::Result<TokenStream>,
    arguments: TokenStream,
    item: TokenStream,
) -> TokenStream {
    // Keeping the item keeps an editor's help for it, and spares errors that only follow from ours.
    attribute(arguments, item.clone())
        .unwrap_or_else(|error| [error.into_tokens(), item].into_iter().collect())
}
