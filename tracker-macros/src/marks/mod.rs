//! `#[heaplens::allocator]` and `#[heaplens::deallocator]`.
//!
//! Reports leave out a marked allocator's frames. They know it by the frame of its marker: an item
//! that is never inlined, and whose name is `__heaplens_in_` and the allocator's. A `black_box`
//! after a call keeps the call from becoming a jump, which would leave no frame.

mod async_trait;
mod parameters;
mod track_caller;
pub mod types;

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Ident, Result, ReturnType};

use crate::function::{Function, output_annotation};
use crate::options::{Options, Setting, generated_at};

pub fn allocator(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let function = parse("allocator", item)?;
    let options = Options::parse(options, &["heap", "size"])?;
    match (options.get("heap"), options.get("size")) {
        (Some(heap), _) => async_trait::map_body(function, |inner| hand_out(inner, &options, heap)),
        (_, Some(size)) => {
            bail!(
                size.name.span(),
                "`size` applies to a heap: add `heap = \"...\"`"
            )
        }
        _ if track_caller::applies_to(&function) => Ok(track_caller::wrap(function)),
        _ => async_trait::map_body(function, |inner| Ok(wrap(inner, &options.library))),
    }
}

pub fn deallocator(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let function = parse("deallocator", item)?;
    let options = Options::parse(options, &["heap", "block", "size"])?;
    let Some(heap) = options.get("heap") else {
        bail!(
            Span::call_site(),
            "a deallocator needs its heap: add `heap = \"...\"`"
        );
    };
    let (library, heap) = (&options.library, heap_item(heap, &options.library)?);
    let named_block = expression(&options, "block")?;
    let is_parameter = named_block.is_none();
    let (block, place) = match named_block {
        Some(block) => (quote!(&(#block)), block.span()),
        None => parameters::block(&function)?,
    };
    let size = match expression(&options, "size")? {
        Some(bytes) => quote!(Bytes(#bytes)),
        None if is_parameter => parameters::size_of_returned(&function),
        None => quote!(Own),
    };
    let take_back = quote_spanned! {generated_at(place)=>
        #library::__marks::take_back(&__HEAPLENS_HEAP, #block, #library::__marks::Size::#size, #is_parameter);
    };
    async_trait::map_body(function, |inner| {
        let body = &inner.block.stmts;
        Ok(quote!(if #library::__marks::is_tracking() { #heap #take_back } #(#body)*))
    })
}

fn parse(attribute: &str, item: TokenStream) -> Result<Function> {
    let function = crate::function::parse(attribute, item)?;
    if let Some(keyword) = function.sig.constness {
        bail!(
            keyword.span,
            "a `const fn` cannot be marked, as it may run in the compiler"
        );
    }
    Ok(function)
}

fn marker(function: &Function) -> Ident {
    let name = &function.sig.ident;
    format_ident!("__heaplens_in_{}", name, span = Span::call_site())
}

fn expression<'a>(options: &'a Options, name: &str) -> Result<Option<&'a Expr>> {
    let check = |setting: &'a Setting| match &setting.value {
        Some(value) if setting.text().is_none() => Ok(value),
        _ => setting.takes("an expression without quotes, such as a parameter's name"),
    };
    options.get(name).map(check).transpose()
}

fn heap_item(heap: &Setting, library: &TokenStream) -> Result<TokenStream> {
    let name = heap.quoted("a name", "buffers")?;
    Ok(quote! {
        static __HEAPLENS_HEAP: #library::Heap = #library::__marks::heap(#name, ::core::module_path!());
    })
}

/// The body as a closure or a future, so that `return` and `?` come back to the mark.
fn deferred_body(function: &Function, library: &TokenStream) -> TokenStream {
    let (output, statements) = (output_annotation(function), &function.block.stmts);
    // `#[async_trait]` has taken the parameters that need it. Others might make the future `!Send`.
    let captures = (!async_trait::applies_to(function)).then(|| parameters::captures(function));
    let body = quote!(#captures #(#statements)*);
    if function.sig.asyncness.is_none() {
        return quote!(#library::__marks::once(#[inline(always)] move || -> #output { #body }));
    }
    // The first `return` gives the block its type, which `?` and coercions need.
    quote!(async move {
        if let ::core::option::Option::Some(typed) = ::core::option::Option::None::<#output> {
            return typed;
        }
        #body
    })
}

/// The body of an allocator with a heap.
fn hand_out(function: &Function, options: &Options, heap: &Setting) -> Result<TokenStream> {
    let (library, heap) = (&options.library, heap_item(heap, &options.library)?);
    let ReturnType::Type(_, output) = &function.sig.output else {
        bail!(
            function.sig.ident.span(),
            "an allocator of a heap returns the block that it hands out"
        );
    };
    let size = match expression(options, "size")? {
        Some(bytes) => quote!(Bytes(#bytes)),
        None => parameters::size_of_handed_out(function, output)?,
    };
    let (marker, body) = (marker(function), deferred_body(function, library));
    let (since, value) = if function.sig.asyncness.is_some() {
        (quote!(ANY_HAND_OUTS), quote!(#body.await))
    } else if track_caller::applies_to(function) {
        (quote!(hand_outs()), track_caller::body_as_block(function)?)
    } else {
        (quote!(hand_outs()), quote!(#body()))
    };
    let block = quote_spanned! {generated_at(output.span())=>
        #library::__marks::Block::of(&__heaplens_value, __heaplens_size)
    };
    Ok(quote! {
        #heap
        #[inline(never)]
        fn #marker(block: #library::__marks::Block, since: ::core::primitive::usize) {
            block.hand_out(&__HEAPLENS_HEAP, since);
            ::core::hint::black_box(());
        }
        let __heaplens_size = #library::__marks::Size::#size;
        let __heaplens_since = #library::__marks::#since;
        let __heaplens_value = #value;
        if #library::__marks::is_tracking() {
            #marker(#block, __heaplens_since);
        }
        __heaplens_value
    })
}

/// The body of an allocator without a heap, which runs inside the marker.
fn wrap(function: &Function, library: &TokenStream) -> TokenStream {
    let (marker, body) = (marker(function), deferred_body(function, library));
    if function.sig.asyncness.is_some() {
        return quote! {
            struct #marker<'a, F>(::core::pin::Pin<&'a mut F>);
            impl<F: ::core::future::Future> ::core::future::Future for #marker<'_, F> {
                type Output = F::Output;

                #[inline(never)]
                fn poll(
                    mut self: ::core::pin::Pin<&mut Self>,
                    context: &mut ::core::task::Context<'_>,
                ) -> ::core::task::Poll<F::Output> {
                    let result = ::core::future::Future::poll(self.0.as_mut(), context);
                    ::core::hint::black_box(());
                    result
                }
            }
            #marker(::core::pin::pin!(#body)).await
        };
    }
    quote! {
        #[inline(never)]
        fn #marker<R>(work: impl ::core::ops::FnOnce() -> R) -> R {
            let result = work();
            ::core::hint::black_box(());
            result
        }
        let __heaplens_body = #body;
        if !#library::__marks::is_tracking() {
            return __heaplens_body();
        }
        let __heaplens_result = #marker(__heaplens_body);
        ::core::hint::black_box(());
        __heaplens_result
    }
}
