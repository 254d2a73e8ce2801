//! Overrides a monitor's settings from the environment, and checks them.

use super::Monitor;
use crate::config::values;
use crate::config::values::InvalidValue;
use crate::config::variables::*;

/// Returns whether a variable asks for the monitor to run: one that only turns something off does not.
pub(crate) fn apply(settings: &mut Monitor, environment: &mut Environment) -> bool {
    #[cfg(feature = "remote")]
    settings.apply_endpoint_variables(environment);
    #[cfg(not(feature = "remote"))]
    if environment.get(&HEAPLENS_LISTEN).is_some() {
        (environment.problems).push(Problem::NeedsRemote(HEAPLENS_LISTEN.name));
    }
    let env = environment;
    set(&mut settings.folder, &HEAPLENS_DIR, env)
        | set(&mut settings.interval, &HEAPLENS_INTERVAL, env)
        | set(&mut settings.max_disk, &HEAPLENS_MAX_DISK, env)
        | set(&mut settings.memory_limit, &HEAPLENS_MEMORY_LIMIT, env)
        | set(&mut settings.every, &HEAPLENS_SNAPSHOT_EVERY, env)
        | set(&mut settings.signal, &HEAPLENS_SNAPSHOT_ON_SIGNAL, env)
        | set(&mut settings.above, &HEAPLENS_SNAPSHOT_ABOVE, env)
        | set(&mut settings.share, &HEAPLENS_SNAPSHOT_AT_LIMIT, env)
        | set(&mut settings.at_peak, &HEAPLENS_SNAPSHOT_AT_PEAK, env)
        | set(&mut settings.at_exit, &HEAPLENS_SNAPSHOT_AT_EXIT, env)
        | set(&mut settings.on_failure, &HEAPLENS_SNAPSHOT_ON_FAILURE, env)
        | set(&mut settings.references, &HEAPLENS_SNAPSHOT_REFERENCES, env)
        | set(&mut settings.trend, &HEAPLENS_SNAPSHOT_TREND, env)
}

/// Returns whether the variable is set, and not to `off`, which is the default of each type.
fn set<T: Default + PartialEq>(
    setting: &mut impl From<T>,
    variable: &Variable<T>,
    environment: &mut Environment,
) -> bool {
    environment.get(variable).is_some_and(|value| {
        let is_on = value != T::default();
        *setting = value.into();
        is_on
    })
}

/// Checks what the program has set. A variable's range is checked when it is read.
pub(crate) fn check(settings: &Monitor) -> Result<(), InvalidValue> {
    settings.interval.map(values::check_period).transpose()?;
    settings.every.map(values::check_period).transpose()?;
    values::check_disk_limit(settings.max_disk)?;
    (settings.memory_limit.map(values::check_memory_limit)).transpose()?;
    settings.share.map(values::check_share).transpose()?;
    settings.signal.map(values::check_signal).transpose()?;
    match &settings.folder {
        Some(folder) if folder.as_os_str().is_empty() => Err(InvalidValue::EmptyFolder),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    struct Found {
        wants_monitor: bool,
        problems: Vec<String>,
    }

    fn applied(name: &str, value: &str) -> (Monitor, Found) {
        let mut settings = Monitor::new();
        let mut environment = Environment::new([(name.into(), value.into())]);
        let found = Found {
            wants_monitor: apply(&mut settings, &mut environment),
            problems: (environment.problems.iter().map(Problem::to_string)).collect(),
        };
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
        let limits = [
            "HEAPLENS_INTERVAL",
            "HEAPLENS_MAX_DISK",
            "HEAPLENS_MEMORY_LIMIT",
        ];
        let triggers = NAMES.iter().filter(|name| name.contains("_SNAPSHOT_"));
        let all = (limits.iter().chain(triggers)).flat_map(|&name| odd.map(|text| (name, text)));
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
        let rows = include_str!("../../../docs/configuration.md").lines();
        let mut listed = Vec::new();
        for row in rows.filter(|row| row.starts_with("| `HEAPLENS_")) {
            let cells: Vec<_> = row
                .split('|')
                .map(|cell| cell.trim_matches([' ', '`']))
                .collect();
            // This system may have no signals.
            if !cells[1].ends_with("SIGNAL") || cfg!(unix) {
                assert_eq!(applied(cells[1], cells[2]).1.problems, [""; 0]);
            }
            listed.push(cells[1]);
        }
        let mut read = NAMES.to_vec();
        read.sort_unstable();
        listed.sort_unstable();
        assert_eq!(listed, read);
    }
}
