//! Gets the signal to a thread without interrupting a system call that could not be restarted.
//!
//! The kernel does not tell a handler which call it has interrupted. So a sleeping thread is sent
//! the signal only once `/proc` has said which call it is in. A running thread could enter any, and
//! gets the signal from a timer of its own processor time, which fires on the way back to user code.

use super::restart::Sleep;
use super::signal::Signal;
use super::sys::{self, ProcessorTimer};
use super::tasks::{self, Activity};

#[derive(Default)]
pub(super) struct Delivery {
    timer: Option<ProcessorTimer>,
    /// The signal was sent at once, and may have interrupted a call.
    pub is_sent: bool,
    /// What the thread was last seen to do before that.
    pub sleep: Option<Sleep>,
}

impl Delivery {
    /// Call it again until the thread answers, since one with a timer may fall asleep. Returns false
    /// if it has meanwhile begun to wait for signals, and would be given ours as a result.
    pub fn attempt(&mut self, thread: u32, signal: Signal, is_emulated: bool) -> bool {
        if self.is_sent {
            return true;
        }
        let time = sys::processor_time(thread);
        match tasks::activity(thread) {
            _ if is_emulated => {}
            Activity::Unknown => {}
            Activity::InCall(call) if self.timer.is_some() && call.awaits_signals() => {
                return false;
            }
            Activity::InCall(call) => {
                let sleep = Sleep::of(thread, call);
                if signal.send_unless_run(thread, time) {
                    (self.is_sent, self.sleep) = (true, Some(sleep));
                    return true;
                }
                if self.set_timer(thread, signal) {
                    return true;
                }
            }
            Activity::Running if self.set_timer(thread, signal) => return true,
            Activity::Running => {}
        }
        signal.send(thread);
        self.is_sent = true;
        true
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
