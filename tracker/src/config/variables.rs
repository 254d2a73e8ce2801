//! Every `HEAPLENS_*` environment variable, and how its value is read.
//!
//! Reading allocates, so do it inside `own_memory`.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::time::Duration;

use heaplens_analysis::export::printable;
use heaplens_inspect::os::handlers;

use self::Kind::{Checked, Text};
use super::text_file::unquoted;
use super::values::{
    InvalidValue, Parsed, bytes, check_disk_limit, check_memory_limit, period, sample_interval,
    share, signal, switch, unless_off,
};

pub(crate) const PREFIX: &str = "HEAPLENS_";
const MAX_VALUE_BYTES: usize = 256;
/// An unknown name that is further than this from every known one is taken to be someone else's.
const MAX_TYPOS: usize = 2;

macro_rules! variables {
    ($($name:ident: $type:ty = $kind:expr;)*) => {
        $(
            #[allow(dead_code, reason = "some are read only with the feature `remote`")]
            pub const $name: Variable<$type> = Variable { name: stringify!($name), kind: $kind };
        )*
        pub(crate) const NAMES: &[&str] = &[$(stringify!($name)),*];
    };
}

// `None` stands for `off`.
variables! {
    HEAPLENS_DIR: PathBuf = Text(path);
    HEAPLENS_INTERVAL: Duration = Checked(period);
    HEAPLENS_MAX_DISK: u64 = Checked(|text| check_disk_limit(bytes(text)?));
    HEAPLENS_MEMORY_LIMIT: Option<u64> =
        Checked(|text| unless_off(text, |text| check_memory_limit(bytes(text)?)));
    HEAPLENS_SNAPSHOT_EVERY: Option<Duration> = Checked(|text| unless_off(text, period));
    HEAPLENS_SNAPSHOT_ON_SIGNAL: Option<i32> = Checked(|text| unless_off(text, signal));
    HEAPLENS_SNAPSHOT_ABOVE: Option<u64> = Checked(|text| unless_off(text, bytes));
    HEAPLENS_SNAPSHOT_AT_LIMIT: Option<f64> = Checked(|text| unless_off(text, share));
    HEAPLENS_SNAPSHOT_AT_PEAK: bool = Checked(switch);
    HEAPLENS_SNAPSHOT_AT_EXIT: bool = Checked(switch);
    HEAPLENS_SNAPSHOT_ON_FAILURE: bool = Checked(switch);
    HEAPLENS_SNAPSHOT_REFERENCES: bool = Checked(switch);
    HEAPLENS_SNAPSHOT_TREND: bool = Checked(switch);

    HEAPLENS_LISTEN: Option<String> = Text(address);
    HEAPLENS_TOKEN: String = Text(|value| value.to_string_lossy().into_owned());
    HEAPLENS_HOSTS: Vec<String> = Text(list);

    HEAPLENS_SAMPLE: Option<u64> = Checked(|text| unless_off(text, sample_interval));
    HEAPLENS_REFERENCES: bool = Checked(switch);
    HEAPLENS_SUPPRESSIONS: PathBuf = Text(path);
    HEAPLENS_UPDATE_BASELINES: bool = Checked(switch);
    HEAPLENS_JOURNAL: PathBuf = Text(path);
    HEAPLENS_BLOCK_LOG: PathBuf = Text(path);
    HEAPLENS_CACHE_DIR: PathBuf = Text(path);
}

pub struct Variable<T> {
    pub name: &'static str,
    kind: Kind<T>,
}

enum Kind<T> {
    /// Any value is valid. The function gets it as it is.
    Text(fn(&OsStr) -> T),
    /// The function gets the value without its quotes.
    Checked(fn(&str) -> Parsed<T>),
}

