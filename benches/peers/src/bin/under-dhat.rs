//! A workload under dhat, with its default of 10 frames a stack.

#[global_allocator]
static ALLOC: dhat::Alloc = dhat::Alloc;

fn main() {
    // Never dropped, because that writes a report.
    let _profiler = std::mem::ManuallyDrop::new(dhat::Profiler::new_heap());
    workloads::subject::time_workload();
}
