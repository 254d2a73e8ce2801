//! Gives a test a process, and so a heap, of its own.

use std::time::Duration;
use std::{env, fs, process, thread};

use crate::child::{command, run};

const IS_CHILD: &str = "ISOLATED_TEST";

/// Runs the closure in a fresh process, with a timeout. It must be the test's whole body.
#[track_caller]
pub fn isolated(body: impl FnOnce()) {
    Isolation::once().run(body);
}

/// [`isolated`], in several processes one after another.
pub struct Isolation {
    /// One entry for each process.
    variables: Vec<Option<(&'static str, &'static str)>>,
}

impl Isolation {
    pub fn once() -> Self {
        Self::times(1)
    }

    pub fn times(processes: usize) -> Self {
        Self {
            variables: vec![None; processes],
        }
    }

    /// One process for each value of an environment variable.
    pub fn for_each(variable: &'static str, values: &[&'static str]) -> Self {
        Self {
            variables: values
                .iter()
                .map(|&value| Some((variable, value)))
                .collect(),
        }
    }

    #[track_caller]
    pub fn run(self, body: impl FnOnce()) {
        if env::var_os(IS_CHILD).is_some() {
            wait_for_main_thread_to_sleep();
            return body();
        }
        let thread = thread::current();
        let test = thread
            .name()
            .expect("libtest names a test's thread after it");
        for variable in self.variables {
            let mut child = command(env::current_exe().unwrap());
            child.args(["--exact", test, "--nocapture", "--test-threads=1"]);
            let output = run(child.env(IS_CHILD, "1").envs(variable));
            assert!(output.contains(" 1 passed"), "{test} did not run\n{output}");
            print!("{output}");
        }
    }
}

/// libtest's main thread allocates just after it starts a test, which would spoil exact counts.
fn wait_for_main_thread_to_sleep() {
    let path = format!("/proc/self/task/{}/stat", process::id());
    let mut times_asleep = 0;
    while times_asleep < 2 {
        let Ok(stat) = fs::read_to_string(&path) else {
            return thread::sleep(Duration::from_millis(100));
        };
        times_asleep = if stat.contains(") S ") {
            times_asleep + 1
        } else {
            0
        };
        thread::sleep(Duration::from_millis(1));
    }
}
