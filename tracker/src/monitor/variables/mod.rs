//! The monitor's settings as environment variables, and the range of each.

mod spelling;
pub(crate) mod values;

use std::ffi::OsString;
use std::time::Duration;

use heaplens_analysis::export::printable;
use heaplens_inspect::os::environment::{unquoted, unquoted_path};
use heaplens_inspect::os::handlers;

use self::spelling::misspelt;
use self::values::{bytes, duration, share, signal, signal_choices, switch, unless_off};
use super::Monitor;
use crate::control;
use crate::evidence::journal::JOURNAL_VARIABLE;

type Parsed<T> = Result<T, String>;
type Setter = fn(&mut Monitor, &str) -> Parsed<()>;

pub(crate) const FOLDER: &str = "HEAPLENS_DIR";

const SAMPLE: &str = "HEAPLENS_SAMPLE";

const MAX_VALUE_BYTES: usize = 256;

const SETTINGS: &[(&str, Setter)] = &[
    ("HEAPLENS_INTERVAL", |it, text| {
        set(&mut it.interval, duration(text).map(Some))
    }),
    ("HEAPLENS_MAX_DISK", |it, text| {
        set(&mut it.max_disk, bytes(text))
    }),
    ("HEAPLENS_MEMORY_LIMIT", |it, text| {
        set(&mut it.memory_limit, unless_off(text, bytes))
    }),
    ("HEAPLENS_SNAPSHOT_EVERY", |it, text| {
        set(&mut it.every, unless_off(text, duration))
    }),
    ("HEAPLENS_SNAPSHOT_ON_SIGNAL", |it, text| {
        set(&mut it.signal, unless_off(text, signal))
    }),
    ("HEAPLENS_SNAPSHOT_ABOVE", |it, text| {
        set(&mut it.above, unless_off(text, bytes))
    }),
    ("HEAPLENS_SNAPSHOT_AT_LIMIT", |it, text| {
        set(&mut it.share, unless_off(text, share))
    }),
    ("HEAPLENS_SNAPSHOT_AT_PEAK", |it, text| {
        set(&mut it.at_peak, switch(text))
    }),
    ("HEAPLENS_SNAPSHOT_AT_EXIT", |it, text| {
        set(&mut it.at_exit, switch(text))
    }),
    ("HEAPLENS_SNAPSHOT_ON_FAILURE", |it, text| {
        set(&mut it.on_failure, switch(text))
    }),
    ("HEAPLENS_SNAPSHOT_REFERENCES", |it, text| {
        set(&mut it.references, switch(text))
    }),
    ("HEAPLENS_SNAPSHOT_TREND", |it, text| {
        set(&mut it.trend, switch(text))
    }),
];

/// Those that are read elsewhere, so that they are not taken for mistakes.
const OTHERS: &[&str] = &[
    FOLDER,
    "HEAPLENS_HOSTS",
    JOURNAL_VARIABLE,
    "HEAPLENS_LISTEN",
    "HEAPLENS_REFERENCES",
    SAMPLE,
    "HEAPLENS_SUPPRESSIONS",
    "HEAPLENS_TOKEN",
    "HEAPLENS_UPDATE_BASELINES",
];

#[derive(Default)]
pub(crate) struct Found {
    pub wants_monitor: bool,
    /// A wrong value must not stop someone's service, so it is reported and left out.
    pub problems: Vec<String>,
}

/// Starts sampling if the environment asks for it, and says what is wrong if it cannot.
pub(crate) fn apply_sampling() -> Option<String> {
    let value = std::env::var_os(SAMPLE)?;
    let text = value.to_string_lossy();
    if text.len() > MAX_VALUE_BYTES {
        return Some(too_long(SAMPLE));
    }
    let started = match unquoted(&text) {
        "" => Ok(()),
        trimmed => match switch(trimmed) {
            Ok(false) => Ok(()),
            Ok(true) => control::sample_every("512 KiB"),
            Err(_) => control::sample_every(trimmed),
        },
    };
    Some(format!(
        "{SAMPLE} is {text:?} and is ignored: {}",
        started.err()?
    ))
}

