//! Whether a diff stays within `--fail-above`.

use std::fmt;

use heaplens::__private::{counted, growth_of, size};
use heaplens::{Diff, Snapshot};
use serde_json::{Value, json};

use crate::exit::Exit;

pub struct Judgement {
    limit: u64,
    /// Of the sites that grew, so that only blocks like the new ones make up for them.
    growth: u64,
    /// Why the growth may be other than the diff says.
    doubt: Option<&'static str>,
}

impl Judgement {
    pub fn new(limit: u64, before: &Snapshot, after: &Snapshot, diff: &Diff) -> Self {
        let growth = growth_of(diff);
        let gaps = [before.gaps(), after.gaps()];
        let is_complete = gaps.iter().all(|it| it.is_empty())
            // Within a run, only what was missed between the two can hide growth.
            || (gaps[0] == gaps[1] && !gaps[0].is_paused() && diff.survivors().is_some());
        let doubt = if gaps.iter().any(|it| it.sample_interval().is_some()) {
            Some("the figures of a sampled heap are estimates")
        } else {
            (!is_complete).then_some("tracking was paused or missed blocks")
        };
        Self {
            limit,
            growth,
            doubt,
        }
    }

    /// Takes the diff at its word.
    pub fn without_doubt(self) -> Self {
        Self {
            doubt: None,
            ..self
        }
    }

    fn is_exceeded(&self) -> bool {
        self.growth > self.limit
    }

    pub fn exit(&self) -> Exit {
        match self.doubt {
            Some(_) if !self.is_exceeded() => Exit::CannotRun,
            _ => Exit::found_if(self.is_exceeded()),
        }
    }

    pub fn json(&self) -> Value {
        json!({"bytes": self.limit, "growth": self.growth, "exceeded": self.is_exceeded(),
               "doubt": self.doubt})
    }
}

impl fmt::Display for Judgement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let amounts = [self.growth, self.limit];
        let [growth, limit] = match amounts.map(size) {
            [growth, limit] if growth == limit => amounts.map(|it| counted(it, "byte")),
            rounded => rounded,
        };
        match self.doubt {
            _ if self.is_exceeded() => f.write_str("over the limit")?,
            Some(doubt) => write!(f, "cannot tell without --allow-incomplete, because {doubt}")?,
            None => f.write_str("within the limit")?,
        }
        write!(f, ": sites grew by {growth}, and the limit is {limit}")
    }
}
