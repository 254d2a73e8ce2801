//! Runs cargo to its end. An interrupt ends the child and not us, so that there is still a report.

use std::io::Read;
use std::process::{self, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};

use super::CANNOT_RUN;
use crate::interrupts::Interrupts;

const TICK: Duration = Duration::from_millis(20);
/// A process that a test left behind may keep the pipe open for ever.
const TICKS_FOR_LAST_OUTPUT: u32 = 50;

struct Child {
    process: process::Child,
    interrupts: Interrupts,
}

pub fn run(command: &mut Command) -> Result<ExitStatus> {
    let mut child = Child::spawn(command)?;
    loop {
        if let Some(status) = child.status()? {
            return Ok(status);
        }
        thread::sleep(TICK);
    }
}

/// Hands standard output to `take`, as it comes.
pub fn run_piped(command: &mut Command, mut take: impl FnMut(&[u8])) -> Result<ExitStatus> {
    let mut child = Child::spawn(command.stdout(Stdio::piped()))?;
    let mut pipe = child.process.stdout.take().expect("it is piped");
    let (sender, pieces) = mpsc::sync_channel(16);
    thread::spawn(move || {
        let mut buffer = [0; 8192];
        while let Ok(length @ 1..) = pipe.read(&mut buffer)
            && sender.send(buffer[..length].to_vec()).is_ok()
        {}
    });
    let mut ticks_left = TICKS_FOR_LAST_OUTPUT;
    loop {
        let status = child.status()?;
        match (pieces.recv_timeout(TICK), status) {
            (Ok(piece), _) => take(&piece),
            (Err(RecvTimeoutError::Timeout), Some(_)) if ticks_left > 0 => ticks_left -= 1,
            (Err(_), Some(status)) => return Ok(status),
            (Err(RecvTimeoutError::Timeout), None) => {}
            (Err(RecvTimeoutError::Disconnected), None) => thread::sleep(TICK),
        }
    }
}

impl Child {
    fn spawn(command: &mut Command) -> Result<Self> {
        Ok(Self {
            interrupts: Interrupts::catch()?,
            process: command.spawn().context(CANNOT_RUN)?,
        })
    }

    fn status(&mut self) -> Result<Option<ExitStatus>> {
        let status = self.process.try_wait().context(CANNOT_RUN)?;
        if status.is_none() {
            self.interrupts.forward_to(self.process.id());
        }
        Ok(status)
    }
}
