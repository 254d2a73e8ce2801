//! `#[heaplens::allocator]` and `#[heaplens::deallocator]`.
//!
//! Reports leave out a marked allocator's frames. They know it by the frame of an item that it
//! defines, whose name is `__heaplens_in_` and its own, and which is never inlined.

mod options;
mod parameters;

use proc_macro::{Span, TokenStream};

use self::options::Options;
use crate::function::Function;
use crate::tokens::{Error, Result, code, code_at, is_word, mentions, stream};

pub fn allocator(arguments: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let function = parse("allocator", item)?;
    let options = Options::parse(arguments, &["heap", "size", "crate"])?;
    if function
        .attribute_paths()
        .any(|path| path == ["track_caller"])
    {
        let message = "`#[track_caller]` would have no effect here: mark the block by hand with `heaplens::Heap`";
        return Error::at(Span::call_site(), message);
    }
    let name = function.name.to_string();
    let marker = format!("__heaplens_in_{}", name.trim_start_matches("r#"));
    let body = match (&options.heap, &options.size) {
        (Some(_), _) => handing_out(&function, &options, &marker)?,
        (None, Some(size)) => {
            return Error::at(size.span, "`size` applies to a heap: add `heap = \"...\"`");
        }
        (None, None) => wrapping(&function, &options, &marker),
    };
    Ok(with_body(function, body))
}

pub fn deallocator(arguments: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let function = parse("deallocator", item)?;
    let options = Options::parse(arguments, &["heap", "block", "size", "crate"])?;
    let Some(heap) = options.heap_item() else {
        return Error::at(
            Span::call_site(),
            "a deallocator needs its heap: add `heap = \"...\"`",
        );
    };
    let (block, place) = parameters::block(&function, options.block.as_ref())?;
    let size = parameters::size_of_returned(&function, &options);
    let marks = options.expansion();
    let take_back = code_at(
        generated_at(place),
        &format!(
            "$::take_back(&__HEAPLENS_HEAP, $, $, {});",
            options.block.is_none()
        ),
        &[marks.clone(), block, size],
    );
    let body = code(
        "if $::is_tracking() { $ $ } $",
        &[marks, heap, take_back, function.body.stream()],
    );
    Ok(with_body(function, body))
}

fn parse(attribute: &str, item: TokenStream) -> Result<Function> {
    let Some(function) = Function::parse(item) else {
        let message = format!("`#[heaplens::{attribute}]` goes on a function that has a body");
        return Error::at(Span::call_site(), message);
    };
    let mut qualifiers = function
        .signature
        .iter()
        .take_while(|it| !is_word(it, "fn"));
    match qualifiers.find(|it| is_word(it, "const")) {
        Some(word) => Error::at(
            word.span(),
            "a `const fn` cannot be marked, as it may run in the compiler",
        ),
        None => Ok(function),
    }
}

/// Shown at `place`, but known to lints as a macro's code.
fn generated_at(place: Span) -> Span {
    Span::call_site().located_at(place)
}

fn with_body(function: Function, body: TokenStream) -> TokenStream {
    let parts = [
        function.attributes,
        stream(&function.signature),
        function.inner_attributes,
        body,
    ];
    code("$ $ { $ $ }", &parts)
}

/// The body as a closure or a future, so that `return` and `?` come back to the mark.
fn deferred_body(function: &Function, options: &Options) -> TokenStream {
    let body = code(
        "$ $",
        &[parameters::captures(function), function.body.stream()],
    );
    let output = match &function.output[..] {
        [] => code("()", &[]),
        output if mentions(output, &|it| is_word(it, "impl")) => code("_", &[]),
        output => stream(output),
    };
    match function.is_async {
        // The first `return` gives the block its type, which `?` and coercions need.
        true => code(
            "async move { if let ::core::option::Option::Some(typed) = ::core::option::Option::None::<$> { return typed; } $ }",
            &[output, body],
        ),
        false => code(
            "$::once(#[inline(always)] move || -> $ { $ })",
            &[options.expansion(), output, body],
        ),
    }
}

/// `black_box` keeps the calls from becoming jumps, which leave no frame.
fn marker_function(marker: &str) -> TokenStream {
    let template = format!(
        "#[inline(never)]
        fn {marker}<R>(work: impl ::core::ops::FnOnce() -> R) -> R {{
            let result = work();
            ::core::hint::black_box(());
            result
        }}"
    );
    code(&template, &[])
}

fn handing_out(function: &Function, options: &Options, marker: &str) -> Result<TokenStream> {
    let Some(output) = function.output.first() else {
        let message = "an allocator of a heap returns the block that it hands out";
        return Error::at(function.name.span(), message);
    };
    let marks = options.expansion();
    let block = code_at(
        generated_at(output.span()),
        "$::Block::of(&__heaplens_value, __heaplens_size)",
        std::slice::from_ref(&marks),
    );
    let (run, since) = match function.is_async {
        true => (".await", "ANY_HAND_OUTS"),
        false => ("()", "hand_outs()"),
    };
    Ok(code(
        &format!(
            "$
            #[inline(never)]
            fn {marker}(block: $::Block, since: ::core::primitive::usize) {{
                block.hand_out(&__HEAPLENS_HEAP, since);
                ::core::hint::black_box(());
            }}
            let __heaplens_size = $;
            let __heaplens_since = $::{since};
            let __heaplens_value = ${run};
            if $::is_tracking() {{
                {marker}($, __heaplens_since);
            }}
            __heaplens_value"
        ),
        &[
            options.heap_item().unwrap_or_default(),
            marks.clone(),
            parameters::size_of_handed_out(function, options)?,
            marks.clone(),
            deferred_body(function, options),
            marks,
            block,
        ],
    ))
}

fn wrapping(function: &Function, options: &Options, marker: &str) -> TokenStream {
    let body = deferred_body(function, options);
    if !function.is_async {
        let template = format!(
            "$ let __heaplens_body = $;
            if !$::is_tracking() {{
                return __heaplens_body();
            }}
            let __heaplens_result = {marker}(__heaplens_body);
            ::core::hint::black_box(());
            __heaplens_result"
        );
        return code(
            &template,
            &[marker_function(marker), body, options.expansion()],
        );
    }
    let template = format!(
        "struct {marker}<'a, F>(::core::pin::Pin<&'a mut F>);
        impl<F: ::core::future::Future> ::core::future::Future for {marker}<'_, F> {{
            type Output = F::Output;

            #[inline(never)]
            fn poll(
                mut self: ::core::pin::Pin<&mut Self>,
                context: &mut ::core::task::Context<'_>,
            ) -> ::core::task::Poll<F::Output> {{
                let result = ::core::future::Future::poll(self.0.as_mut(), context);
                ::core::hint::black_box(());
                result
            }}
        }}
        {marker}(::core::pin::pin!($)).await"
    );
    code(&template, &[body])
}
