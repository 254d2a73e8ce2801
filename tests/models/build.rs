//! Chooses the parts of the recorder that loom can follow.

fn main() {
    println!("cargo::rustc-cfg=heaplens_portable");
    println!("cargo::rustc-cfg=heaplens_std_atomics");
    println!("cargo::rustc-cfg=heaplens_two_shards");
    println!("cargo::rerun-if-changed=build.rs");
}
