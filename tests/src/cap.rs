//! Child processes with little memory and processor time.

use std::process::Command;

use crate::is_emulated;

/// Processor time does not depend on the machine's load, so only a hang reaches this.
const SECONDS: u32 = 60;

/// The same command, killed if it runs away, and with so many MiB of address space.
pub fn capped(command: &Command, mebibytes: u64) -> Command {
    let limits = if is_emulated() {
        // The limits would bind the emulator.
        String::new()
    } else {
        format!("ulimit -t {SECONDS} && ulimit -v {} && ", mebibytes << 10)
    };
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{limits}exec \"$@\""), "sh"]);
    shell.arg(command.get_program()).args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    shell
}
