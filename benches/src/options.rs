//! The command line.

use crate::Result;
use crate::measure::slowdown::{WORKLOADS, Workload};
use crate::measure::{MEASURES, Measure};
use crate::program::{Profile, Program};

/// What to measure, and how carefully.
pub struct Options {
    pub measures: Vec<Measure>,
    pub tools: Vec<Program>,
    pub profiles: Vec<Profile>,
    pub workloads: Vec<Workload>,
    pub repeats: usize,
    pub scale: f64,
}

pub fn usage() -> String {
    let measures = MEASURES.map(|measure| measure.name).join(",");
    let tools = Program::TOOLS.map(Program::name).join(",");
    let profiles = Profile::ALL.map(Profile::name).join(",");
    let workloads = WORKLOADS.map(|workload| workload.name).join(",");
    format!(
        "usage: benches/run [OPTION VALUE]...

Each list is shown with its default. Exits with 1 if a target is missed.
  --measures   {measures}
  --tools      {tools} (those that are installed)
  --profiles   {profiles}
  --workloads  {workloads}
  --repeats    runs to take the median of: 5, and at most 3 for slow ones
  --scale      multiplies every workload's size: 1; targets are judged only at 1 or more"
    )
}

impl Options {
    pub fn parse(arguments: &[String]) -> Result<Self> {
        let mut options = Self {
            measures: MEASURES.into(),
            tools: Program::TOOLS
                .into_iter()
                .filter(|tool| tool.is_available())
                .collect(),
            profiles: Profile::ALL.into(),
            workloads: WORKLOADS.into(),
            repeats: 5,
            scale: 1.0,
        };
        for pair in arguments.chunks(2) {
            let [flag, value] = pair else {
                return Err(format!("{} needs a value\n{}", pair[0], usage()).into());
            };
            let not_positive = || format!("{flag} needs a positive number, not `{value}`");
            match flag.as_str() {
                "--measures" => options.measures = pick(value, &MEASURES, |m| m.name)?,
                "--tools" => options.tools = pick(value, &Program::TOOLS, Program::name)?,
                "--profiles" => options.profiles = pick(value, &Profile::ALL, Profile::name)?,
                "--workloads" => options.workloads = pick(value, &WORKLOADS, |w| w.name)?,
                "--repeats" => {
                    let repeats = value.parse().ok().filter(|&n| n > 0);
                    options.repeats = repeats.ok_or_else(not_positive)?;
                }
                "--scale" => {
                    let scale = value
                        .parse()
                        .ok()
                        .filter(|&n: &f64| n > 0.0 && n.is_finite());
                    options.scale = scale.ok_or_else(not_positive)?;
                }
                _ => return Err(format!("unknown option {flag}\n{}", usage()).into()),
            }
        }
        match options.tools.iter().find(|tool| !tool.is_available()) {
            Some(tool) => Err(format!("{} is not installed", tool.name()).into()),
            None => Ok(options),
        }
    }

    pub fn scaled(&self, rounds: usize) -> usize {
        ((rounds as f64 * self.scale).round() as usize).max(1)
    }

    /// Repeats for runs that take seconds each.
    pub fn slow_repeats(&self) -> usize {
        self.repeats.min(3)
    }
}

/// The choices named in a comma-separated list, in their usual order.
fn pick<T: Copy>(list: &str, all: &[T], name: fn(T) -> &'static str) -> Result<Vec<T>> {
    let names: Vec<_> = all.iter().copied().map(name).collect();
    if let Some(unknown) = list.split(',').find(|word| !names.contains(word)) {
        return Err(format!("`{unknown}` is not one of {}", names.join(", ")).into());
    }
    let is_listed = |choice: &T| list.split(',').any(|word| word == name(*choice));
    Ok(all.iter().copied().filter(is_listed).collect())
}
