//! A workload under heapscope, which needs frame pointers.

#[global_allocator]
static ALLOC: heapscope::Alloc = heapscope::Alloc::system();

fn main() -> Result<(), heapscope::StartError> {
    let _profiler = heapscope::Profiler::builder().no_output().build()?;
    workloads::subject::time_workload();
    Ok(())
}
