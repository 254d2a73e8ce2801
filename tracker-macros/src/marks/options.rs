//! The options of the two attributes.

use proc_macro::TokenStream;

use crate::arguments::{self, Argument};
use crate::tokens::{Error, Result, code};

pub struct Options {
    /// The path of the heaplens crate.
    library: TokenStream,
    pub heap: Option<Argument>,
    pub size: Option<Argument>,
    pub block: Option<Argument>,
}

impl Options {
    pub fn parse(arguments: TokenStream, allowed: &[&str]) -> Result<Self> {
        let mut given: [Option<Argument>; 4] = Default::default();
        for argument in arguments::parse(arguments)? {
            let name = argument.name.clone();
            let at = ["heap", "size", "block", "crate"]
                .iter()
                .position(|it| *it == name);
            let Some(at) = at.filter(|_| allowed.contains(&name.as_str())) else {
                let message = format!(
                    "unknown option `{name}`; the options are `{}`",
                    allowed.join("`, `")
                );
                return Error::at(argument.span, message);
            };
            match name.as_str() {
                _ if given[at].is_some() => {
                    return Error::at(argument.span, format!("`{name}` is given twice"));
                }
                "heap" => given[at] = argument.heap_name().map(|_| Some(argument))?,
                "size" | "block" if argument.value.is_empty() || argument.text().is_some() => {
                    return argument
                        .takes("an expression without quotes, such as a parameter's name");
                }
                _ => given[at] = Some(argument),
            }
        }
        let [heap, size, block, library] = given;
        let library = match library {
            Some(argument) => argument.crate_path()?,
            None => code("::heaplens", &[]),
        };
        Ok(Self {
            library,
            heap,
            size,
            block,
        })
    }

    /// The path of the module that the expansion calls.
    pub fn expansion(&self) -> TokenStream {
        code("$::__marks", std::slice::from_ref(&self.library))
    }

    /// The `static` of the heap, if there is one.
    pub fn heap_item(&self) -> Option<TokenStream> {
        let name = self.heap.as_ref()?.tokens();
        let template = "static __HEAPLENS_HEAP: $::Heap = $::heap($, ::core::module_path!());";
        Some(code(
            template,
            &[self.library.clone(), self.expansion(), name],
        ))
    }
}
