//! Whether the checked work causes growth that has no owner, or an unrelated thread does.
//!
//! An unrelated thread's growth goes by the clock, so it is as fast while the check idles as while
//! it runs. Each running window is compared with the idle window that follows it.

use super::curve::{Growth, growth};
use super::history::History;
use super::statistics::median;

/// A series of windows must be this unlikely by chance, as a negative logarithm: 1 in 300.
const MIN_EVIDENCE: f64 = 5.7;
/// What a window that speaks against the work subtracts from that.
const COUNTER_EVIDENCE: f64 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Attribution {
    /// It follows the iterations. The growth leaves out what unrelated threads added.
    Follows(Growth),
    /// It followed them, and no longer grows.
    Followed,
    /// It has risen only while the work ran, but too seldom to be sure.
    Likely,
    Unclear,
    /// It grows as fast without the work.
    Unrelated,
}

/// A running window and the idle one after it.
struct WindowPair {
    iteration: u64,
    /// How unlikely an unrelated thread is to grow this unevenly. `None` if it grew while idle too.
    evidence: Option<f64>,
}

/// `levels` has one entry for each sample.
pub fn attribute(history: &History, levels: &[i64]) -> Attribution {
    attribute_by(reproduces, history, levels)
}

/// For the verdict of a check beside which no other test ran. That is a single look, so one
/// series of windows is enough. A busy machine may leave no time for two.
pub fn attribute_at_last(history: &History, levels: &[i64]) -> Attribution {
    let is_proof = |pairs: &[WindowPair]| reproduces(pairs) || against(pairs) == 0 && blames(pairs);
    attribute_by(is_proof, history, levels)
}

fn attribute_by(
    is_proof: fn(&[WindowPair]) -> bool,
    history: &History,
    levels: &[i64],
) -> Attribution {
    let samples = history.samples();
    let seconds = |from: usize, to: usize| {
        let time = samples[to].time.saturating_sub(samples[from].time);
        time.as_secs_f64().max(1e-9)
    };
    let (mut pairs, mut idle_rates) = (Vec::new(), Vec::new());
    for ran in 2..samples.len().saturating_sub(1) {
        let iteration = samples[ran].at;
        if iteration == samples[ran - 1].at || iteration != samples[ran + 1].at {
            continue;
        }
        let (running, idle) = (levels[ran] - levels[ran - 1], levels[ran + 1] - levels[ran]);
        let (running_time, idle_time) = (seconds(ran - 1, ran), seconds(ran, ran + 1));
        idle_rates.push(idle as f64 / idle_time);
        let share = running_time / (running_time + idle_time);
        let is_lopsided = running as f64 / running_time > 2.0 * idle as f64 / idle_time;
        let evidence = match idle.signum() {
            0 if running > 0 => Some(-share.ln()),
            1 if is_lopsided => Some(-share.max(0.5).ln()),
            1 => None,
            // What the work hands back late must not pass for growth.
            -1 if running > -8 * idle => Some(-share.max(0.5).ln()),
            _ => continue,
        };
        pairs.push(WindowPair {
            iteration,
            evidence,
        });
    }

    // An unrelated thread that has finished meanwhile leaves the later windows clear.
    let end = samples.last().map_or(0, |sample| sample.at);
    let recent = &pairs[pairs.partition_point(|pair| pair.iteration <= end / 2)..];
    if is_proof(&pairs) || is_proof(recent) {
        let background = median(idle_rates.split_off(idle_rates.len() / 2)).max(0.0);
        let mut own = vec![0; levels.len()];
        for at in 1..levels.len() {
            own[at] = own[at - 1];
            if samples[at].at != samples[at - 1].at {
                own[at] += levels[at] - levels[at - 1] - (background * seconds(at - 1, at)) as i64;
            }
        }
        return growth(&history.curve(&own)).map_or(Attribution::Followed, Attribution::Follows);
    }
    let latest = &pairs[pairs.len().saturating_sub(recent.len().max(12))..];
    match against(latest) {
        0 => Attribution::Likely,
        count if count >= 3 && count * 3 >= latest.len() => Attribution::Unrelated,
        _ => Attribution::Unclear,
    }
}

fn against(pairs: &[WindowPair]) -> usize {
    pairs.iter().filter(|pair| pair.evidence.is_none()).count()
}

/// Whether the first half of the pairs blames the work, and so does the second.
fn reproduces(pairs: &[WindowPair]) -> bool {
    let (first, second) = pairs.split_at(pairs.len() / 2);
    blames(first) && blames(second)
}

fn blames(pairs: &[WindowPair]) -> bool {
    let each = (pairs.iter()).map(|pair| pair.evidence.unwrap_or(-COUNTER_EVIDENCE));
    against(pairs) * 8 <= pairs.len() && each.sum::<f64>() >= MIN_EVIDENCE
}
