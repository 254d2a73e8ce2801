//! Real cargo projects. They share our lock file and target folder, so that they share one build of
//! each dependency, and one of heaplens for those that have none.

mod accept;
mod answer;
mod faults;
mod order;
mod run;
mod symbolize;
mod test;
mod untouched;

use std::path::Path;
use std::process::{Command, Output};
use std::{env, fs};

use heaplens_tests::{Scratch, target_folder};

use crate::support::{heaplens, path_in};

const SHOP: &str = include_str!("../sources/shop.rs");

struct Project {
    folder: Scratch,
}

impl Project {
    /// No two tests may use one `name`. In `sections`, `HEAPLENS` stands for the dependency.
    fn new(name: &str, sections: &str, files: &[(&str, &str)]) -> Self {
        let repository = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
        let dependency = format!("heaplens.path = {:?}", repository.join("tracker"));
        let sections = sections.replace("HEAPLENS", &dependency);
        let manifest =
            format!("[package]\nname = {name:?}\nedition = '2024'\n{sections}\n[workspace]");
        let lock = fs::read_to_string(repository.join("Cargo.lock")).unwrap();
        let project = Self {
            folder: Scratch::create(),
        };
        for (name, text) in [("Cargo.toml", &*manifest), ("Cargo.lock", &lock)] {
            project.write(name, text);
        }
        files
            .iter()
            .for_each(|(name, text)| project.write(name, text));
        project
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn path(&self, name: &str) -> String {
        path_in(&self.folder, name)
    }

    fn command(&self, line: &str) -> Command {
        let words: Vec<_> = line.split(' ').collect();
        self.set_up(heaplens(&words))
    }

    fn cargo(&self, line: &str) -> Command {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(line.split(' '));
        self.set_up(cargo)
    }

    fn set_up(&self, mut command: Command) -> Command {
        for (name, _) in env::vars_os() {
            if name.to_string_lossy().starts_with("NEXTEST") {
                command.env_remove(name);
            }
        }
        command.current_dir(&*self.folder);
        command.env("CARGO_TARGET_DIR", target_folder());
        command.env("HEAPLENS_CACHE_DIR", target_folder().join("heaplens-cache"));
        command.envs([("RUST_BACKTRACE", "0"), ("CARGO_TERM_COLOR", "never")]);
        command
    }

    /// No timeout: a cold build may take any time.
    fn run(&self, line: &str) -> Output {
        self.command(line).output().unwrap()
    }

    /// The paths in one of its folders that end so.
    fn files(&self, folder: &str, end: &str) -> Vec<String> {
        let entries = fs::read_dir(self.folder.join(folder)).unwrap();
        let paths = entries.map(|entry| entry.unwrap().path().display().to_string());
        paths.filter(|path| path.ends_with(end)).collect()
    }
}

/// The names of the tests that have failed on memory, in order.
fn failed_tests(summary: &serde_json::Value) -> Vec<&str> {
    let failures = summary["failures"].as_array().unwrap().iter();
    let mut names: Vec<_> = failures
        .map(|failure| failure["test"].as_str().unwrap())
        .collect();
    names.sort();
    names
}
