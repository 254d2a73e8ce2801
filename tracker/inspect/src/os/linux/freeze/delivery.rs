//! Gets the signal to a thread without interrupting a system call that could not be restarted.
//!
//! The kernel does not tell a handler which call it has interrupted. So a sleeping thread is sent
//! the signal only once `/proc` has said which call it is in. A running thread could enter any, and
//! gets the signal from a timer of its own processor time, which fires on the way back to user code.

use super::restart::Sleep;
use super::sight::Sight;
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
        let sight = if is_emulated {
            Sight::Untold
        } else {
            Sight::of(thread)
        };
        match sight {
            Sight::Untold => {}
            // It has begun to wait for signals meanwhile, and would be given ours as a result.
            Sight::InCall(call) if self.timer.is_some() && call.awaits_signals() => {
                return Err(Refusal::BlocksSignal);
            }
            Sight::InCall(_) | Sight::Waiting(_) => {
                let sleep = Sleep::of(thread, sight);
                if signal.send_unless_run(thread, time) {
                    (self.is_sent, self.sleep) = (true, Some(sleep));
                    return Ok(());
                }
            }
            Sight::Unnamed if sys::processor_time(thread) == time => {
                return Err(Refusal::UnnamedCall);
            }
            Sight::Unnamed | Sight::Unclear | Sight::Running => {}
        }
        if matches!(sight, Sight::Untold) || !self.set_timer(thread, signal) {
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
