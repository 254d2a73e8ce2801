//! The attributes of heaplens. They expand to calls into the same version of that crate, which
//! re-exports and documents them.

#![forbid(unsafe_code)]

/// Returns a compile error at a span, with a message as `format!` takes it.
macro_rules! bail {
    ($span:expr, $($message:tt)+) => {
        return Err(syn::Error::new($span, format!($($message)+)))
    };
}

mod function;
mod marks;
mod options;
mod test;

use proc_macro::TokenStream;
use proc_macro2::TokenStream as Tokens;

#[proc_macro_attribute]
pub fn test(options: TokenStream, item: TokenStream) -> TokenStream {
    expand(test::expand, options.into(), item.into())
}

#[proc_macro_attribute]
pub fn allocator(options: TokenStream, item: TokenStream) -> TokenStream {
    expand(marks::allocator, options.into(), item.into())
}

#[proc_macro_attribute]
pub fn deallocator(options: TokenStream, item: TokenStream) -> TokenStream {
    expand(marks::deallocator, options.into(), item.into())
}

fn expand(
    attribute: fn(Tokens, Tokens) -> syn::Result<Tokens>,
    options: Tokens,
    item: Tokens,
) -> TokenStream {
    // Keeping the item keeps an editor's help for it, and spares errors that only follow from ours.
    attribute(options, item.clone())
        .unwrap_or_else(|error| [error.into_compile_error(), item].into_iter().collect())
        .into()
}
