//! Methods that `#[async_trait]` has rewritten. It stands on the trait or the `impl`, so it expands
//! first, and leaves `fn f<'async_trait>() -> Pin<Box<dyn Future<Output = T>>>` with the body
//! `Box::pin(async move { .. })`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Expr, ExprCall, Result, ReturnType, Type, TypeParamBound, parse_quote};

use super::types::{first_argument, is_unit, named};
use crate::function::{Function, with_body};

pub fn applies_to(function: &Function) -> bool {
    let mut lifetimes = function.sig.generics.lifetimes();
    lifetimes.any(|parameter| parameter.lifetime.ident == "async_trait")
}

/// The function with the body that `map` makes, which sees such a method as an `async fn`.
pub fn map_body(
    function: Function,
    map: impl FnOnce(&Function) -> Result<TokenStream>,
) -> Result<TokenStream> {
    let body = match as_async_fn(&function) {
        Some((pin, inner)) => map(&inner).map(|body| quote!(#pin(async move { #body }))),
        None => map(&function),
    };
    Ok(with_body(function, body?))
}

/// The path of `Box::pin`, and the `async fn`.
fn as_async_fn(function: &Function) -> Option<(Expr, Function)> {
    if applies_to(function)
        && let [body] = &function.block.stmts[..]
        && let Ok(pin) = syn::parse2::<ExprCall>(quote!(#body))
        && let Expr::Async(future) = pin.args.first()?
        && let ReturnType::Type(_, pinned) = &function.sig.output
        && let boxed = first_argument(named(pinned, &["Pin"])?)?
        && let Type::TraitObject(object) = first_argument(named(boxed, &["Box"])?)?
        && let TypeParamBound::Trait(bound) = object.bounds.first()?
    {
        let mut inner = function.clone();
        inner.block = future.block.clone();
        inner.sig.asyncness = Some(future.async_token);
        inner.sig.output = match first_argument(bound.path.segments.last()?)? {
            output if is_unit(output) => ReturnType::Default,
            output => parse_quote!(-> #output),
        };
        return Some((*pin.func, inner));
    }
    None
}
