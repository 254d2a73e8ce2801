//! `cargo heaplens`

fn main() -> std::process::ExitCode {
    cargo_heaplens::run()
}
