//! Finding the block and its size among a function's parameters.

use proc_macro::{Delimiter, Ident, Span, TokenStream, TokenTree};

use super::options::Options;
use crate::arguments::Argument;
use crate::function::Function;
use crate::tokens::{Error, Result, code, flattened, group_in, is_mark, is_word, mentions};

/// Types that are never a block.
const PLAIN_TYPES: &[&str] = &[
    "Layout", "bool", "usize", "isize", "u8", "u16", "u32", "u64", "i8", "i16", "i32", "i64",
];
const BYTE_COUNTS: &[&str] = &["size", "bytes"];
const ELEMENT_COUNTS: &[&str] = &["len", "length", "count", "capacity", "n"];

struct Parameter {
    /// `None` for a pattern.
    name: Option<Ident>,
    is_self: bool,
    /// For `self`, all of it.
    ty: Vec<TokenTree>,
}

impl Parameter {
    fn all(function: &Function) -> Vec<Self> {
        let (tokens, mut depth, mut is_arrow) = (flattened(function.parameters.stream()), 0, false);
        let is_separator = |token: &TokenTree| {
            depth += i32::from(is_mark(token, '<')) - i32::from(is_mark(token, '>') && !is_arrow);
            is_arrow = is_mark(token, '-');
            depth == 0 && is_mark(token, ',')
        };
        let items = tokens.split(is_separator).filter(|item| !item.is_empty());
        items.map(Self::parse).collect()
    }

    fn parse(tokens: &[TokenTree]) -> Self {
        let colon = tokens.iter().position(|token| is_mark(token, ':'));
        let name = match tokens[..colon.unwrap_or(tokens.len())].last() {
            Some(TokenTree::Ident(name)) if name.to_string() != "_" => Some(name.clone()),
            _ => None,
        };
        Self {
            is_self: name.as_ref().is_some_and(|it| it.to_string() == "self"),
            name,
            ty: tokens[colon.map_or(0, |at| at + 1)..].to_vec(),
        }
    }

    fn is_type(&self, name: &str) -> bool {
        let is_path = self
            .ty
            .iter()
            .all(|it| matches!(it, TokenTree::Ident(_)) || is_mark(it, ':'));
        is_path && self.ty.last().is_some_and(|it| is_word(it, name))
    }

    fn is_named(&self, names: &[&str]) -> bool {
        let name = self.name.as_ref().map(Ident::to_string).unwrap_or_default();
        name.split('_')
            .next_back()
            .is_some_and(|last| names.contains(&last))
    }

    fn is_reference(&self) -> bool {
        self.ty.first().is_some_and(|it| is_mark(it, '&'))
    }

    fn may_be_block(&self) -> bool {
        !self.is_self && !PLAIN_TYPES.iter().any(|name| self.is_type(name))
    }

    fn tokens(&self) -> Option<TokenStream> {
        self.name.clone().map(|name| TokenTree::from(name).into())
    }
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

/// A reference to a deallocator's block, and where errors about it belong.
pub fn block(function: &Function, option: Option<&Argument>) -> Result<(TokenStream, Span)> {
    if let Some(option) = option {
        return Ok((code("&($)", &[option.tokens()]), option.value_span()));
    }
    let all = Parameter::all(function);
    let candidates = || all.iter().filter(|it| it.may_be_block());
    let chosen = match candidates().count() {
        0 => all.iter().find(|it| it.is_self),
        1 => candidates().next(),
        _ => only(candidates().filter(|it| !it.is_reference())),
    };
    match chosen.and_then(|it| Some((it, it.tokens()?, it.name.as_ref()?.span()))) {
        Some((it, name, place)) if it.is_self && it.is_reference() => {
            Ok((code("&*$", &[name]), place))
        }
        Some((_, name, place)) => Ok((code("&$", &[name]), place)),
        None => Error::at(
            function.parameters.span(),
            "cannot tell which parameter is the block: name it, as in `block = buffer`",
        ),
    }
}

/// Whether the type has a pointer that does not know its length.
fn has_thin_pointer(ty: &[TokenTree]) -> bool {
    mentions(ty, &|it| is_mark(it, '*') || is_word(it, "NonNull"))
        && !mentions(ty, &|it| group_in(it, Delimiter::Bracket).is_some())
}

fn size(options: &Options, variant: &str, value: TokenStream) -> TokenStream {
    code(
        &format!("$::Size::{variant}"),
        &[options.expansion(), value],
    )
}

/// The size that the option or a parameter gives to a value of type `ty`.
fn stated_size(
    function: &Function,
    options: &Options,
    ty: &[TokenTree],
    may_guess: bool,
) -> Option<TokenStream> {
    if let Some(option) = &options.size {
        return Some(size(options, "Bytes($)", option.tokens()));
    }
    let all = Parameter::all(function);
    let counts = || {
        all.iter()
            .filter(|it| it.is_type("usize") && has_thin_pointer(ty))
    };
    let layout = all
        .iter()
        .rfind(|it| it.is_type("Layout") && has_thin_pointer(ty));
    let (variant, parameter) = (layout.map(|it| ("Bytes($.size())", it)))
        .or_else(|| Some(("Bytes($)", counts().rfind(|it| it.is_named(BYTE_COUNTS))?)))
        .or_else(|| {
            Some((
                "Elements($)",
                counts().rfind(|it| it.is_named(ELEMENT_COUNTS))?,
            ))
        })
        .or_else(|| Some(("Bytes($)", only(counts()).filter(|_| may_guess)?)))?;
    Some(size(options, variant, parameter.tokens()?))
}

pub fn size_of_handed_out(function: &Function, options: &Options) -> Result<TokenStream> {
    let output = &function.output;
    let is_untyped =
        |it: &TokenTree| is_word(it, "u8") || is_word(it, "c_void") || is_word(it, "c_char");
    let is_unit = |it: &TokenTree| {
        group_in(it, Delimiter::Parenthesis).is_some_and(|it| it.stream().is_empty())
    };
    // An error's type comes after the block's.
    let block = output
        .split(|it| is_mark(it, ','))
        .next()
        .unwrap_or_default();
    let needs_size =
        has_thin_pointer(block) && mentions(block, &|it| is_untyped(it) || is_unit(it));
    match stated_size(function, options, block, needs_size) {
        Some(size) => Ok(size),
        None if needs_size => Error::at(
            output[0].span(),
            "cannot tell how large the block is: give its bytes, as in `size = self.slot_size`",
        ),
        None => Ok(size(options, "Own", TokenStream::new())),
    }
}

/// It matters only where it is 0, since an empty block is never marked.
pub fn size_of_returned(function: &Function, options: &Options) -> TokenStream {
    let types = flattened(function.parameters.stream());
    stated_size(function, options, &types, false)
        .unwrap_or_else(|| size(options, "Own", TokenStream::new()))
}
