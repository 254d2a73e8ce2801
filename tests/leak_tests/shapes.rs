//! The kinds of function that the attribute goes on.

use std::error::Error;
use std::process::{ExitCode, Termination};

use crate::support::{fails, lose, must_fail, only, passes};

#[heaplens::test]
fn a_result() -> Result<(), Box<dyn Error>> {
    if "1".parse::<u8>()? == 1 {
        return Ok(());
    }
    Err("wrong".into())
}

must_fail! {
    ["leak: 55 B lost"],
    #[heaplens::test]
    fn an_ok_with_a_leak() -> Result<(), String> {
        lose(55);
        Ok(())
    }
}

must_fail! {
    ["Error: \"its own error\""],
    #[heaplens::test(max_allocations = 0)]
    fn an_error_comes_before_a_leak() -> Result<(), String> {
        lose(55);
        Err("its own error".into())
    }
}

#[heaplens::test]
#[ignore = "fails on purpose"]
fn panics_and_leaks() {
    lose(55);
    panic!("its own panic");
}

#[test]
fn a_panic_comes_before_a_leak() {
    let output = fails(&mut only("shapes::panics_and_leaks"), &["its own panic"]);
    assert!(!output.contains("55 B"));
}

struct Summary(Vec<String>);

impl Termination for Summary {
    fn report(self) -> ExitCode {
        assert_eq!(self.0, ["fine"]);
        ExitCode::SUCCESS
    }
}

#[heaplens::test(strict)]
fn the_returned_value_is_no_leak() -> Result<Summary, String> {
    Ok(Summary(vec!["fine".into()]))
}

#[heaplens::test]
fn an_opaque_value_is_no_leak() -> impl Termination {
    Summary(vec!["fine".into()])
}

#[heaplens::test]
fn an_exit_code() -> ExitCode {
    ExitCode::SUCCESS
}

#[heaplens::test(strict, max_peak = "2 kB")]
#[should_panic(expected = "number 7")]
fn the_payload_of_a_panic_is_no_leak() {
    panic!("number {}", std::hint::black_box(7));
}

#[test]
fn a_backtrace_is_no_leak_and_passes_no_limit() {
    let mut test = only("shapes::the_payload_of_a_panic_is_no_leak");
    passes(test.env("RUST_BACKTRACE", "1"), &[]);
}

must_fail! {
    ["leak: 55 B lost", "did not panic"],
    #[should_panic]
    #[heaplens::test]
    fn an_expected_panic_with_a_leak() {
        lose(55);
        panic!("expected");
    }
}

must_fail! {
    ["did not panic"],
    #[heaplens::test]
    #[cfg_attr(all(), should_panic)]
    fn a_leak_is_not_the_expected_panic() {
        lose(55);
    }
}

must_fail! {
    ["did not panic"],
    #[heaplens::test]
    #[should_panic]
    #[allow(clippy::unused_unit)]
    fn nor_is_it_if_the_unit_type_is_written() -> () {
        lose(55);
    }
}

#[heaplens::test]
#[test]
pub(crate) fn a_second_test_attribute_and_an_inner_one() {
    #![allow(unused_variables)]
    let unused = String::from("freed");
}

#[test]
fn that_test_is_listed_once() {
    let test = "shapes::a_second_test_attribute_and_an_inner_one";
    passes(&mut only(test), &[]);
}

mod renamed {
    pub use heaplens as lens;
}

must_fail! {
    ["leak: 55 B lost"],
    #[renamed::lens::test(crate = renamed::lens, max_peak = "1kb",)]
    fn through_another_path() {
        lose(55);
    }
}
