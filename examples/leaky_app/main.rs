//! A small service with the kind of growth that you name:
//!
//! ```text
//! HEAPLENS_DIR=runs leaky_app heap-leak --seconds 10
//! cargo heaplens diagnose runs
//! ```
//!
//! heaplens is told nothing but how many requests were served.

mod driver;
mod service;

#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();

fn main() -> std::process::ExitCode {
    driver::run()
}
