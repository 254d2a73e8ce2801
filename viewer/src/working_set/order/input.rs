//! Gives each run of the program the same standard input.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread;

const PIECE_BYTES: usize = 64 << 10;

pub enum Input {
    /// A terminal, a socket or a device.
    Inherited,
    /// Each run starts at this position.
    File(File, u64),
    Pipe(Arc<Replay>),
}

/// What has come through a pipe. It may never end, so a piece is read when a run first wants it.
#[derive(Default)]
pub struct Replay(Mutex<Vec<Arc<OnceLock<Vec<u8>>>>>);

impl Input {
    pub fn new() -> io::Result<Self> {
        let mut file = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let kind = file.metadata()?.file_type();
        Ok(if kind.is_file() {
            let position = file.stream_position()?;
            Self::File(file, position)
        } else if kind.is_fifo() {
            Self::Pipe(Arc::default())
        } else {
            Self::Inherited
        })
    }

    pub fn spawn(&mut self, mut command: Command) -> io::Result<Child> {
        match self {
            Self::Inherited => {}
            Self::File(file, position) => _ = file.seek(SeekFrom::Start(*position))?,
            Self::Pipe(replay) => {
                let ((reader, writer), replay) = (io::pipe()?, Arc::clone(replay));
                thread::Builder::new().spawn(move || replay.copy_to(writer))?;
                command.stdin(reader);
            }
        }
        command.spawn()
    }
}

impl Replay {
    fn copy_to(&self, mut pipe: impl Write) {
        for index in 0.. {
            // The thread of an earlier run may wait for a later piece, so none waits with the lock.
            let piece = {
                let mut pieces = self.0.lock().unwrap_or_else(PoisonError::into_inner);
                if index == pieces.len() {
                    pieces.push(Arc::default());
                }
                Arc::clone(&pieces[index])
            };
            let bytes = piece.get_or_init(|| {
                let mut buffer = [0; PIECE_BYTES];
                let len = io::stdin().read(&mut buffer).unwrap_or(0);
                buffer[..len].to_vec()
            });
            if bytes.is_empty() || pipe.write_all(bytes).is_err() {
                return;
            }
        }
    }
}
