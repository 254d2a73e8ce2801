//! Finding the block and its size among a function's parameters.
//!
//! A size is given as the tokens of a variant of the library's `Size`, such as `Bytes(len)`.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::spanned::Spanned;
use syn::{FnArg, Ident, Pat, ReceiverKind, Result, Type, parse_quote};

use super::types::{is_untyped, named, refers_to_owner, thin_pointee, ungrouped};
use crate::function::{Function, is_cfg};

/// Types that are never a block.
const PLAIN_TYPES: &[&str] = &[
    "Layout", "bool", "usize", "isize", "u8", "u16", "u32", "u64", "i8", "i16", "i32", "i64",
];
const BYTE_COUNTS: &[&str] = &["size", "bytes"];
const ELEMENT_COUNTS: &[&str] = &["len", "length", "count", "capacity", "n"];
const NO_SIZES: &[&str] = &[
    "align",
    "alignment",
    "class",
    "i",
    "id",
    "idx",
    "index",
    "key",
    "kind",
    "offset",
    "slot",
];

struct Parameter {
    /// `None` for a pattern, and under a `cfg`.
    name: Option<Ident>,
    ty: Type,
}

impl Parameter {
    fn all(function: &Function) -> Vec<Self> {
        let parameter = |input: &FnArg| match input {
            FnArg::Receiver(receiver) => Self {
                name: Some(receiver.self_token.into()),
                ty: match &receiver.kind {
                    ReceiverKind::Typed(_, ty) => (**ty).clone(),
                    ReceiverKind::Reference(..) => parse_quote!(&Self),
                    _ => parse_quote!(Self),
                },
            },
            FnArg::Typed(typed) => Self {
                name: binding(&typed.pat).filter(|_| !typed.attrs.iter().any(is_cfg)),
                ty: (*typed.ty).clone(),
            },
        };
        function.sig.inputs.iter().map(parameter).collect()
    }

    fn is_self(&self) -> bool {
        self.name.as_ref().is_some_and(|name| name == "self")
    }

    fn is_reference(&self) -> bool {
        matches!(ungrouped(&self.ty), Type::Reference(_))
    }

    fn has_type(&self, names: &[&str]) -> bool {
        named(&self.ty, names).is_some()
    }

    /// Whether the last word of its name is one of `words`.
    fn is_named(&self, words: &[&str]) -> bool {
        let name = self.name.as_ref().map(Ident::to_string).unwrap_or_default();
        words.contains(&name.rsplit('_').next().unwrap_or_default())
    }
}

fn binding(pattern: &Pat) -> Option<Ident> {
    match pattern {
        Pat::Ident(pattern) => Some(pattern.ident.clone()),
        Pat::Reference(reference) => binding(&reference.pat),
        _ => None,
    }
}

/// Statements that make a closure drop the parameters as the function would: the last one first.
pub fn captures(function: &Function) -> TokenStream {
    let all = Parameter::all(function);
    let names = all.iter().rev().flat_map(|parameter| &parameter.name);
    quote!(#(let _ = &#names;)*)
}

/// A reference to a deallocator's block, and where errors about it belong.
pub fn block(function: &Function) -> Result<(TokenStream, Span)> {
    let all = Parameter::all(function);
    let chosen = chosen_block(&all).filter(|block| !refers_to_owner(&block.ty));
    let Some((block, name)) = chosen.and_then(|block| Some((block, block.name.as_ref()?))) else {
        let span = function.sig.paren_token.span.join();
        let advice = "name it, as in `block = buffer` or `block = *buffer`";
        bail!(span, "cannot tell which parameter is the block: {advice}");
    };
    let dereference = (block.is_self() && block.is_reference()).then(|| quote!(*));
    Ok((quote!(&#dereference #name), name.span()))
}

/// What is passed by value comes before a reference, and a parameter before `self`.
fn chosen_block(all: &[Parameter]) -> Option<&Parameter> {
    let (references, values): (Vec<_>, Vec<_>) = all
        .iter()
        .filter(|parameter| !parameter.is_self() && !parameter.has_type(PLAIN_TYPES))
        .partition(|parameter| parameter.is_reference());
    let receiver = all.iter().find(|parameter| parameter.is_self());
    match (&values[..], &references[..]) {
        ([only], _) => Some(only),
        ([], _) if receiver.is_some_and(|receiver| !receiver.is_reference()) => receiver,
        ([], [only]) => Some(only),
        ([], []) => receiver,
        _ => None,
    }
}

pub fn size_of_handed_out(function: &Function, output: &Type) -> Result<TokenStream> {
    match stated_size(&Parameter::all(function), output) {
        Some(size) => Ok(size),
        None if thin_pointee(output).is_some_and(is_untyped) => {
            let advice = "give its bytes, as in `size = self.slot_size`";
            bail!(
                output.span(),
                "cannot tell how large the block is: {advice}"
            )
        }
        None => Ok(quote!(Own)),
    }
}

/// It matters only where it is 0, since an empty block is never marked.
pub fn size_of_returned(function: &Function) -> TokenStream {
    let all = Parameter::all(function);
    let has_size = all.iter().any(|parameter| {
        parameter.has_type(&["Layout"])
            || parameter.is_named(BYTE_COUNTS)
            || parameter.is_named(ELEMENT_COUNTS)
    });
    let ty = chosen_block(&all).map(|block| &block.ty);
    match ty.and_then(|ty| stated_size(&all, ty)) {
        Some(size) if has_size => size,
        _ if ty.and_then(thin_pointee).is_some_and(is_untyped) => quote!(Bytes(1)),
        _ => quote!(Own),
    }
}

/// The size that a parameter gives to a pointer of type `ty`.
fn stated_size(all: &[Parameter], ty: &Type) -> Option<TokenStream> {
    let is_untyped = is_untyped(thin_pointee(ty)?);
    let of_type = |name| all.iter().filter(move |given| given.has_type(&[name]));
    if let Some(layout) = of_type("Layout").next_back() {
        return layout.name.as_ref().map(|name| quote!(Bytes(#name.size())));
    }
    let last_named = |words| of_type("usize").rfind(|number| number.is_named(words));
    let mut others = of_type("usize").filter(|number| !number.is_named(NO_SIZES));
    let only_other = others
        .next()
        .filter(|_| is_untyped && others.next().is_none());
    let size = last_named(BYTE_COUNTS)
        .or(last_named(ELEMENT_COUNTS))
        .or(only_other)?;
    let name = size.name.as_ref()?;
    Some(if is_untyped || size.is_named(BYTE_COUNTS) {
        quote!(Bytes(#name))
    } else {
        quote!(Elements(#name))
    })
}
