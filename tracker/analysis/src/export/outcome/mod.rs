//! The report of a leak check or a leak test.

pub mod figures;
pub mod finding;
pub mod json;
mod text;

pub use self::json::json;
pub use self::text::text;
use crate::model::outcome::Verdict;

fn verdict_name(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Clean => "clean",
        Verdict::Bounded => "bounded",
        Verdict::Undecided => "undecided",
        Verdict::Leak => "leak",
    }
}
