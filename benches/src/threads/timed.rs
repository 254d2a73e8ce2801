//! Threads that allocate, meet at a barrier and end. Takes `plain|scoped THREADS`, and prints the
//! processor time of the whole process.

use std::hint::black_box;
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use workloads::subject::Sample;

const STACK_BYTES: usize = 64 << 10;

/// `scope` runs its argument in a scope, if the program has those.
pub fn main(scope: fn(&dyn Fn() -> u64) -> u64) {
    let arguments: Vec<_> = std::env::args().collect();
    let threads = arguments[2].parse().unwrap();
    // The tracker's start-up is no thread's cost.
    black_box(vec![0u8; 100]);
    let before = processor_time();
    let checksum = match arguments[1].as_str() {
        "scoped" => scope(&|| meet(threads)),
        _ => meet(threads),
    };
    let sample = Sample {
        elapsed: processor_time() - before,
        ..Sample::since(Instant::now(), checksum)
    };
    println!("{sample}");
}

fn meet(threads: usize) -> u64 {
    let barrier = Barrier::new(threads);
    let work = || {
        let blocks = black_box(
            (1..=10)
                .map(|step| vec![0u8; step * 16])
                .collect::<Vec<_>>(),
        );
        barrier.wait();
        blocks.len() as u64
    };
    thread::scope(|scope| {
        let spawn = |_| {
            let builder = thread::Builder::new().stack_size(STACK_BYTES);
            builder.spawn_scoped(scope, work).unwrap_or_else(|cause| {
                // A panic would wait for those at the barrier.
                eprintln!("cannot start {threads} threads: {cause}");
                std::process::exit(2)
            })
        };
        let handles: Vec<_> = (0..threads).map(spawn).collect();
        handles
            .into_iter()
            .map(|handle| handle.join().unwrap())
            .sum()
    })
}

#[cfg(unix)]
fn processor_time() -> Duration {
    // SAFETY: zeros are a valid time, and it is writable.
    let time = unsafe {
        let mut time = std::mem::zeroed();
        libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &raw mut time);
        time
    };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[cfg(not(unix))]
fn processor_time() -> Duration {
    panic!("measuring processor time needs Unix")
}
