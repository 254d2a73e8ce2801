//! Making tokens, and errors.

use proc_macro::{Delimiter, Group, Literal, Span, TokenStream, TokenTree};

pub type Result<T> = std::result::Result<T, Error>;

pub struct Error {
    span: Span,
    message: String,
}

impl Error {
    pub fn at<T>(span: Span, message: impl Into<String>) -> Result<T> {
        let message = message.into();
        Err(Self { span, message })
    }

    pub fn into_tokens(self) -> TokenStream {
        let message = string(&self.message);
        code_at(self.span, "::core::compile_error! { $ }", &[message])
    }
}

/// Parses `template` and puts the next of `parts` in the place of each `$`.
pub fn code(template: &str, parts: &[TokenStream]) -> TokenStream {
    code_at(Span::call_site(), template, parts)
}

/// As [`code`], with errors in the template's tokens shown at `place`.
pub fn code_at(place: Span, template: &str, parts: &[TokenStream]) -> TokenStream {
    let template = template.parse().expect("templates are valid Rust");
    fill(template, place, &mut parts.iter())
}

fn fill(
    template: TokenStream,
    span: Span,
    parts: &mut std::slice::Iter<TokenStream>,
) -> TokenStream {
    let fill_token = |token| {
        let mut token = match token {
            TokenTree::Punct(mark) if mark == '$' => {
                return parts.next().expect("a part for each `$`").clone();
            }
            TokenTree::Group(group) => {
                Group::new(group.delimiter(), fill(group.stream(), span, parts)).into()
            }
            other => other,
        };
        token.set_span(span);
        token.into()
    };
    template.into_iter().map(fill_token).collect()
}

pub fn string(text: &str) -> TokenStream {
    TokenTree::from(Literal::string(text)).into()
}

pub fn stream(tokens: &[TokenTree]) -> TokenStream {
    tokens.iter().cloned().collect()
}

/// The tokens, without the invisible groups that `macro_rules!` puts around its fragments.
pub fn flattened(tokens: TokenStream) -> Vec<TokenTree> {
    let open = |token| match token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::None => {
            flattened(group.stream())
        }
        other => vec![other],
    };
    tokens.into_iter().flat_map(open).collect()
}

pub fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident.to_string() == word)
}

pub fn is_mark(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if *punct == mark)
}

pub fn group_in(token: &TokenTree, delimiter: Delimiter) -> Option<&Group> {
    match token {
        TokenTree::Group(group) if group.delimiter() == delimiter => Some(group),
        _ => None,
    }
}

/// Whether any token, at any depth, is such.
pub fn mentions(tokens: &[TokenTree], is_such: &dyn Fn(&TokenTree) -> bool) -> bool {
    tokens.iter().any(|token| match token {
        _ if is_such(token) => true,
        TokenTree::Group(group) => mentions(&Vec::from_iter(group.stream()), is_such),
        _ => false,
    })
}
