//! The service, and the bug behind each kind of growth.

use std::collections::VecDeque;
use std::fs::File;
use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use crate::driver::REQUESTS_PER_SECOND;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Steady,
    Cache,
    Load,
    ThreadLeak,
    HandleLeak,
    HeapLeak,
    NativeLeak,
    MappingLeak,
    Fragmentation,
}

pub const KINDS: [(&str, Kind); 9] = [
    ("steady", Kind::Steady),
    ("cache", Kind::Cache),
    ("load", Kind::Load),
    ("thread-leak", Kind::ThreadLeak),
    ("handle-leak", Kind::HandleLeak),
    ("heap-leak", Kind::HeapLeak),
    ("native-leak", Kind::NativeLeak),
    ("mapping-leak", Kind::MappingLeak),
    ("fragmentation", Kind::Fragmentation),
];

const TOKEN_BYTES: usize = 16;

pub struct Service {
    kind: Kind,
    /// The length of the run, to which the cache and the sessions are scaled.
    length: Duration,
    pages: VecDeque<Vec<u8>>,
    sessions: VecDeque<(Instant, Vec<u8>)>,
    audit_log: Vec<String>,
    tokens: VecDeque<Vec<u8>>,
}

impl Service {
    pub fn new(kind: Kind, length: Duration) -> Self {
        let tokens = if kind == Kind::Fragmentation {
            10_000
        } else {
            0
        };
        Self {
            kind,
            length,
            pages: VecDeque::new(),
            sessions: VecDeque::new(),
            audit_log: Vec::new(),
            tokens: (0..tokens).map(|_| vec![0; TOKEN_BYTES]).collect(),
        }
    }

    pub fn handle(&mut self, request: u64) {
        black_box(format!("response to request {request}"));
        match self.kind {
            Kind::Cache => self.cache_page(),
            Kind::Load => self.open_session(),
            Kind::ThreadLeak if request.is_multiple_of(20) => start_watcher(),
            Kind::HandleLeak if request.is_multiple_of(8) => open_settings(),
            Kind::HeapLeak => self.audit(request),
            Kind::NativeLeak => call_c_library(),
            Kind::MappingLeak if request.is_multiple_of(4) => map_scratch_space(),
            Kind::Fragmentation if request.is_multiple_of(8) => self.replace_tokens(),
            _ => {}
        }
    }

    /// Holds 10 MB, and is full after three tenths of the run.
    fn cache_page(&mut self) {
        let capacity =
            (self.length.as_secs_f64() * REQUESTS_PER_SECOND * 0.3).clamp(1.0, 1e6) as usize;
        if self.pages.len() == capacity {
            self.pages.pop_front();
        }
        self.pages.push_back(vec![1; 10_000_000 / capacity]);
    }

    /// Sessions expire, so their number follows the rate of requests.
    fn open_session(&mut self) {
        let lifetime = self.length / 30;
        self.sessions
            .retain(|(opened, _)| opened.elapsed() < lifetime);
        let bytes = 20_000.0 / lifetime.as_secs_f64().max(0.1);
        self.sessions
            .push_back((Instant::now(), vec![1; bytes as usize]));
    }

    /// Nothing ever trims the log.
    fn audit(&mut self, request: u64) {
        self.audit_log
            .push(format!("request {request};").repeat(150));
    }

    /// Each token is what is left of a read buffer after `shrink_to_fit`. It stays where the buffer
    /// began, and the hole behind it is just too small for the next buffer.
    fn replace_tokens(&mut self) {
        for mut buffer in [(); 8].map(|()| vec![1; 16 << 10]) {
            buffer.truncate(TOKEN_BYTES);
            buffer.shrink_to_fit();
            self.tokens.pop_front();
            self.tokens.push_back(buffer);
        }
    }
}

/// It waits for something that never comes. Past the system's limit there are no more.
fn start_watcher() {
    let _ = thread::Builder::new().spawn(|| {
        loop {
            thread::park();
        }
    });
}

fn open_settings() {
    std::mem::forget(std::env::current_exe().and_then(File::open).ok());
}

/// As a C function whose result the caller was meant to free.
fn call_c_library() {
    // SAFETY: the block is written within its size.
    unsafe {
        let block = black_box(libc::malloc(4000));
        if !block.is_null() {
            block.write_bytes(1, 4000);
        }
    }
}

#[cfg(unix)]
fn map_scratch_space() {
    let (protection, flags) = (
        libc::PROT_READ | libc::PROT_WRITE,
        libc::MAP_PRIVATE | libc::MAP_ANON,
    );
    // SAFETY: a new mapping overlaps nothing, and is written within its size.
    unsafe {
        let space = libc::mmap(std::ptr::null_mut(), 64 << 10, protection, flags, -1, 0);
        if space != libc::MAP_FAILED {
            space.write_bytes(1, 64 << 10);
        }
    }
}

#[cfg(not(unix))]
fn map_scratch_space() {
    eprintln!("mapping-leak needs Unix");
    std::process::exit(2);
}
