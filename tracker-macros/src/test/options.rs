//! The options of `#[heaplens::test]`, as fields of the library's `Test`.

use proc_macro::{Literal, Span, TokenStream, TokenTree};

use crate::arguments::{self, Argument};
use crate::tokens::{Error, Result, code, code_at};

/// Marks the attribute that was moved below the others.
pub const DEFERRED: &str = "__deferred";
const NAMES: &str = "`max_peak`, `max_allocations`, `max_allocated`, `baseline`, `tolerance`, \
     `strict`, `repeat`, `heap`, `suppress`, `suppressions` and `crate`";

pub struct Options {
    /// The path of the heaplens crate.
    pub library: TokenStream,
    /// `name: value,` for each option.
    pub fields: TokenStream,
    pub repeat: Option<Span>,
    pub is_deferred: bool,
}

impl Options {
    pub fn parse(arguments: TokenStream) -> Result<Self> {
        let arguments = arguments::parse(arguments)?;
        let named = |name: &str| Vec::from_iter(arguments.iter().filter(|it| it.name == name));
        let span_of = |name| named(name).first().map(|argument| argument.span);
        let library = match named("crate").first() {
            Some(argument) => argument.crate_path()?,
            None => code("::heaplens", &[]),
        };

        let mut fields = TokenStream::new();
        let mut add = |name: &str, value| fields.extend(code(&format!("{name}: $,"), &[value]));
        let some = |value| code("::core::option::Option::Some($)", &[value]);
        for argument in &arguments {
            let name = argument.name.as_str();
            if let [_, second, ..] = named(name)[..]
                && !matches!(name, "suppress" | "suppressions")
            {
                return Error::at(second.span, format!("`{name}` is given twice"));
            }
            match name {
                "max_peak" | "max_allocated" => add(name, some(size(argument, &library)?)),
                "max_allocations" => add(name, some(number(argument)?)),
                "heap" => add(name, some(argument.heap_name()?)),
                "tolerance" => add("tolerance_percent", percentage(argument)?),
                "baseline" | "strict" if argument.value.is_empty() => add(name, code("true", &[])),
                "baseline" | "strict" => return argument.takes("no value"),
                "repeat" => {
                    add(name, code("true", &[]));
                    if !argument.value.is_empty() {
                        add("iterations", some(iterations(argument)?));
                    }
                }
                "suppress" | "suppressions" | "crate" | DEFERRED => {}
                _ => {
                    let message = format!("unknown option `{name}`; the options are {NAMES}");
                    return Error::at(argument.span, message);
                }
            }
        }
        let pattern = "a pattern in quotes, as in `suppress = \"app::cache::*\"`";
        add("patterns", texts(&named("suppress"), pattern)?);
        let file = "a file's path in quotes, as in `suppressions = \"leaks.supp\"`";
        add("pattern_files", texts(&named("suppressions"), file)?);

        if let (Some(span), None) = (span_of("tolerance"), span_of("baseline")) {
            return Error::at(span, "`tolerance` applies to a baseline: add `baseline`");
        }
        if let (Some(span), Some(_)) = (span_of("strict"), span_of("repeat")) {
            let message =
                "`strict` cannot go with `repeat`, which judges growth and not what is left";
            return Error::at(span, message);
        }
        let budgets = ["max_peak", "max_allocations", "max_allocated", "baseline"];
        if let (Some(span), Some(_)) = (budgets.into_iter().find_map(span_of), span_of("heap")) {
            let message = "a budget covers all heaps: put it on a test without `heap`";
            return Error::at(span, message);
        }
        Ok(Self {
            library,
            fields,
            repeat: span_of("repeat"),
            is_deferred: span_of(DEFERRED).is_some(),
        })
    }
}

/// A `const` item, unlike a `const` block, is evaluated by `cargo check` too.
fn constant(argument: &Argument, value: TokenStream) -> TokenStream {
    let template = "{ const HEAPLENS_OPTION: ::core::primitive::u64 = $; HEAPLENS_OPTION }";
    code_at(generated_at(argument), template, &[value])
}

/// Shown at the value, but known to lints as a macro's code.
fn generated_at(argument: &Argument) -> Span {
    Span::call_site().located_at(argument.value_span())
}

fn size(argument: &Argument, library: &TokenStream) -> Result<TokenStream> {
    if argument.text().is_some() {
        let template = "match $::__private::parse_size($) {
            ::core::result::Result::Ok(bytes) => bytes,
            ::core::result::Result::Err(cause) => ::core::panic!(\"{}\", cause),
        }";
        let parts = [library.clone(), argument.tokens()];
        return Ok(constant(
            argument,
            code_at(generated_at(argument), template, &parts),
        ));
    }
    if !could_be_integer(&argument.value) {
        return argument.takes("a size in quotes, such as \"1 MiB\", or a number of bytes");
    }
    Ok(constant(argument, argument.tokens()))
}

fn number(argument: &Argument) -> Result<TokenStream> {
    if !could_be_integer(&argument.value) {
        return argument.takes("a whole number without quotes, such as 100");
    }
    Ok(constant(argument, argument.tokens()))
}

fn iterations(argument: &Argument) -> Result<TokenStream> {
    let template = "match $ {
        ..4 => ::core::panic!(\"`repeat` needs at least 4 iterations to see a trend\"),
        iterations => iterations,
    }";
    let checked = code_at(generated_at(argument), template, &[number(argument)?]);
    Ok(constant(argument, checked))
}

/// Rules out the likely slips. The compiler judges the rest, as a constant of type `u64`.
fn could_be_integer(value: &[TokenTree]) -> bool {
    match value {
        [] => false,
        [TokenTree::Punct(sign), ..] => *sign != '-',
        [TokenTree::Literal(_), TokenTree::Ident(word), ..] => word.to_string() == "as",
        [TokenTree::Literal(literal)] => {
            let text = literal.to_string();
            let digits = text.trim_end_matches("u64");
            text.starts_with("0x") || digits.chars().all(|c| c.is_ascii_digit() || c == '_')
        }
        _ => true,
    }
}

fn percentage(argument: &Argument) -> Result<TokenStream> {
    let text = argument.text().unwrap_or_default();
    let number = text.trim().strip_suffix('%').map(str::trim);
    match number.and_then(|number| number.parse::<f64>().ok()) {
        Some(percent) if percent.is_finite() && percent.is_sign_positive() => {
            Ok(TokenTree::from(Literal::f64_suffixed(percent)).into())
        }
        _ => argument.takes("a percentage in quotes, such as \"5%\" or \"2.5%\""),
    }
}

fn texts(arguments: &[&Argument], what: &str) -> Result<TokenStream> {
    let mut list = TokenStream::new();
    for argument in arguments {
        if argument.text().is_none_or(|text| text.trim().is_empty()) {
            return argument.takes(what);
        }
        list.extend(code("$,", &[argument.tokens()]));
    }
    Ok(code("&[$]", &[list]))
}
