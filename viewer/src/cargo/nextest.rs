//! Reads from nextest's messages how each test has ended.

use std::process::Command;

use serde::Deserialize;

/// One test's result.
pub struct Ended {
    /// The cargo target's name.
    pub target: String,
    pub test: String,
    pub has_passed: bool,
}

#[derive(Deserialize)]
struct Message {
    event: String,
    /// `package::target$test`, and after a retry `#attempts`. Only a test has one.
    name: String,
}

/// Makes `cargo nextest run` write the messages to standard output.
pub fn ask_for_messages(cargo: &mut Command) {
    cargo.env("NEXTEST_EXPERIMENTAL_LIBTEST_JSON", "1");
    cargo.args([
        "--message-format=libtest-json",
        "--message-format-version=0.1",
    ]);
}

pub fn results(output: &[u8]) -> impl Iterator<Item = Ended> {
    output.split(|&byte| byte == b'\n').filter_map(|line| {
        let message: Message = serde_json::from_slice(line).ok()?;
        let (program, test) = message.name.split_once('$')?;
        let retried = test.rsplit_once('#');
        let retried = retried.filter(|(_, attempts)| attempts.parse::<u32>().is_ok());
        matches!(&*message.event, "ok" | "failed").then(|| Ended {
            target: program.rsplit(':').next().unwrap_or(program).to_owned(),
            test: retried.map_or(test, |(name, _)| name).to_owned(),
            has_passed: message.event == "ok",
        })
    })
}
