//! Builds the measured programs and runs them, each run in a fresh process.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use workloads::subject::Sample;

use crate::Result;
use crate::options::Options;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Profile {
    Release,
    Dev,
}

impl Profile {
    pub const ALL: [Self; 2] = [Self::Release, Self::Dev];

    pub fn name(self) -> &'static str {
        match self {
            Self::Release => "release",
            Self::Dev => "dev",
        }
    }

    fn folder(self) -> &'static str {
        match self {
            Self::Release => "release",
            Self::Dev => "debug",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Program {
    Untracked,
    Heaplens,
    TimedSnapshot,
    TimedReferences,
    Paused,
    Sampled,
    SamplingError,
    MarksTracked,
    MarksUntracked,
    ThreadsTracked,
    ThreadsUntracked,
    Heapscope,
    Heaptrack,
    Dhat,
    LeakSanitizer,
    Jemalloc,
    JemallocSampled,
}

impl Program {
    /// The profilers that are compared.
    pub const TOOLS: [Self; 5] = [
        Self::Heaplens,
        Self::LeakSanitizer,
        Self::Heapscope,
        Self::Heaptrack,
        Self::Dhat,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Untracked => "System",
            Self::Heaplens => "heaplens",
            Self::TimedSnapshot => "heaplens snapshot",
            Self::TimedReferences => "heaplens references",
            Self::Paused => "heaplens paused",
            Self::Sampled => "heaplens sampling",
            Self::SamplingError => "heaplens sampling error",
            Self::MarksTracked => "marks with a tracker",
            Self::MarksUntracked => "marks without a tracker",
            Self::ThreadsTracked => "threads with a tracker",
            Self::ThreadsUntracked => "threads without a tracker",
            Self::Heapscope => "heapscope",
            Self::Heaptrack => "heaptrack",
            Self::Dhat => "dhat",
            Self::LeakSanitizer => "LeakSanitizer",
            Self::Jemalloc => "jemalloc",
            Self::JemallocSampled => "jemalloc's profiler",
        }
    }

    pub fn is_available(self) -> bool {
        if self == Self::Heaptrack {
            return Command::new("heaptrack").arg("--version").output().is_ok();
        }
        self.preloaded().is_none_or(|library| {
            let found = Command::new("cc")
                .arg(format!("-print-file-name={library}"))
                .output();
            found.is_ok_and(|found| found.stdout.starts_with(b"/"))
        })
    }

    /// The system's library that takes the place of `malloc`.
    fn preloaded(self) -> Option<&'static str> {
        match self {
            Self::LeakSanitizer => Some("liblsan.so.0"),
            Self::Jemalloc | Self::JemallocSampled => Some("libjemalloc.so.2"),
            _ => None,
        }
    }

    fn binary(self) -> &'static str {
        match self {
            Self::Untracked | Self::Heaptrack | Self::Jemalloc | Self::JemallocSampled => {
                "untracked"
            }
            Self::Heaplens | Self::Paused | Self::Sampled => "tracked",
            Self::SamplingError => "sampling-error",
            Self::MarksTracked => "marks-tracked",
            Self::MarksUntracked => "marks-untracked",
            Self::ThreadsTracked => "threads-tracked",
            Self::ThreadsUntracked => "threads-untracked",
            Self::TimedSnapshot => "timed-snapshot",
            Self::TimedReferences => "timed-references",
            Self::Heapscope => "under-heapscope",
            Self::Dhat => "under-dhat",
            Self::LeakSanitizer => "under-lsan",
        }
    }
}

/// The built executables.
pub struct Programs {
    executables: HashMap<(Program, Profile), PathBuf>,
    target: PathBuf,
}

impl Programs {
    pub fn build(options: &Options) -> Result<Self> {
        let this_program = env::current_exe()?;
        let target = this_program.ancestors().nth(2).ok_or("no target folder")?;
        let mut executables = HashMap::new();
        for program in options.measures.iter().flat_map(|m| (m.programs)(options)) {
            for &profile in &options.profiles {
                executables.insert((program, profile), build(program, profile, target)?);
            }
        }
        Ok(Self {
            executables,
            target: target.into(),
        })
    }

    pub fn target(&self) -> &Path {
        &self.target
    }

    pub fn run(
        &self,
        program: Program,
        profile: Profile,
        workload: &str,
        rounds: usize,
    ) -> Result<Sample> {
        let executable = &self.executables[&(program, profile)];
        let mut command = Command::new(executable);
        if program == Program::Heaptrack {
            command = Command::new("heaptrack");
            command
                .arg("--output")
                .arg(self.target.join("heaptrack"))
                .arg(executable);
            // With a display, heaptrack would open its viewer and wait for it.
            command.env_remove("DISPLAY").env_remove("WAYLAND_DISPLAY");
        }
        command.envs(match program {
            Program::Paused => Some(("START_PAUSED", "1")),
            Program::Sampled => Some(("HEAPLENS_SAMPLE", "512 KiB")),
            Program::LeakSanitizer => Some(("LSAN_OPTIONS", "leak_check_at_exit=0")),
            // The same interval. It aborts if it was built without its profiler.
            Program::JemallocSampled => {
                Some(("MALLOC_CONF", "abort_conf:true,prof:true,lg_prof_sample:19"))
            }
            _ => None,
        });
        command.envs(program.preloaded().map(|library| ("LD_PRELOAD", library)));
        let output = command.args([workload, &rounds.to_string()]).output()?;
        match Sample::find(&String::from_utf8_lossy(&output.stdout)) {
            Some(sample) if output.status.success() => Ok(sample),
            _ => {
                let errors = String::from_utf8_lossy(&output.stderr);
                Err(format!("{command:?} failed ({})\n{errors}", output.status).into())
            }
        }
    }
}

fn build(program: Program, profile: Profile, target: &Path) -> Result<PathBuf> {
    eprintln!("building {} ({})", program.name(), profile.name());
    let benches = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut target = target.to_path_buf();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "build",
        "--quiet",
        "--profile",
        profile.name(),
        "--bin",
        program.binary(),
    ]);
    if matches!(
        program,
        Program::Dhat | Program::Heapscope | Program::LeakSanitizer
    ) {
        seed_lock_file(benches)?;
        cargo.current_dir(benches.join("peers"));
        cargo.arg("--ignore-rust-version");
        if program.preloaded().is_none() {
            cargo.args(["--features", program.name()]);
        }
    } else {
        cargo.current_dir(benches);
    }
    if matches!(program, Program::Heapscope | Program::LeakSanitizer) {
        cargo.env("RUSTFLAGS", "-C force-frame-pointers=yes");
        target.push("frame-pointers");
    }
    if !cargo.arg("--target-dir").arg(&target).status()?.success() {
        return Err(format!("could not build {}", program.name()).into());
    }
    Ok(target.join(profile.folder()).join(program.binary()))
}

fn seed_lock_file(benches: &Path) -> Result<()> {
    let (main, peers) = (
        benches.join("../Cargo.lock"),
        benches.join("peers/Cargo.lock"),
    );
    if !peers.exists() || peers.metadata()?.modified()? < main.metadata()?.modified()? {
        fs::write(peers, fs::read(main)?)?;
    }
    Ok(())
}
