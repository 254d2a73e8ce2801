//! The values of our variables. Nothing here may run inside the allocator.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// A value from an environment file can come with its quotes and line ending.
pub fn unquoted(value: &str) -> &str {
    let value = value.trim();
    let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or(inside('\'')).map_or(value, str::trim)
}

pub fn unquoted_path(value: &OsStr) -> &Path {
    value
        .to_str()
        .map_or(value.as_ref(), |it| unquoted(it).as_ref())
}

pub fn as_switch(text: &str) -> Option<bool> {
    match &*text.to_ascii_lowercase() {
        "on" | "1" | "true" | "yes" => Some(true),
        "off" | "0" | "false" | "no" => Some(false),
        _ => None,
    }
}

/// `None` if the variable is unset or empty.
pub fn path(name: &str) -> Option<PathBuf> {
    Some(unquoted_path(&env::var_os(name)?).to_owned()).filter(|it| !it.as_os_str().is_empty())
}

/// `None` if the variable is unset or empty. The error is its value, which is neither on nor off.
pub fn switch(name: &str) -> Result<Option<bool>, String> {
    let value = env::var_os(name).unwrap_or_default();
    match unquoted(&value.to_string_lossy()) {
        "" => Ok(None),
        text => as_switch(text).map(Some).ok_or_else(|| text.to_owned()),
    }
}
