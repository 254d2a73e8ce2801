//! An attribute's list of `name` and `name = value`.

use proc_macro::{Span, TokenStream, TokenTree};

use crate::tokens::{Error, Result, flattened, is_mark, stream};

pub struct Argument {
    pub name: String,
    pub span: Span,
    /// Empty for a bare name.
    pub value: Vec<TokenTree>,
}

pub fn parse(arguments: TokenStream) -> Result<Vec<Argument>> {
    let tokens = flattened(arguments);
    let items = tokens.split(|token| is_mark(token, ','));
    items.filter(|item| !item.is_empty()).map(one).collect()
}

fn one(tokens: &[TokenTree]) -> Result<Argument> {
    let (name, span) = (tokens[0].to_string(), tokens[0].span());
    let value = match tokens {
        [TokenTree::Ident(_)] => &[],
        [TokenTree::Ident(_), equals, value @ ..] if is_mark(equals, '=') && !value.is_empty() => {
            value
        }
        _ => return Error::at(span, "expected an option, as `name` or `name = value`"),
    };
    if let Some(at) = value.iter().position(|token| is_mark(token, '=')) {
        let next = &value[at.saturating_sub(1)];
        return Error::at(next.span(), format!("expected a comma before `{next}`"));
    }
    let value = value.to_vec();
    Ok(Argument { name, span, value })
}

impl Argument {
    pub fn tokens(&self) -> TokenStream {
        stream(&self.value)
    }

    pub fn value_span(&self) -> Span {
        self.value.first().map_or(self.span, TokenTree::span)
    }

    /// What stands between the quotes, if the value is a string literal. Escapes stay as written.
    pub fn text(&self) -> Option<String> {
        let [TokenTree::Literal(literal)] = &self.value[..] else {
            return None;
        };
        let source = literal.to_string();
        let quoted = source.trim_start_matches('r').trim_matches('#');
        Some(quoted.strip_prefix('"')?.strip_suffix('"')?.to_owned())
    }

    /// The value of `crate`.
    pub fn crate_path(&self) -> Result<TokenStream> {
        match self.value[..] {
            [] | [TokenTree::Literal(_), ..] => {
                self.takes("a path without quotes, as in `crate = support::heaplens`")
            }
            _ => Ok(self.tokens()),
        }
    }

    /// The value of `heap`.
    pub fn heap_name(&self) -> Result<TokenStream> {
        match self.text() {
            Some(name) if !name.trim().is_empty() => Ok(self.tokens()),
            _ => self.takes("a name in quotes, as in `heap = \"buffers\"`"),
        }
    }

    /// The error "`name` takes `what`".
    pub fn takes<T>(&self, what: &str) -> Result<T> {
        Error::at(self.value_span(), format!("`{}` takes {what}", self.name))
    }
}
