//! What the attributes ask of the function that they are on.

use proc_macro2::{Delimiter, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{AttrStyle, Attribute, Expr, Result, ReturnType, Stmt};

/// It parses a free function too.
pub type Function = syn::ImplItemFn;

/// The body stays as the tokens that came in. Once those are taken apart, the compiler forgets the
/// bounds of `macro_rules!` fragments, and would take `$sum * 2` for `1 + 1 * 2`.
pub fn parse(attribute: &str, item: TokenStream) -> Result<Function> {
    let Ok(mut function) = syn::parse2::<Function>(item.clone()) else {
        bail!(
            Span::call_site(),
            "`#[heaplens::{attribute}]` goes on a function that has a body"
        );
    };
    let mut body = last_group(item);
    for attribute in &function.attrs {
        if let AttrStyle::Inner(_) = attribute.style {
            // `#`, `!` and the brackets.
            body = body.into_iter().skip(3).collect();
        }
    }
    function.block.stmts = vec![Stmt::Expr(Expr::Verbatim(body), None)];
    Ok(function)
}

fn last_group(tokens: TokenStream) -> TokenStream {
    match tokens.into_iter().last() {
        Some(TokenTree::Group(group)) if group.delimiter() == Delimiter::Brace => group.stream(),
        Some(TokenTree::Group(fragment)) => last_group(fragment.stream()),
        _ => TokenStream::new(),
    }
}

pub fn with_body(mut function: Function, body: TokenStream) -> TokenStream {
    function.block.stmts = vec![Stmt::Expr(Expr::Verbatim(body), None)];
    function.into_token_stream()
}

/// The return type as a closure or a variable can have it, which is without `impl`.
pub fn output_annotation(function: &Function) -> TokenStream {
    match &function.sig.output {
        ReturnType::Default => quote!(()),
        ReturnType::Type(_, output) if mentions(output, "impl") => quote!(_),
        ReturnType::Type(_, output) => quote!(#output),
    }
}

pub fn has_attribute(function: &Function, path: &[&str]) -> bool {
    function.attrs.iter().any(|attribute| {
        let segments = attribute.path().segments.iter();
        segments.map(|segment| &segment.ident).eq(path)
    })
}

pub fn is_cfg(attribute: &Attribute) -> bool {
    attribute.path().is_ident("cfg")
}

/// Whether `word` is among the tokens, at any depth.
pub fn mentions(tokens: impl ToTokens, word: &str) -> bool {
    let mut tokens = tokens.into_token_stream().into_iter();
    tokens.any(|token| match token {
        TokenTree::Ident(ident) => ident == word,
        TokenTree::Group(group) => mentions(group.stream(), word),
        _ => false,
    })
}
