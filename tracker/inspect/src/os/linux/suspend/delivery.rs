//! Gets the signal to a thread without interrupting a system call that could not be restarted.
//!
//! The kernel does not tell a handler which call it has interrupted. So a sleeping thread is sent
//! the signal only once `/proc` has said which call it is in. A running thread could enter any, and
//! gets the signal from a timer of its own processor time, which fires on the way back to user code.

use super::activity::Activity;
use super::restart::Sleep;
use super::signal::Signal;
use super::stop::Refusal;
use super::sys::{self, ProcessorTimer};

#[derive(Default)]
pub(super) struct Delivery {
    timer: Option<ProcessorTimer>,
    /// The signal was sent at once, and may have interrupted a call.
    pub is_sent: bool,
    /// What the thread was last seen to do before that.
    pub sleep: Option<Sleep>,
}

impl Delivery {
    /// Call it again until the thread answers, since one with a timer may fall asleep.
    pub fn attempt(
        &mut self,
        thread: u32,
        signal: Signal,
        is_emulated: bool,
    ) -> Result<(), Refusal> {
        if self.is_sent {
            return Ok(());
        }
        let time = sys::processor_time(thread);
        let activity = if is_emulated {
            Activity::Unavailable
        } else {
            Activity::of(thread)
        };
        match activity {
            Activity::Unavailable => {}
            // It has entered `sigwait` meanwhile, which would return our signal to the program.
            Activity::InCall(call) if self.timer.is_some() && call.awaits_signals() => {
                return Err(Refusal::BlocksSignal);
            }
            // A pending signal would kill the new program, but the kernel discards a timer's.
            Activity::InCall(call) if call.starts_program() => {}
            Activity::InCall(_) | Activity::InCallOfKind(_) => {
                let sleep = Sleep::of(thread, activity);
                if signal.send_unless_run(thread, time) {
                    (self.is_sent, self.sleep) = (true, Some(sleep));
                    return Ok(());
                }
            }
            Activity::InUnknownCall if sys::processor_time(thread) == time => {
                return Err(Refusal::UnknownCall);
            }
            Activity::InUnknownCall | Activity::FallingAsleep | Activity::Running => {}
        }
        if matches!(activity, Activity::Unavailable) || !self.set_timer(thread, signal) {
            signal.send(thread);
            self.is_sent = true;
        }
        Ok(())
    }

    pub fn cancel_timer(&mut self) {
        self.timer = None;
    }

    fn set_timer(&mut self, thread: u32, signal: Signal) -> bool {
        if self.timer.is_none() {
            self.timer = ProcessorTimer::start(thread, signal.number());
        }
        self.timer.is_some()
    }
}