/// A variable that cannot be used. It displays as the warning that it is ignored.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("{name} is {value:?} and is ignored: {cause}")]
    Invalid {
        name: &'static str,
        value: String,
        cause: InvalidValue,
    },
    #[error("{0} is too long and is ignored: the limit is {MAX_VALUE_BYTES} bytes")]
    TooLong(&'static str),
    #[error("{} is not a setting; did you mean {meant}?", printable(name))]
    Misspelt { name: String, meant: &'static str },
    #[cfg(not(feature = "remote"))]
    #[error("{0} is ignored: heaplens was built without its feature `remote`")]
    NeedsRemote(&'static str),
}

impl<T> Variable<T> {
    /// The value in this process, even a privileged one. `None` if it is unset or empty.
    pub fn get(&self) -> Result<Option<T>, Problem> {
        self.parse(&std::env::var_os(self.name).unwrap_or_default())
    }

    /// The value without its quotes, for a message.
    pub fn text(&self) -> String {
        let value = std::env::var_os(self.name).unwrap_or_default();
        unquoted(&value.to_string_lossy()).to_owned()
    }

    fn parse(&self, value: &OsStr) -> Result<Option<T>, Problem> {
        let text = value.to_string_lossy();
        match self.kind {
            _ if is_blank(value) => Ok(None),
            Text(read) => Ok(Some(read(value))),
            Checked(_) if text.len() > MAX_VALUE_BYTES => Err(Problem::TooLong(self.name)),
            Checked(parse) => parse(unquoted(&text))
                .map(Some)
                .map_err(|cause| self.invalid(value, cause)),
        }
    }

    fn invalid(&self, value: &OsStr, cause: InvalidValue) -> Problem {
        let (name, value) = (self.name, value.to_string_lossy().into_owned());
        Problem::Invalid { name, value, cause }
    }
}

/// The variables that start something. A wrong one must not stop a service, so it reads as unset
/// and is added to `problems`.
pub(crate) struct Environment {
    variables: Vec<(String, OsString)>,
    pub problems: Vec<Problem>,
}

impl Environment {
    /// Empty in a privileged program, whose environment was set by someone with fewer rights.
    pub fn trusted() -> Self {
        Self::new(std::env::vars_os().filter(|_| !handlers::is_privileged()))
    }

    pub fn new(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let variables: Vec<_> = variables
            .into_iter()
            .map(|(name, value)| (name.to_string_lossy().into_owned(), value))
            .filter(|(name, value)| name.starts_with(PREFIX) && !is_blank(value))
            .collect();
        let misspelt = variables.iter().filter_map(|(name, _)| {
            let (meant, name) = (intended_name(name)?, name.clone());
            Some(Problem::Misspelt { name, meant })
        });
        Self {
            problems: misspelt.collect(),
            variables,
        }
    }

    pub fn get<T>(&mut self, variable: &Variable<T>) -> Option<T> {
        let parsed = variable.parse(self.value(variable.name)?);
        parsed.map_err(|problem| self.problems.push(problem)).ok()?
    }

    /// Reports a value that was valid but could not be applied.
    pub fn refuse<T>(&mut self, variable: &Variable<T>, cause: InvalidValue) {
        let value = self.value(variable.name).unwrap_or_default();
        self.problems.push(variable.invalid(value, cause));
    }

    fn value(&self, name: &str) -> Option<&OsStr> {
        let (_, value) = self.variables.iter().find(|(other, _)| other == name)?;
        Some(value)
    }
}

/// A value from an environment file can come with its quotes and line ending.
fn is_blank(value: &OsStr) -> bool {
    unquoted(&value.to_string_lossy()).is_empty()
}

fn path(value: &OsStr) -> PathBuf {
    (value.to_str()).map_or_else(|| value.into(), |text| unquoted(text).into())
}

fn address(value: &OsStr) -> Option<String> {
    let text = unquoted(&value.to_string_lossy()).to_owned();
    switch(&text).map_or(Some(text), |is_on| is_on.then(|| "on".to_owned()))
}

fn list(value: &OsStr) -> Vec<String> {
    let text = value.to_string_lossy();
    unquoted(&text).split([',', ' ']).map(Into::into).collect()
}

/// The variable that `name` is a misspelling of.
fn intended_name(name: &str) -> Option<&'static str> {
    let in_capitals = name.to_ascii_uppercase();
    let (typos, nearest) = NAMES
        .iter()
        .filter(|known| known.len().abs_diff(name.len()) <= MAX_TYPOS)
        .map(|&known| (strsim::levenshtein(known, &in_capitals), known))
        .min()?;
    (typos <= MAX_TYPOS && nearest != name).then_some(nearest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_near_miss_of_a_name_is_pointed_out() {
        let meant = intended_name;
        assert_eq!(meant("HEAPLENS_INTERVALL"), Some("HEAPLENS_INTERVAL"));
        assert_eq!(meant("HEAPLENS_dir"), Some("HEAPLENS_DIR"));
        assert_eq!(meant("HEAPLENS_REFERENCES"), None);
        assert_eq!(meant("HEAPLENS_OF_MY_OWN"), None);
        let environment = Environment::new([("HEAPLENS_DIR\u{1b}".into(), "logs".into())]);
        let problem = environment.problems[0].to_string();
        assert!(problem.starts_with(r"HEAPLENS_DIR\u{1b} is not"));
    }

    #[test]
    fn only_a_token_keeps_its_quotes() {
        let quoted = OsStr::new("'on'");
        assert_eq!(HEAPLENS_TOKEN.parse(quoted).unwrap().unwrap(), "'on'");
        assert_eq!(HEAPLENS_HOSTS.parse(quoted).unwrap().unwrap(), ["on"]);
        assert_eq!(
            HEAPLENS_SAMPLE.parse(quoted).unwrap(),
            Some(Some(512 << 10))
        );
    }

    #[test]
    fn a_long_value_is_refused_without_being_repeated() {
        let problem = HEAPLENS_SAMPLE.parse("1".repeat(257).as_ref()).unwrap_err();
        assert_eq!(
            problem.to_string(),
            "HEAPLENS_SAMPLE is too long and is ignored: the limit is 256 bytes"
        );
    }
}
