//! The coarse clock where each reading takes a call.

pub(crate) struct Clock;

impl Clock {
    pub const NEW: Self = Self;

    pub fn prepare() {}

    #[inline(always)]
    pub fn is_current(&self) -> bool {
        true
    }

    #[inline(always)]
    pub fn last_tick(&self) -> u32 {
        super::coarse_tick()
    }

    #[inline(always)]
    pub fn tick(&mut self) -> u32 {
        super::coarse_tick()
    }
}
