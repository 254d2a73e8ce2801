//! A build script that passes on what cargo has told it of the toolchain.

fn main() {
    // A file that does not exist is never up to date.
    println!("cargo:rerun-if-changed=absent");
    for name in [
        "CARGO",
        "CARGO_CFG_TARGET_FEATURE",
        "CARGO_CFG_TARGET_OS",
        "CARGO_ENCODED_RUSTFLAGS",
        "RUSTC",
        "RUSTC_WRAPPER",
        "RUSTDOC",
        "RUSTUP_TOOLCHAIN",
        "TARGET",
    ] {
        let value = std::env::var(name).unwrap_or_default();
        println!("cargo:rustc-env={name}={value}");
    }
}
