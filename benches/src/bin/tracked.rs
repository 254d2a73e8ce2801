//! A workload under heaplens.

#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();

fn main() {
    workloads::subject::time_workload();
}