pub(super) fn apply(settings: &mut Monitor) -> Found {
    apply_each(
        settings,
        std::env::vars_os().filter(|_| !handlers::is_privileged()),
    )
}

pub(crate) fn apply_each(
    settings: &mut Monitor,
    variables: impl Iterator<Item = (OsString, OsString)>,
) -> Found {
    let mut found = Found::default();
    for (name, value) in variables {
        let (name, text) = (name.to_string_lossy(), value.to_string_lossy());
        let trimmed = unquoted(&text);
        if !name.starts_with("HEAPLENS_") || trimmed.is_empty() {
            continue;
        }
        if settings.endpoint.apply(&name, &text) {
            continue;
        }
        if name == FOLDER {
            settings.folder = Some(unquoted_path(&value).to_owned());
            found.wants_monitor = true;
        } else if let Some((_, setter)) = SETTINGS.iter().find(|it| it.0 == name) {
            if text.len() > MAX_VALUE_BYTES {
                found.problems.push(too_long(&name));
                continue;
            }
            let mut changed = Monitor::new();
            match setter(&mut changed, trimmed).and_then(|()| check(&changed)) {
                Ok(()) => {
                    found.wants_monitor |=
                        setter(settings, trimmed).is_ok() && switch(trimmed) != Ok(false)
                }
                Err(cause) => found
                    .problems
                    .push(format!("{name} is {text:?} and is ignored: {cause}")),
            }
        } else if let Some(meant) = misspelt(&name) {
            let name = printable(&name);
            found
                .problems
                .push(format!("{name} is not a setting; did you mean {meant}?"));
        }
    }
    found
}

fn too_long(name: &str) -> String {
    format!("{name} is too long and is ignored: the limit is {MAX_VALUE_BYTES} bytes")
}

pub fn check(settings: &Monitor) -> Parsed<()> {
    let is_odd = |time: Duration| {
        !(Duration::from_millis(10)..Duration::from_secs(366 * 86_400)).contains(&time)
    };
    let is_spare = |signal| handlers::spare().iter().any(|it| it.1 == signal);
    Err(
        if settings.interval.is_some_and(is_odd) || settings.every.is_some_and(is_odd) {
            "the time between samples or snapshots must be from 10 ms to a year".into()
        } else if settings.max_disk < 256 << 10 {
            "the room on disk must be at least 256 KiB".into()
        } else if settings.memory_limit.is_some_and(|it| it < 1 << 20) {
            "the memory limit must be at least 1 MiB".into()
        } else if settings.share.is_some_and(|it| !(it > 0.0 && it <= 1.0)) {
            "the share of the limit must be above 0 and at most 100%".into()
        } else if settings.signal.is_some_and(|it| !is_spare(it)) {
            signal_choices()
        } else if settings
            .folder
            .as_ref()
            .is_some_and(|it| it.as_os_str().is_empty())
        {
            "the monitor's folder has an empty name".into()
        } else {
            return Ok(());
        },
    )
}

