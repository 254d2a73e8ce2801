//! When to sample, and when to judge.

/// The first judgement, which looks for lost blocks and so reads debug info if anything is
/// growing. Small caches are full by then, and pay nothing.
const FIRST_JUDGEMENT: u64 = 600;
/// A window is about this share of the iterations so far: 33 samples for each doubling.
const FINE: u64 = 48;
const COARSE: u64 = 8;

/// How closely the next window needs watching.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pace {
    /// Nothing has changed since set-up.
    Still,
    /// The same, and samples take long.
    StillAndCostly,
    Usual,
    /// Time may run out at any count.
    Slow,
}

/// Counts in iterations, and is the same in every run.
#[derive(Clone, Debug)]
pub(crate) struct Schedule {
    least: u64,
    most: u64,
    next_judgement: u64,
    random: u64,
}

impl Schedule {
    /// For a run that may end after `least` iterations, and must after `most`.
    pub fn new(least: u64, most: u64) -> Self {
        Self {
            least,
            most,
            next_judgement: FIRST_JUDGEMENT.min(least),
            random: 0x9e37_79b9_7f4a_7c15,
        }
    }

    /// The iteration at which to sample next. Windows vary in length, so that they fall in step
    /// with nothing that the work or a neighbour does periodically.
    pub fn next_sample(&mut self, done: u64, pace: Pace) -> u64 {
        let is_before_least = done < self.least.min(self.most / 8);
        let divisor = match pace {
            Pace::StillAndCostly if is_before_least => 1,
            Pace::Still if is_before_least => COARSE,
            Pace::Usual if done < FIRST_JUDGEMENT.min(self.least) / 4 => COARSE,
            _ => FINE,
        };
        let usual = done as f64 / divisor as f64;
        let length = (usual * (0.5 + self.fraction())).round().max(1.0) as u64;
        let landmarks = [self.most / 2, self.most, self.least, self.next_judgement];
        let ahead = landmarks.into_iter().filter(|&landmark| landmark > done);
        ahead.fold(done.saturating_add(length), u64::min)
    }

    pub fn is_judgement_due(&mut self, done: u64) -> bool {
        let is_due = done >= self.next_judgement;
        if is_due {
            self.next_judgement = done.saturating_add(done / 3 + 1);
            if done < self.least {
                self.next_judgement = self.next_judgement.saturating_mul(2).min(self.least);
            }
        }
        is_due
    }

    /// Uniform in `0.0..1.0`.
    pub fn fraction(&mut self) -> f64 {
        self.random ^= self.random << 13;
        self.random ^= self.random >> 7;
        self.random ^= self.random << 17;
        (self.random >> 11) as f64 / (1u64 << 53) as f64
    }
}
