//! An attribute's list of `name` and `name = value`.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{Expr, Ident, LitStr, Result, Token};

use crate::function::Fragments;

/// The option that marks an attribute which was moved below the others.
pub const DEFERRED: &str = "__deferred";
pub const REPEATABLE: [&str; 2] = ["suppress", "suppressions"];

pub struct Options {
    pub settings: Vec<Setting>,
    /// The path of the heaplens crate.
    pub library: TokenStream,
}

impl Options {
    /// Accepts `crate` and `names`.
    pub fn parse(tokens: TokenStream, names: &[&str]) -> Result<Self> {
        let mut options = Self {
            settings: Vec::new(),
            library: quote!(::heaplens),
        };
        for setting in Punctuated::<Setting, Token![,]>::parse_terminated.parse2(tokens)? {
            let (name, span) = (setting.name.to_string(), setting.name.span());
            if options.get(&name).is_some() && !REPEATABLE.contains(&&*name) {
                bail!(span, "`{name}` is given twice");
            } else if name == "crate" {
                let Some(Expr::Path(path)) = &setting.value else {
                    bail!(
                        setting.value_span(),
                        "`crate` takes a path without quotes, as in `crate = support::heaplens`"
                    );
                };
                options.library = path.to_token_stream();
            } else if name != DEFERRED && !names.contains(&&*name) {
                let names = names.join("`, `");
                bail!(
                    span,
                    "unknown option `{name}`; the options are `{names}` and `crate`"
                );
            }
            options.settings.push(setting);
        }
        Ok(options)
    }

    pub fn get(&self, name: &str) -> Option<&Setting> {
        self.settings.iter().find(|setting| setting.name == name)
    }
}

pub struct Setting {
    pub name: Ident,
    /// `Verbatim` if it is no expression.
    pub value: Option<Expr>,
}

impl Parse for Setting {
    fn parse(input: ParseStream) -> Result<Self> {
        let (start, is_at_end) = (input.span(), || input.is_empty() || input.peek(Token![,]));
        let name = input.call(Ident::parse_any).ok();
        let has_value = input.parse::<Option<Token![=]>>()?.is_some();
        let Some(name) = name.filter(|_| has_value != is_at_end()) else {
            bail!(start, "expected an option, as `name` or `name = value`");
        };
        let mut value = has_value.then(|| input.parse()).transpose()?;
        // `macro_rules!` puts invisible groups around its fragments.
        while let Some(Expr::Group(group)) = value {
            value = Some(*group.expr);
        }
        value
            .iter_mut()
            .for_each(|value| Fragments.visit_expr_mut(value));
        // Of a slip such as `1 MiB`, the option itself can say best what it takes.
        while !is_at_end() {
            let next: TokenTree = input.parse()?;
            if input.peek(Token![=]) {
                bail!(next.span(), "expected a comma before `{next}`");
            }
            value = Some(Expr::Verbatim(quote!(#value #next)));
        }
        Ok(Self { name, value })
    }
}

impl Setting {
    /// The value, if it is a string literal.
    pub fn text(&self) -> Option<String> {
        let literal: LitStr = syn::parse2(self.value.to_token_stream()).ok()?;
        Some(literal.value())
    }

    /// The value, which must be a string literal that is not blank.
    pub fn quoted(&self, what: &str, example: &str) -> Result<TokenStream> {
        if self.text().is_some_and(|text| !text.trim().is_empty()) {
            return Ok(self.value.to_token_stream());
        }
        let name = &self.name;
        self.takes(&format!("{what} in quotes, as in `{name} = {example:?}`"))
    }

    /// The error "`name` takes `what`".
    pub fn takes<T>(&self, what: &str) -> Result<T> {
        bail!(self.value_span(), "`{}` takes {what}", self.name)
    }

    pub fn value_span(&self) -> Span {
        self.value.as_ref().map_or(self.name.span(), Expr::span)
    }
}

/// A span that errors show at `place`, but that lints know as a macro's code.
pub fn generated_at(place: Span) -> Span {
    Span::call_site().located_at(place)
}