fn set<T>(field: &mut T, value: Parsed<T>) -> Parsed<()> {
    *field = value?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn applied(name: &str, value: &str) -> (Monitor, Found) {
        let mut settings = Monitor::new();
        let found = apply_each(&mut settings, [(name.into(), value.into())].into_iter());
        (settings, found)
    }

    #[test]
    fn values_are_read_as_people_write_them() {
        for text in [
            "90s",
            " 1.5 min\r",
            "90",
            "\"90000MS\"",
            "0.025h",
            "90 secs",
            "1,5 min",
            "90_000ms",
        ] {
            assert_eq!(
                applied("HEAPLENS_INTERVAL", text).0.interval,
                Some(Duration::from_secs(90)),
                "{text}"
            );
        }
        for text in ["75%", "75 %", "75", "0.75", "0,75"] {
            assert_eq!(
                applied("HEAPLENS_SNAPSHOT_AT_LIMIT", text).0.share,
                Some(0.75),
                "{text}"
            );
        }
        assert_eq!(
            applied("HEAPLENS_SNAPSHOT_ABOVE", "2 GiB").0.above,
            Some(2 << 30)
        );
        let (settings, found) = applied("HEAPLENS_SNAPSHOT_AT_LIMIT", "OFF");
        assert_eq!((settings.share, found.wants_monitor), (None, false));
        assert!(applied("HEAPLENS_SNAPSHOT_AT_PEAK", "1").1.wants_monitor);
        assert!(!applied("HEAPLENS_DIR", "").1.wants_monitor);
        for text in ["my logs", "my logs\r", "\"my logs\"", " 'my logs' "] {
            assert_eq!(
                applied("HEAPLENS_DIR", text).0.folder,
                Some("my logs".into())
            );
        }
        assert_eq!(
            applied("HEAPLENS_DIR", "users'").0.folder,
            Some("users'".into())
        );
    }

    #[test]
    fn a_wrong_value_is_named_and_changes_nothing() {
        let odd = [
            "-1",
            "1e999",
            "NaN",
            "soon",
            "9999999999999999999999 h",
            "\u{1b}[2J",
        ];
        let all = SETTINGS.iter().flat_map(|it| odd.map(|text| (it.0, text)));
        let out_of_range = [
            ("HEAPLENS_INTERVAL", "0"),
            ("HEAPLENS_INTERVAL", "1,500 s"),
            ("HEAPLENS_INTERVAL", "1:30"),
            ("HEAPLENS_MAX_DISK", "1 kB"),
            ("HEAPLENS_SNAPSHOT_AT_LIMIT", "120%"),
            ("HEAPLENS_SNAPSHOT_AT_LIMIT", "1"),
            ("HEAPLENS_SNAPSHOT_ON_SIGNAL", "KILL"),
        ];
        for (name, text) in all.chain(out_of_range) {
            let (settings, found) = applied(name, text);
            assert!(
                found
                    .problems
                    .concat()
                    .starts_with(&format!("{name} is {text:?}")),
                "{name}={text}"
            );
            assert_eq!(format!("{settings:?}"), format!("{:?}", Monitor::new()));
        }
    }

    #[test]
    fn the_manual_lists_each_variable_and_its_examples_are_valid() {
        let rows = include_str!("../../../../docs/configuration.md").lines();
        let mut listed = Vec::new();
        for row in rows.filter(|row| row.starts_with("| `HEAPLENS_")) {
            let cells: Vec<_> = row
                .split('|')
                .map(|it| it.trim_matches([' ', '`']))
                .collect();
            // This system may have no signals.
            if !cells[1].ends_with("SIGNAL") || cfg!(unix) {
                assert_eq!(applied(cells[1], cells[2]).1.problems, [""; 0]);
            }
            listed.push(cells[1]);
        }
        let mut read: Vec<_> = SETTINGS
            .iter()
            .map(|it| it.0)
            .chain(OTHERS.iter().copied())
            .collect();
        read.sort_unstable();
        listed.sort_unstable();
        assert_eq!(listed, read);
    }

    #[test]
    fn a_near_miss_of_a_name_is_pointed_out() {
        assert_eq!(misspelt("HEAPLENS_INTERVALL"), Some("HEAPLENS_INTERVAL"));
        assert_eq!(misspelt("HEAPLENS_dir"), Some("HEAPLENS_DIR"));
        let problem = applied("HEAPLENS_DIR\u{1b}", "logs").1.problems.concat();
        assert!(
            problem.starts_with(r"HEAPLENS_DIR\u{1b} is not"),
            "{problem}"
        );
        assert_eq!(misspelt("HEAPLENS_REFERENCES"), None);
        assert_eq!(misspelt("HEAPLENS_OF_MY_OWN"), None);
    }
}
