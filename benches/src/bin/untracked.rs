//! A workload on the system allocator: the baseline, and the program that heaptrack runs.

fn main() {
    workloads::subject::time_workload();
}
