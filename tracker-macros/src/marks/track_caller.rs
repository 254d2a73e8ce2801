//! Allocators with `#[track_caller]`. A closure would not know the caller, so their body cannot
//! move into one.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, FnArg, GenericParam, Item, Macro, Pat, Path, Result, Visibility, parse_quote};

use crate::function::{
    Fragments, Function, has_attribute, is_cfg, mentions, output_annotation, with_body,
};

/// The attributes that must go where the body goes.
const INHERITED: [&str; 3] = ["track_caller", "allow", "target_feature"];

/// The body of an async function runs when it is polled, and never knows the caller.
pub fn applies_to(function: &Function) -> bool {
    has_attribute(function, &["track_caller"])
        && function.sig.asyncness.is_none()
        && !super::async_trait::applies_to(function)
}

/// The body as a block that each `return` breaks out of. `?` stays: it never returns a block.
pub fn body_as_block(function: &Function) -> Result<TokenStream> {
    let (mut block, mut returns) = (function.block.clone(), Returns::default());
    if mentions(&block, "return") {
        block = syn::parse2(quote!(#block))?;
        Fragments.visit_block_mut(&mut block);
        returns.visit_block_mut(&mut block);
    }
    if let Some(call) = returns.in_macro {
        bail!(
            call.path.span(),
            "with `#[track_caller]`, a `return` inside a macro would skip the mark"
        );
    }
    let output = output_annotation(function);
    Ok(quote!({
        let __heaplens_value: #output = '__heaplens_body: #block;
        __heaplens_value
    }))
}

#[derive(Default)]
struct Returns {
    in_macro: Option<Macro>,
}

impl VisitMut for Returns {
    fn visit_expr_mut(&mut self, expression: &mut Expr) {
        if !matches!(expression, Expr::Closure(_) | Expr::Async(_)) {
            visit_mut::visit_expr_mut(self, expression);
        }
        if let Expr::Return(exit) = expression {
            let (attrs, value) = (&exit.attrs, &exit.expr);
            *expression = parse_quote!(#(#attrs)* break '__heaplens_body (#value));
        }
    }

    fn visit_item_mut(&mut self, item: &mut Item) {
        if let Item::Macro(definition) = item {
            self.visit_macro_mut(&mut definition.mac);
        }
    }

    fn visit_macro_mut(&mut self, call: &mut Macro) {
        if mentions(&call.tokens, "return") {
            self.in_macro = Some(call.clone());
        }
    }
}

/// An allocator without a heap: its body moves to the marker, a function with the same signature.
pub fn wrap(mut function: Function) -> TokenStream {
    let (marker, mut inner) = (super::marker(&function), function.clone());
    (inner.vis, inner.sig.ident) = (Visibility::Inherited, marker.clone());
    let is_inherited = |path: &Path| INHERITED.iter().any(|name| path.is_ident(name));
    inner.attrs.retain(|attr| is_inherited(attr.path()));
    let statements = &function.block.stmts;
    // What is dropped after the body keeps its last call from becoming a jump.
    let body = quote! {
        struct __HeaplensFrame;
        impl ::core::ops::Drop for __HeaplensFrame {
            fn drop(&mut self) {
                ::core::hint::black_box(());
            }
        }
        let __heaplens_frame = __HeaplensFrame;
        #(#statements)*
    };
    let inner = with_body(inner, body);
    let inner = quote!(#[doc(hidden)] #[inline(never)] #inner);

    let inputs = function.sig.inputs.iter_mut();
    let arguments: Vec<_> = inputs.enumerate().map(forward).collect();
    let (signature, generics) = (&function.sig, function.sig.generics.params.iter());
    let generics = generics.filter_map(|generic| match generic {
        GenericParam::Type(generic) => Some(&generic.ident),
        GenericParam::Const(generic) => Some(&generic.ident),
        GenericParam::Lifetime(_) => None,
    });
    // A nested function cannot name `Self`, so a method's marker stands beside it.
    let (nested, beside, path) = if signature.receiver().is_some() || mentions(&inner, "Self") {
        (None, Some(inner), quote!(Self::#marker))
    } else {
        (Some(inner), None, quote!(#marker))
    };
    let safety = &signature.safety;
    let body = quote! {
        #nested
        let __heaplens_result = #safety { #path::<#(#generics),*>(#(#arguments),*) };
        ::core::hint::black_box(());
        __heaplens_result
    };
    let outer = with_body(function, body);
    quote!(#outer #beside)
}

/// Makes a parameter a plain name, and returns the argument that passes it on.
fn forward((index, parameter): (usize, &mut FnArg)) -> TokenStream {
    let parameter = match parameter {
        FnArg::Typed(parameter) => parameter,
        FnArg::Receiver(receiver) => {
            receiver.mutability = None;
            let name = receiver.self_token;
            return quote!(#name);
        }
    };
    let name = match &*parameter.pat {
        Pat::Ident(pattern) => pattern.ident.clone(),
        _ => format_ident!("__heaplens_argument_{index}"),
    };
    *parameter.pat = parse_quote!(#name);
    let conditions = parameter.attrs.iter().filter(|attr| is_cfg(attr));
    quote!(#(#conditions)* #name)
}
