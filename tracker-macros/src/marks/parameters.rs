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
            Some(TokenTree::Ident(name))
                if name.to_string() != "_"
                    && !mentions(&tokens[..colon.unwrap_or(0)], &|it| is_word(it, "cfg")) =>
            {
                Some(name.clone())
            }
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

    /// Such a reference could stand for the collection's buffer, or for the collection itself.
    fn refers_to_owner(&self) -> bool {
        let is_owner = |it: &TokenTree| {
            ["Vec", "String", "Box"]
                .iter()
                .any(|name| is_word(it, name))
        };
        self.is_reference()
            && self
                .ty
                .iter()
                .take_while(|it| !is_mark(it, '<'))
                .any(is_owner)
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

/// Statements that make a closure drop the parameters as the function would: the last one first.
pub fn captures(function: &Function) -> TokenStream {
    let all = Parameter::all(function);
    let names = all.iter().rev().filter_map(Parameter::tokens);
    names.map(|name| code("let _ = &$;", &[name])).collect()
}

/// A reference to a deallocator's block, and where errors about it belong.
pub fn block(function: &Function, option: Option<&Argument>) -> Result<(TokenStream, Span)> {
    if let Some(option) = option {
        return Ok((code("&($)", &[option.tokens()]), option.value_span()));
    }
    let all = Parameter::all(function);
    let chosen = chosen_block(&all).filter(|it| !it.refers_to_owner());
    match chosen.and_then(|it| Some((it, it.tokens()?, it.name.as_ref()?.span()))) {
        Some((it, name, place)) if it.is_self && it.is_reference() => {
            Ok((code("&*$", &[name]), place))
        }
        Some((_, name, place)) => Ok((code("&$", &[name]), place)),
        None => Error::at(
            function.parameters.span(),
            "cannot tell which parameter is the block: name it, as in `block = buffer` or `block = *buffer`",
        ),
    }
}

/// What is passed by value comes before a reference, and a parameter before `self`.
fn chosen_block(all: &[Parameter]) -> Option<&Parameter> {
    let candidates = |is_reference| {
        let all = all.iter().filter(|it| it.may_be_block());
        Vec::from_iter(all.filter(|it| it.is_reference() == is_reference))
    };
    let receiver = all.iter().find(|it| it.is_self);
    match (&candidates(false)[..], &candidates(true)[..]) {
        ([only], _) => Some(only),
        ([], _) if receiver.is_some_and(|it| !it.is_reference()) => receiver,
        ([], [only]) => Some(only),
        ([], []) => receiver,
        _ => None,
    }
}

/// The last word of the path that a type starts with, and what follows its `<`.
fn head(ty: &[TokenTree]) -> (String, &[TokenTree]) {
    let end = ty
        .iter()
        .position(|it| !matches!(it, TokenTree::Ident(_)) && !is_mark(it, ':'));
    let (path, rest) = ty.split_at(end.unwrap_or(ty.len()));
    (
        path.last().map(TokenTree::to_string).unwrap_or_default(),
        rest.get(1..).unwrap_or_default(),
    )
}

/// The start of the type that `ty` points to, if it is a pointer that does not know its length, or
/// an `Option` or a `Result` of one.
fn thin_pointee(ty: &[TokenTree]) -> Option<&[TokenTree]> {
    let pointee = match (ty, head(ty)) {
        ([star, _, pointee @ ..], _) if is_mark(star, '*') => pointee,
        (_, (name, inner)) if name == "NonNull" => inner,
        (_, (name, inner)) if name == "Option" || name == "Result" => return thin_pointee(inner),
        _ => return None,
    };
    let is_slice = group_in(pointee.first()?, Delimiter::Bracket)
        .is_some_and(|it| !it.stream().into_iter().any(|token| is_mark(&token, ';')));
    (!is_slice).then_some(pointee)
}

/// Whether a pointer to it stands for bytes of any type.
fn is_untyped(pointee: &[TokenTree]) -> bool {
    let is_unit =
        group_in(&pointee[0], Delimiter::Parenthesis).is_some_and(|it| it.stream().is_empty());
    is_unit || ["u8", "c_void", "c_char"].contains(&head(pointee).0.as_str())
}

fn size(options: &Options, variant: &str, value: TokenStream) -> TokenStream {
    code(
        &format!("$::Size::{variant}"),
        &[options.expansion(), value],
    )
}

/// The size that the option or a parameter gives to a value of type `ty`.
fn stated_size(function: &Function, options: &Options, ty: &[TokenTree]) -> Option<TokenStream> {
    if let Some(option) = &options.size {
        return Some(size(options, "Bytes($)", option.tokens()));
    }
    let (is_untyped, all) = (is_untyped(thin_pointee(ty)?), Parameter::all(function));
    let counts = || all.iter().filter(|it| it.is_type("usize"));
    let per_value = if is_untyped {
        "Bytes($)"
    } else {
        "Elements($)"
    };
    let layout = all.iter().rfind(|it| it.is_type("Layout"));
    let (variant, parameter) = (layout.map(|it| ("Bytes($.size())", it)))
        .or_else(|| Some(("Bytes($)", counts().rfind(|it| it.is_named(BYTE_COUNTS))?)))
        .or_else(|| Some((per_value, counts().rfind(|it| it.is_named(ELEMENT_COUNTS))?)))
        .or_else(|| {
            Some((
                "Bytes($)",
                only(counts().filter(|it| is_untyped && !it.is_named(NO_SIZES)))?,
            ))
        })?;
    Some(size(options, variant, parameter.tokens()?))
}

pub fn size_of_handed_out(function: &Function, options: &Options) -> Result<TokenStream> {
    match stated_size(function, options, &function.output) {
        Some(size) => Ok(size),
        None if thin_pointee(&function.output).is_some_and(is_untyped) => Error::at(
            function.output[0].span(),
            "cannot tell how large the block is: give its bytes, as in `size = self.slot_size`",
        ),
        None => Ok(size(options, "Own", TokenStream::new())),
    }
}

/// It matters only where it is 0, since an empty block is never marked.
pub fn size_of_returned(function: &Function, options: &Options) -> TokenStream {
    let all = Parameter::all(function);
    let chosen = chosen_block(&all).filter(|_| options.block.is_none());
    let ty = chosen.map_or(&[][..], |it| &it.ty);
    let is_untyped = thin_pointee(ty).is_some_and(is_untyped);
    let has_size = options.size.is_some()
        || all.iter().any(|it| {
            it.is_type("Layout") || it.is_named(BYTE_COUNTS) || it.is_named(ELEMENT_COUNTS)
        });
    let stated = stated_size(function, options, ty).filter(|_| has_size);
    stated.unwrap_or_else(|| {
        size(
            options,
            if is_untyped { "Bytes(1)" } else { "Own" },
            TokenStream::new(),
        )
    })
}
