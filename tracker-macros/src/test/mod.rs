//! `#[heaplens::test]`.

mod options;

use proc_macro::{Span, TokenStream, TokenTree};

use self::options::{DEFERRED, Options};
use crate::function::Function;
use crate::tokens::{Error, Result, code, is_word, stream, string};

pub fn expand(arguments: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let options = Options::parse(arguments.clone())?;
    let Some(function) = Function::parse(item) else {
        return Error::at(Span::call_site(), "`#[heaplens::test]` goes on a function");
    };
    let is_plain = !function.is_async && !function.is_generic;
    if is_plain && function.parameters.stream().is_empty() {
        wrap(function, options)
    } else if !options.is_deferred {
        Ok(defer(function, options.library, arguments))
    } else if function.is_async {
        let message = "an async test needs a runtime: add its attribute, such as `#[tokio::test]`";
        Error::at(function.name.span(), message)
    } else {
        Error::at(function.name.span(), "a test cannot have parameters")
    }
}

/// Moves the attribute below the others. One of them is to make a plain function of this one,
/// whose body then includes the runtime or the fixtures.
fn defer(function: Function, library: TokenStream, arguments: TokenStream) -> TokenStream {
    code(
        &format!("$ #[$::test({DEFERRED}, $)] $ {{ $ $ }}"),
        &[
            function.attributes,
            library,
            arguments,
            stream(&function.signature),
            function.inner_attributes,
            function.body.stream(),
        ],
    )
}

fn wrap(function: Function, options: Options) -> Result<TokenStream> {
    let (mut is_test, mut should_panic) = (false, false);
    for path in function.attribute_paths() {
        match Vec::from_iter(path.iter().map(String::as_str))[..] {
            ["test"] | ["core" | "std", "prelude", _, "test"] => is_test = true,
            ["should_panic"] => should_panic = true,
            ["heaplens", "test"] => {
                let message = "`#[heaplens::test]` is given twice: put all options in one";
                return Error::at(Span::call_site(), message);
            }
            _ => {}
        }
    }
    if let (true, Some(repeat)) = (should_panic, options.repeat) {
        let message = "`repeat` cannot go with `#[should_panic]`, as the first panic ends the test";
        return Error::at(repeat, message);
    }

    let library = options.library;
    let name = function.name.to_string();
    let test = code(
        "$::__private::Test {
            path: ::core::concat!(::core::module_path!(), \"::\", $), $ ..$::__private::Test::PLAIN
        }",
        &[
            library.clone(),
            string(&name),
            options.fields,
            library.clone(),
        ],
    );
    let output = match &function.output[..] {
        [] => code("-> ()", &[]),
        output if output.iter().any(|token| is_word(token, "impl")) => TokenStream::new(),
        output => code("-> $", &[stream(output)]),
    };
    // A closure that is never inlined: its frames carry the test's name, and are gone afterwards.
    let body = TokenTree::from(function.body).into();
    let body = code("#[inline(never)] || $ $", &[output, body]);
    let call = if should_panic && function.output.is_empty() {
        code("($).run_expecting_panic($)", &[test, body])
    } else {
        let template = "($).run($, |value| $::__private::Returned(value).meaning())";
        code(template, &[test, body, library.clone()])
    };
    let marker = if is_test {
        ""
    } else {
        "#[::core::prelude::v1::test]"
    };
    Ok(code(
        &format!("$ {marker} $ {{ $ $::__announce_test!(); $ }}"),
        &[
            function.attributes,
            stream(&function.signature),
            function.inner_attributes,
            library,
            call,
        ],
    ))
}
