//! Code that compiles without heaplens compiles with it.

use std::fs;

use heaplens_tests::{Linkage, Scratch, compile_program};

/// Each line infers a type from std's having the only impl, so any other in a linked crate breaks it.
#[test]
fn no_dependency_adds_a_comparison_to_a_type_of_the_standard_library() {
    let mut body = String::new();
    let integers =
        ["8", "16", "32", "64", "128", "size"].map(|bits| [format!("u{bits}"), format!("i{bits}")]);
    let others = ["f32", "f64", "bool", "char", "std::time::Duration"];
    for name in integers
        .as_flattened()
        .iter()
        .map(String::as_str)
        .chain(others)
    {
        body += &format!("let _ = <{name}>::default() == Default::default();\n");
        body += &format!("let _ = <{name}>::default() < Default::default();\n");
        body += &format!("let _ = Vec::<{name}>::new() == [];\n");
    }
    // std itself compares these for equality with several types, but orders them only with their own.
    body += r#"
        let _ = String::new() < "b".into();
        let _ = *"a" < *Box::leak(Default::default());
        let _ = "a" < Default::default();
        let _ = Vec::<u8>::new() < "b".into();
        let _ = [0u8][..] < *Box::leak(Default::default());
        let _ = &[0u8][..] < Default::default();
        let _ = std::time::Duration::from([std::time::Duration::ZERO].iter().sum());
    "#;
    let scratch = Scratch::create();
    let source = scratch.join("main.rs");
    let tracker = "#[global_allocator] static A: heaplens::Tracker = heaplens::Tracker::system();";
    fs::write(&source, format!("{tracker}\nfn main() {{\n{body}}}")).unwrap();
    compile_program(
        &source,
        &scratch.join("program"),
        Linkage::Dev,
        &["--emit=metadata"],
    );
}
