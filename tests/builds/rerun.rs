//! A failure's evidence and `rerun:` line, wherever cargo builds and however it was asked to.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::{env, fs};

use heaplens_tests::{Linkage, Scratch, fixture, outcome, run};

const WORKSPACE: &str = "[workspace]\nresolver = '3'\nmembers = ['shop', 'planter']\n\
                         [profile.quick]\ninherits = 'dev'";
const SHOP: &str = "[package]\nname = 'shop'\nedition = '2024'\n[features]\nplant = []";
const PLANTER: &str = "[package]\nname = 'planter'\nedition = '2024'\n\
                       [dependencies]\nshop = { path = '../shop', features = ['plant'] }";
const LIBRARY: &str = r#"pub fn order() {
    if cfg!(feature = "plant") { std::mem::forget(std::hint::black_box(vec![0u8; 100])) }
}"#;

struct Workspace(Scratch);

impl Workspace {
    fn new(config: &str) -> Self {
        let workspace = Self(Scratch::create());
        let tests = fs::read_to_string(fixture("rerun.rs")).unwrap();
        for (name, text) in [
            (".cargo/config.toml", config),
            ("Cargo.toml", WORKSPACE),
            ("shop/Cargo.toml", SHOP),
            ("shop/src/lib.rs", LIBRARY),
            ("shop/tests/many-orders.rs", &tests),
            ("planter/Cargo.toml", PLANTER),
            ("planter/src/lib.rs", ""),
        ] {
            let path = workspace.0.join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        workspace
    }

    fn shell(&self, line: &str) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-c", line]).current_dir(&*self.0);
        let inherited = [
            "NEXTEST",
            "CARGO_BUILD_",
            "CARGO_TARGET_DIR",
            "CARGO_UNSTABLE_",
        ];
        for (name, _) in env::vars_os() {
            if inherited
                .iter()
                .any(|prefix| name.to_string_lossy().starts_with(prefix))
            {
                shell.env_remove(name);
            }
        }
        // As a dependency, heaplens would be built again for each folder and profile.
        shell.env("CARGO_ENCODED_RUSTFLAGS", Linkage::Dev.flags().join("\x1f"));
        // The first lets a stable cargo take `-Z`.
        shell.envs([("RUSTC_BOOTSTRAP", "1"), ("RUST_BACKTRACE", "0")]);
        shell.env("CARGO_TERM_COLOR", "never");
        shell
    }

    /// Runs `line` and then the command of the test `order`, which it returns. Both must leave
    /// their evidence below `target_folder`.
    #[track_caller]
    fn fail_twice(&self, line: &str, target_folder: &str) -> String {
        let evidence = self.0.join(target_folder).join("heaplens");
        let fail = |line: &str, tally: &str| {
            let (_, output) = outcome(&mut self.shell(line));
            println!("$ {line}\n{output}");
            assert!(output.contains(tally));
            assert!(evidence.join("shop/many-orders/order/failure.txt").exists());
            fs::remove_dir_all(&evidence).unwrap();
            let mut commands = output
                .lines()
                .filter_map(|line| line.strip_prefix("rerun:"));
            let command =
                commands.find(|line| line.contains("--exact order") && !line.contains("again"));
            (command.unwrap().trim().to_owned(), output)
        };
        let (command, _) = fail(line, "0 passed; 2 failed");
        let (same, output) = fail(&command, "0 passed; 1 failed");
        assert_eq!(same, command);
        assert!(!output.contains("Compiling"), "it is another build");
        command
    }

    /// The name of the folder in which a run with these options keeps its baselines.
    fn profile_of_baselines(&self, options: &str) -> String {
        let line = format!("cargo test {options} --test many-orders -- --ignored");
        run(self.shell(&line).env("HEAPLENS_UPDATE_BASELINES", "1"));
        let mut folder = self.0.join("shop/heaplens-baselines");
        for _platform_and_profile in 0..2 {
            folder = folder.read_dir().unwrap().next().unwrap().unwrap().path();
        }
        assert!(folder.join("many_orders/measured.txt").exists());
        folder.file_name().unwrap().display().to_string()
    }
}

#[test]
fn with_a_build_folder_the_evidence_is_in_the_target_folder() {
    let workspace = Workspace::new("[build]\ntarget-dir = 'results'\nbuild-dir = 'builds'");
    let options = format!(
        "--features plant --profile quick --target {}",
        env!("TARGET")
    );
    let line = format!("cd shop && cargo test {options} order");
    let command = workspace.fail_twice(&line, "results");
    let expected = format!(" test -p shop --test many-orders {options} -- --exact order");
    assert!(command.ends_with(&expected), "{command}");
    assert!(!workspace.0.join("builds/heaplens").exists());
    let options = format!("-p shop {options}");
    assert_eq!(workspace.profile_of_baselines(&options), "quick");
}

#[test]
fn the_new_layout_changes_neither_evidence_nor_baselines() {
    let workspace = Workspace::new("");
    // A cargo that no longer knows the flag has no other layout.
    let is_optional = run(&mut workspace.shell("cargo -Z help")).contains("build-dir-new-layout");
    let flag = if is_optional {
        "-Zbuild-dir-new-layout"
    } else {
        ""
    };
    let options = format!("{flag} -p shop -F plant --profile=quick --target-dir 'my results'");
    workspace.fail_twice(&format!("cargo test {options}"), "my results");
    assert!(!workspace.0.join("my results/quick/deps").exists());
    assert_eq!(workspace.profile_of_baselines(&options), "quick");
}

#[test]
fn a_feature_that_another_package_turns_on_stays_on() {
    Workspace::new("").fail_twice("cargo test", "target");
}

#[test]
fn cargo_is_asked_once_and_only_after_a_failure() {
    let workspace = Workspace::new("[alias]\nplanted = 'test -p shop -F plant'");
    let (spy, log) = (workspace.0.join("spy"), workspace.0.join("log"));
    let script = format!(
        "#!/bin/sh\necho $1 >>{log:?}\nexec {:?} \"$@\"",
        env!("CARGO")
    );
    fs::write(&spy, script).unwrap();
    fs::set_permissions(&spy, fs::Permissions::from_mode(0o755)).unwrap();
    let runner = format!(
        "target.{}.runner = ['env', 'CARGO={}']",
        env!("TARGET"),
        spy.display()
    );
    let with_spy =
        |line| workspace.shell(&format!("{line} --test many-orders --config {runner:?}"));

    assert!(run(&mut with_spy("cargo test -p shop")).contains("2 passed"));
    assert!(!log.exists());
    let (_, output) = outcome(&mut with_spy("cargo planted"));
    assert_eq!(fs::read_to_string(log).unwrap(), "metadata\n", "{output}");
    // An alias hides its options.
    let end = " -p shop --test many-orders -- --exact order  # add the features that you used\n";
    assert!(
        output.contains(end) && output.contains("2 failed"),
        "{output}"
    );
}
