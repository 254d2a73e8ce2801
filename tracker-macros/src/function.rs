//! What the attributes ask of the function that they are on.

use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Expr, Result, ReturnType, Stmt, Type, parse_quote};

/// It parses a free function too.
pub type Function = syn::ImplItemFn;

/// The body stays as the tokens that came in, so it may have syntax that syn does not know. Only
/// one with inner attributes is parsed, since those must stay first.
pub fn parse(attribute: &str, item: TokenStream) -> Result<Function> {
    let Some((header, body)) = split_body(item).filter(|(header, _)| mentions(header, "fn")) else {
        bail!(
            Span::call_site(),
            "`#[heaplens::{attribute}]` goes on a function that has a body"
        );
    };
    let start = body.stream().into_iter().take(2);
    let mut function: Function;
    if start.map(|token| token.to_string()).eq(["#", "!"]) {
        function = syn::parse2(quote!(#header #body))?;
    } else {
        function = syn::parse2(quote!(#header {}))?;
        function.block.brace_token.span = body.delim_span();
        function.block.stmts = vec![Stmt::Expr(Expr::Verbatim(body.stream()), None)];
    }
    Fragments.visit_impl_item_fn_mut(&mut function);
    Ok(function)
}

fn split_body(item: TokenStream) -> Option<(TokenStream, Group)> {
    let mut header: Vec<_> = item.into_iter().collect();
    let body = match header.pop()? {
        TokenTree::Group(body) if body.delimiter() == Delimiter::Brace => body,
        TokenTree::Group(fragment) if fragment.delimiter() == Delimiter::None => {
            let (rest, body) = split_body(fragment.stream())?;
            header.extend(rest);
            body
        }
        _ => return None,
    };
    Some((header.into_iter().collect(), body))
}

/// Puts `macro_rules!` fragments in parentheses. Once tokens have been taken apart, the compiler
/// ignores their invisible groups, and would take `$sum * 2` for `1 + 1 * 2`.
pub struct Fragments;

impl VisitMut for Fragments {
    fn visit_expr_mut(&mut self, expression: &mut Expr) {
        visit_mut::visit_expr_mut(self, expression);
        if let Expr::Group(fragment) = expression {
            *expression = parse_quote!((#fragment));
        }
    }

    fn visit_type_mut(&mut self, ty: &mut Type) {
        visit_mut::visit_type_mut(self, ty);
        if matches!(ty, Type::Group(fragment) if matches!(*fragment.elem, Type::TraitObject(_))) {
            *ty = parse_quote!((#ty));
        }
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
