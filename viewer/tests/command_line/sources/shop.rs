//! Usage: `shop leak|idle SECONDS [CODE] [WORDS]...`

use std::hint::black_box;
use std::time::{Duration, Instant};
use std::{env, mem, process, thread};

#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();

struct Receipt([u8; 50_000]);

#[inline(never)]
fn keep_receipt() {
    mem::forget(black_box(Box::new(Receipt([1; 50_000])))); // The leaking line.
}

fn main() {
    let words = Vec::from_iter(env::args().skip(1));
    keep_receipt();
    println!(
        "open with {words:?} and discounts {}",
        cfg!(feature = "discounts")
    );
    let end = Instant::now() + Duration::from_secs(words[1].parse().unwrap());
    while Instant::now() < end {
        if words[0] == "leak" {
            keep_receipt();
        }
        thread::sleep(Duration::from_millis(10));
    }
    process::exit(words.get(2).map_or(0, |code| code.parse().unwrap()));
}
