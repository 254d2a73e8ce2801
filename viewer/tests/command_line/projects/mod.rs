//! Real cargo projects. They share our lock file and target folder, so that they share one
//! plain dev build of heaplens with the other tests that make projects.

mod answer;
mod faults;
mod order;
mod run;
mod symbolize;
mod test;

use std::path::Path;
use std::process::{Command, Output};
use std::{env, fs};

use heaplens_tests::{Scratch, target_folder};

use crate::support::{heaplens, path_in};

const SHOP: &str = include_str!("../sources/shop.rs");
/// Undoes the command's own settings, whose build takes minutes.
const PLAIN_BUILD: [&str; 2] = [
    "--config=profile.dev.package.heaplens.opt-level=0",
    "--config=profile.dev.package.heaplens.incremental=true",
];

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
        let mut words: Vec<_> = line.split(' ').collect();
        if let Some(at) = words
            .iter()
            .position(|word| matches!(*word, "run" | "test" | "faults"))
        {
            words.splice(at + 1..at + 1, PLAIN_BUILD);
        }
        self.exact_command(&words)
    }

    fn exact_command(&self, words: &[&str]) -> Command {
        let mut command = heaplens(words);
        for (name, _) in env::vars_os() {
            if name.to_string_lossy().starts_with("NEXTEST") {
                command.env_remove(name);
            }
        }
        command.current_dir(&*self.folder);
        command.env("CARGO_TARGET_DIR", target_folder());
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
