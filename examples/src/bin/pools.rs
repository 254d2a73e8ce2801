//! Three kinds of custom allocator and C's `malloc`, each tracked at its origin.
//!
//! `pools [FOLDER]` prints what a hundred requests left behind, and saves snapshots in the folder.
//! `audit` keeps buffers that `answer` was the first to use, and is the one that is blamed.

use std::cell::RefCell;
use std::path::PathBuf;

use bumpalo::Bump;
use bytes::BytesMut;
use heaplens::{Capture, Heap, HeapBlock};

#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();

heaplens::track_native!();

/// A pool of our own, marked by hand because its buffers are of another crate's type.
#[derive(Default)]
struct Frames(RefCell<Vec<BytesMut>>);

static FRAMES: Heap = Heap::named("frames");

impl Frames {
    #[heaplens::allocator]
    fn take(&self) -> BytesMut {
        let cached = self.0.borrow_mut().pop();
        let frame = cached.unwrap_or_else(|| BytesMut::with_capacity(4096));
        FRAMES.allocated(frame.as_ptr(), frame.capacity());
        frame
    }

    fn give(&self, mut frame: BytesMut) {
        FRAMES.freed(frame.as_ptr());
        frame.clear();
        self.0.borrow_mut().push(frame);
    }
}

/// A guard around that of `object_pool`, which puts the line back once our `drop` has run.
struct Line<'a>(object_pool::Reusable<'a, String>);

impl HeapBlock for Line<'_> {
    fn extent(&self) -> Option<(*const u8, usize)> {
        self.0.extent()
    }
}

impl Drop for Line<'_> {
    #[heaplens::deallocator(heap = "lines")]
    fn drop(&mut self) {
        self.0.clear();
    }
}

#[heaplens::allocator(heap = "lines")]
fn line(pool: &object_pool::Pool<String>) -> Line<'_> {
    Line(pool.pull(|| String::with_capacity(200)))
}

/// An arena that lives for one request.
#[derive(Default)]
struct Scratch(Bump);

impl Scratch {
    #[heaplens::allocator(heap = "scratch")]
    fn copy(&self, text: &str) -> &str {
        self.0.alloc_str(text)
    }

    fn reset(&mut self) {
        static SCRATCH: Heap = Heap::named("scratch");
        for chunk in self.0.iter_allocated_chunks() {
            SCRATCH.freed_within(chunk.as_ptr().cast(), chunk.len());
        }
        self.0.reset();
    }
}

struct Server {
    frames: Frames,
    lines: object_pool::Pool<String>,
    scratch: Scratch,
    audited: Vec<BytesMut>,
}

impl Server {
    fn serve(&mut self, requests: usize) {
        for number in 0..requests {
            self.answer("GET /orders");
            if number % 10 == 0 {
                self.audit("GET /orders");
            }
        }
    }

    fn answer(&mut self, request: &str) {
        let (mut frame, mut line) = (self.frames.take(), line(&self.lines));
        request
            .split(' ')
            .for_each(|word| line.0.push_str(self.scratch.copy(word)));
        frame.extend_from_slice(line.0.as_bytes());
        self.frames.give(frame);
        self.scratch.reset();
    }

    fn audit(&mut self, request: &str) {
        let mut frame = self.frames.take(); // This is what leaks.
        frame.extend_from_slice(request.as_bytes());
        self.audited.push(frame);
        // SAFETY: the string ends in a zero. No one frees the copy.
        std::hint::black_box(unsafe { libc::strdup(c"audited".as_ptr()) });
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut server = Server {
        frames: Frames::default(),
        lines: object_pool::Pool::new(0, String::new),
        scratch: Scratch::default(),
        audited: Vec::with_capacity(100),
    };
    let take = |label| match Capture::new().label(label).references(true).take() {
        Err(error) if error.is_unavailable() => Capture::new().label(label).take(),
        taken => taken,
    };
    server.serve(10);
    let before = take("warm")?;
    server.serve(100);
    let after = take("after 100 requests")?;

    println!("{}\n", after.diff(&before));
    for heap in after.heaps() {
        let (used, cached) = (heap.used_bytes(), heap.cached_bytes());
        println!("heap {}: {used} B used, {cached} B cached", heap.name());
    }
    if let Some(folder) = std::env::args_os().nth(1).map(PathBuf::from) {
        std::fs::create_dir_all(&folder)?;
        before.save(folder.join("before.heaplens"))?;
        after.save(folder.join("after.heaplens"))?;
    }
    Ok(())
}
