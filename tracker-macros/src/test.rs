//! `#[heaplens::test]`.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{Expr, ExprLit, Lit, Result, UnOp, parse_quote};

use crate::function::{Function, has_attribute, mentions, output_annotation, with_body};
use crate::marks::types::is_unit;
use crate::options::{DEFERRED, Options, REPEATABLE, Setting, generated_at};

const BUDGETS: [&str; 4] = ["max_peak", "max_allocations", "max_allocated", "baseline"];
const CHECKS: [&str; 4] = ["tolerance", "strict", "repeat", "heap"];
const WHOLE_NUMBER: &str = "a whole number without quotes, such as 100";
const SIZE: &str = "a size in quotes, such as \"1 MiB\", or a number of bytes";

pub fn expand(tokens: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let names = [&BUDGETS[..], &CHECKS, &REPEATABLE].concat();
    let options = Options::parse(tokens.clone(), &names)?;
    let (library, fields) = (&options.library, fields(&options)?);
    let mut function = crate::function::parse("test", item)?;
    check_conflicts(&options, &function)?;
    let (sig, block) = (&function.sig, &function.block);
    if sig.asyncness.is_some() || !sig.generics.params.is_empty() || !sig.inputs.is_empty() {
        if options.get(DEFERRED).is_none() {
            // Go below the other attributes. One of them is to make a plain function of this one,
            // whose body then includes the runtime or the fixtures.
            let deferred = format_ident!("{DEFERRED}");
            let attribute = parse_quote!(#[#library::test(#deferred, #tokens)]);
            function.attrs.push(attribute);
            return Ok(quote!(#function));
        } else if sig.asyncness.is_some() {
            bail!(
                sig.ident.span(),
                "an async test needs a runtime: add its attribute, such as `#[tokio::test]`"
            );
        }
        bail!(sig.ident.span(), "a test cannot have parameters");
    }

    let (name, output) = (sig.ident.to_string(), output_annotation(&function));
    // A closure that is never inlined: its frames carry the test's name, and are gone afterwards.
    let body = quote!(#[inline(never)] || -> #output #block);
    let returns_nothing = syn::parse2(output).is_ok_and(|output| is_unit(&output));
    let run = if returns_nothing && has_attribute(&function, &["should_panic"]) {
        quote!(run_expecting_panic(#body))
    } else {
        quote!(run(#body, |value| #library::__private::Returned(value).meaning()))
    };
    let mut paths = function.attrs.iter().map(|attribute| attribute.path());
    let is_builtin = |path| mentions(path, "prelude") && mentions(path, "test");
    if !paths.any(|path| path.is_ident("test") || is_builtin(path)) {
        let attribute = parse_quote!(#[::core::prelude::v1::test]);
        function.attrs.push(attribute);
    }
    let body = quote! {
        #library::__announce_test!();
        (#library::__private::Test {
            path: ::core::concat!(::core::module_path!(), "::", #name),
            #fields
            ..#library::__private::Test::PLAIN
        }).#run
    };
    Ok(with_body(function, body))
}

fn check_conflicts(options: &Options, function: &Function) -> Result<()> {
    let span_of = |name| Some(options.get(name)?.name.span());
    if let (Some(span), None) = (span_of("tolerance"), span_of("baseline")) {
        bail!(span, "`tolerance` applies to a baseline: add `baseline`");
    }
    if let Some(span) = span_of("repeat").and(span_of("strict")) {
        bail!(
            span,
            "`strict` cannot go with `repeat`, which judges growth and not what is left"
        );
    }
    if let Some(span) = span_of("heap").and(BUDGETS.into_iter().find_map(span_of)) {
        bail!(
            span,
            "a budget covers all heaps: put it on a test without `heap`"
        );
    }
    if let Some(span) = span_of("repeat").filter(|_| has_attribute(function, &["should_panic"])) {
        bail!(
            span,
            "`repeat` cannot go with `#[should_panic]`, as the first panic ends the test"
        );
    }
    if has_attribute(function, &["heaplens", "test"]) {
        bail!(
            Span::call_site(),
            "`#[heaplens::test]` is given twice: put all options in one"
        );
    }
    Ok(())
}

/// The options as fields of the library's `Test`, each with its comma.
fn fields(options: &Options) -> Result<TokenStream> {
    let (mut fields, mut patterns, mut files) = (Vec::new(), Vec::new(), Vec::new());
    let mut set = |name: &str, value| {
        let name = format_ident!("{name}");
        fields.push(quote!(#name: #value));
    };
    let some = |value| quote!(::core::option::Option::Some(#value));
    for setting in &options.settings {
        match setting.name.to_string().as_str() {
            name @ ("max_peak" | "max_allocated") => set(name, some(size(setting, options)?)),
            name @ "max_allocations" => set(name, some(integer(setting, WHOLE_NUMBER)?)),
            name @ "heap" => set(name, some(setting.quoted("a name", "buffers")?)),
            name @ ("baseline" | "strict" | "repeat") if setting.value.is_none() => {
                set(name, quote!(true));
            }
            "baseline" | "strict" => return setting.takes("no value"),
            "repeat" => {
                set("repeat", quote!(true));
                set("iterations", some(iterations(setting)?));
            }
            "tolerance" => set("tolerance_percent", percentage(setting)?),
            "suppress" => patterns.push(setting.quoted("a pattern", "app::cache::*")?),
            "suppressions" => files.push(setting.quoted("a file's path", "leaks.supp")?),
            _ => {}
        }
    }
    Ok(quote!(#(#fields,)* patterns: &[#(#patterns),*], pattern_files: &[#(#files),*],))
}

/// A `const` item, unlike a `const` block, is evaluated by `cargo check` too.
fn constant(setting: &Setting, value: TokenStream) -> TokenStream {
    quote_spanned! {generated_at(setting.value_span())=>
        { const HEAPLENS_OPTION: ::core::primitive::u64 = #value; HEAPLENS_OPTION }
    }
}

/// Rules out the likely slips. The compiler judges the rest, as a constant of type `u64`.
fn integer(setting: &Setting, what: &str) -> Result<TokenStream> {
    let is_u64 = |lit: &Lit| matches!(lit, Lit::Int(int) if ["", "u64"].contains(&int.suffix()));
    match &setting.value {
        Some(Expr::Lit(ExprLit { lit, .. })) if !is_u64(lit) => setting.takes(what),
        Some(Expr::Unary(unary)) if matches!(unary.op, UnOp::Neg(_)) => setting.takes(what),
        Some(Expr::Verbatim(_)) | None => setting.takes(what),
        Some(value) => Ok(constant(setting, quote!(#value))),
    }
}

fn size(setting: &Setting, Options { library, .. }: &Options) -> Result<TokenStream> {
    let Some(text) = setting.text() else {
        return integer(setting, SIZE);
    };
    let bytes = quote_spanned! {generated_at(setting.value_span())=>
        match #library::__private::parse_size(#text) {
            ::core::result::Result::Ok(bytes) => bytes,
            ::core::result::Result::Err(cause) => ::core::panic!("{}", cause),
        }
    };
    Ok(constant(setting, bytes))
}

fn iterations(setting: &Setting) -> Result<TokenStream> {
    let count = integer(setting, WHOLE_NUMBER)?;
    let checked = quote_spanned! {generated_at(setting.value_span())=>
        match #count {
            ..4 => ::core::panic!("`repeat` needs at least 4 iterations to see a trend"),
            iterations => iterations,
        }
    };
    Ok(constant(setting, checked))
}

fn percentage(setting: &Setting) -> Result<TokenStream> {
    let text = setting.text().unwrap_or_default();
    let number = text.trim().strip_suffix('%');
    match number.and_then(|number| number.trim().parse::<f64>().ok()) {
        Some(percent) if percent.is_finite() && percent.is_sign_positive() => Ok(quote!(#percent)),
        _ => setting.takes("a percentage in quotes, such as \"5%\" or \"2.5%\""),
    }
}
