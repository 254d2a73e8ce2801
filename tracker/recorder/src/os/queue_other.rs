//! Without Linux's futex there is no queue, and every thread that waits for a lock polls it.

pub struct Queue;

impl Queue {
    pub const fn new() -> Self {
        Self
    }

    pub fn wait(&self) -> Option<()> {
        Some(())
    }
}
