//! The entry points that the `main` of a test program calls. They hand libtest the same tests, each
//! with a body that runs the real one as a leak test.

use std::collections::HashMap;
use std::process::ExitCode;
use std::sync::OnceLock;

use heaplens::__private::{Caller, injected};
use libtest::{ShouldPanic, StaticBenchFn, StaticTestFn, TestDesc, TestDescAndFn};

type Body = fn() -> Result<(), String>;

static TESTS: OnceLock<HashMap<String, (TestDesc, Body)>> = OnceLock::new();

/// A release of libtest has one of the two entry points, and its compiler calls only that one. These
/// stand in for the other: an import in an inner block hides one in an outer.
mod absent {
    pub fn test_main_static(_: &[&libtest::TestDescAndFn]) {
        unreachable!()
    }

    pub fn test_main_env_args(_: &[&libtest::TestDescAndFn]) -> std::process::ExitCode {
        unreachable!()
    }
}

pub fn test_main_static(tests: &[&TestDescAndFn]) {
    use absent::*;
    {
        use libtest::*;
        test_main_static(as_leak_tests(tests))
    }
}

pub fn test_main_env_args(tests: &[&TestDescAndFn]) -> ExitCode {
    use absent::*;
    {
        use libtest::*;
        test_main_env_args(as_leak_tests(tests))
    }
}

fn as_leak_tests(tests: &[&TestDescAndFn]) -> &'static [&'static TestDescAndFn] {
    injected::announce_harness();
    heaplens::untracked(|| {
        let (mut bodies, mut leak_tests) = (HashMap::new(), Vec::new());
        for TestDescAndFn { desc, testfn } in tests {
            let testfn = match *testfn {
                StaticTestFn(body) => {
                    bodies.insert(desc.name.to_string(), (desc.clone(), body));
                    StaticTestFn(run_this_threads_test)
                }
                StaticBenchFn(bench) => StaticBenchFn(bench),
                _ => unreachable!("the compiler makes only static tests"),
            };
            let desc = desc.clone();
            leak_tests.push(&*Box::leak(Box::new(TestDescAndFn { desc, testfn })));
        }
        TESTS.get_or_init(|| bodies);
        leak_tests.leak()
    })
}

/// A static test cannot be a closure, but libtest names each thread after its test.
fn run_this_threads_test() -> Result<(), String> {
    let thread = std::thread::current();
    let found = thread
        .name()
        .and_then(|name| TESTS.get()?.get_key_value(name));
    let (name, (test, body)) = found.expect("heaplens needs a thread for each test");
    let caller = Caller {
        file: test.source_file,
        line: test.start_line as u32,
    };
    injected::run_test(name, caller, test.should_panic != ShouldPanic::No, *body)
}
