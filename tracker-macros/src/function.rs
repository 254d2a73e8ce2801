//! A function, taken apart no further than an attribute needs.

use proc_macro::{Delimiter, Group, Ident, TokenStream, TokenTree};

use crate::tokens::{flattened, group_in, is_mark, is_word, stream};

pub struct Function {
    /// Each with its `#`.
    pub attributes: TokenStream,
    /// From the visibility up to the body.
    pub signature: Vec<TokenTree>,
    pub name: Ident,
    pub is_async: bool,
    pub is_generic: bool,
    pub parameters: Group,
    /// Empty if there is no `->`.
    pub output: Vec<TokenTree>,
    /// The `#![...]` at the start of the body.
    pub inner_attributes: TokenStream,
    /// Without them.
    pub body: Group,
}

impl Function {
    pub fn parse(item: TokenStream) -> Option<Self> {
        let tokens = flattened(item);
        let (attributes, rest) = split_attributes(&tokens, &['#']);
        let (block, signature) = rest.split_last()?;
        let block = group_in(block, Delimiter::Brace)?;
        let keyword = signature.iter().position(|token| is_word(token, "fn"))?;
        let [TokenTree::Ident(name), rest @ ..] = &signature[keyword + 1..] else {
            return None;
        };
        let (generics, rest) = rest.split_at(generics_length(rest));
        let (parameters, rest) = rest.split_first()?;
        let output = rest.split(|token| is_word(token, "where")).next()?;

        let statements = Vec::from_iter(block.stream());
        let (inner_attributes, statements) = split_attributes(&statements, &['#', '!']);
        let mut body = Group::new(Delimiter::Brace, stream(statements));
        body.set_span(block.span());
        Some(Self {
            attributes: stream(attributes),
            signature: signature.to_vec(),
            name: name.clone(),
            is_async: signature[..keyword].iter().any(|it| is_word(it, "async")),
            is_generic: !generics.is_empty(),
            parameters: group_in(parameters, Delimiter::Parenthesis)?.clone(),
            output: output.get(2..).unwrap_or_default().to_vec(),
            inner_attributes: stream(inner_attributes),
            body,
        })
    }

    /// The words of each attribute's path, such as `["tokio", "test"]`.
    pub fn attribute_paths(&self) -> impl Iterator<Item = Vec<String>> {
        self.attributes.clone().into_iter().filter_map(|token| {
            let tokens = flattened(group_in(&token, Delimiter::Bracket)?.stream());
            let path = tokens.iter().filter(|token| !is_mark(token, ':'));
            let words = path.take_while(|token| matches!(token, TokenTree::Ident(_)));
            Some(words.map(TokenTree::to_string).collect())
        })
    }
}

/// Splits after the leading attributes, each of which is `marks` and a bracket.
fn split_attributes<'a>(
    tokens: &'a [TokenTree],
    marks: &[char],
) -> (&'a [TokenTree], &'a [TokenTree]) {
    let is_attribute = |tokens: &&[TokenTree]| {
        tokens
            .iter()
            .zip(marks)
            .all(|(it, &mark)| is_mark(it, mark))
            && group_in(&tokens[marks.len()], Delimiter::Bracket).is_some()
    };
    let length = marks.len() + 1;
    tokens.split_at(tokens.chunks_exact(length).take_while(is_attribute).count() * length)
}

/// How many tokens the leading `<...>` has.
fn generics_length(tokens: &[TokenTree]) -> usize {
    let mut depth = 0;
    for (at, token) in tokens.iter().enumerate() {
        if is_mark(token, '<') {
            depth += 1;
        } else if depth == 0 {
            return at;
        } else if is_mark(token, '>') && !is_mark(&tokens[at - 1], '-') {
            depth -= 1;
        }
    }
    tokens.len()
}
