//! The report of a leak check or a leak test.

mod figures;
mod finding;
mod json;
mod text;

pub(crate) use self::json::json;
pub(crate) use self::text::text;
use crate::model::outcome::Verdict;

fn verdict_name(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Clean => "clean",
        Verdict::Bounded => "bounded",
        Verdict::Undecided => "undecided",
        Verdict::Leak => "leak",
    }
}
