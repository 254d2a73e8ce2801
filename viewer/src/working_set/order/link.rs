//! Links the program again, and says how to make that last.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::cargo::{Arguments, CANNOT_RUN, cargo};
use crate::output::{self, shown};
use crate::working_set::launch::Launch;

/// It keeps the symbols of a program whose profile strips them, and moves nothing.
const WITH_SYMBOLS: &str = "-Cstrip=none";

pub fn with_symbols(launch: &Launch, arguments: &Arguments) -> Result<()> {
    let has_built = rebuild(launch, arguments, &[])?;
    ensure!(has_built, "cannot build {} with its symbols", launch.name());
    Ok(())
}

/// `ordering` is the text of an ordering file, and `folder` is ours.
pub fn in_order(
    launch: &Launch,
    arguments: &Arguments,
    ordering: &str,
    folder: &Path,
) -> Result<()> {
    // Cargo links again when a flag changes, but not when a file that it names does.
    let mut hasher = DefaultHasher::new();
    ordering.hash(&mut hasher);
    let copy = std::path::absolute(folder.join(format!("{:016x}.order", hasher.finish())))?;
    output::create_folder(folder)?;
    output::write(&copy, ordering)?;
    ensure!(
        rebuild(launch, arguments, &flags(&copy)?)?,
        needs_lld("has failed")
    );
    Ok(())
}

pub fn needs_lld(what: &str) -> String {
    format!(
        "the link with the ordering file {what}. It takes lld: install that, and add \
         `-Clink-arg=-fuse-ld=lld` to the rustflags"
    )
}

/// Builds only the program's own crate, into its usual place.
fn rebuild(launch: &Launch, arguments: &Arguments, flags: &[String]) -> Result<bool> {
    let mut rustc = cargo("rustc");
    rustc.args(arguments.select(&["--package", "--bin", "--message-format"], false));
    let [package, version] = ["CARGO_PKG_NAME", "CARGO_PKG_VERSION"]
        .map(|name| launch.variable(name).unwrap_or_default());
    let spec = OsString::from_iter([package, "@".as_ref(), version]);
    rustc.arg("--package").arg(spec);
    if !arguments.has(&["--example"]) {
        rustc.arg("--bin").args(launch.path().file_name());
    }
    rustc.args(["--", WITH_SYMBOLS]).args(flags);
    let rustc = rustc
        .stdin(std::process::Stdio::null())
        .stdout(std::io::stderr());
    Ok(rustc.status().context(CANNOT_RUN)?.success())
}

/// The flags also reach build scripts, which have none of the symbols and link in other folders.
fn flags(file: &Path) -> Result<Vec<String>> {
    let file = std::path::absolute(file)?;
    let not_text = || format!("cargo cannot name {}: it is not UTF-8", shown(&file));
    let option = format!(
        "--symbol-ordering-file={}",
        file.to_str().with_context(not_text)?
    );
    let mut words = match option.contains(',') {
        true => vec!["-Xlinker".into(), option],
        false => vec![format!("-Wl,{option}")],
    };
    words.push("-Wl,--no-warn-symbol-ordering".into());
    Ok(words
        .iter()
        .map(|word| format!("-Clink-arg={word}"))
        .collect())
}

/// The lines for `.cargo/config.toml`.
pub fn configuration(file: &Path) -> Result<String> {
    // JSON's strings are TOML's too.
    let quoted = flags(file)?
        .into_iter()
        .map(|flag| serde_json::Value::from(flag).to_string());
    let list = quoted.collect::<Vec<_>>().join(", ");
    Ok(format!(
        "[target.'cfg(target_os = \"linux\")']\nrustflags = [{list}]"
    ))
}
