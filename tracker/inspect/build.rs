//! Tells the crate whether a sanitizer is on, since `cfg(sanitize)` is unstable.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var_os("CARGO_CFG_SANITIZE").is_some() {
        println!("cargo::rustc-cfg=heaplens_sanitized");
    }
}
