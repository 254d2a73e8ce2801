//! A workload under heaplens.

#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();

fn main() {
    if std::env::var_os("START_PAUSED").is_some() {
        heaplens::pause();
    }
    workloads::subject::time_workload();
}
