//! A workload for LeakSanitizer, whose library is preloaded.

/// That library sets itself up at the first `malloc`, and crashes if std calls `signal` before.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = allocate;

extern "C" fn allocate() {
    std::hint::black_box(Box::new(0u8));
}

fn main() {
    workloads::subject::time_workload();
}
