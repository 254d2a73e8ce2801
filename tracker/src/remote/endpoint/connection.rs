//! The connection to one client. No call here blocks, and each state has a deadline.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::{Duration, Instant};

use heaplens_inspect::os::socket::Descriptor;

use super::request::MAX_HEAD_BYTES;
use super::response::Response;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const CAPTURE_TIMEOUT: Duration = Duration::from_secs(300);
const STALL_TIMEOUT: Duration = Duration::from_secs(10);
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(120);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Connection {
    stream: Descriptor<TcpStream>,
    state: State,
    /// When the state began.
    since: Instant,
    /// A snapshot or a profile is being made for it, or is in memory.
    pub has_capture: bool,
}

enum State {
    Receiving(Vec<u8>),
    Waiting(Receiver<Response>),
    Sending {
        response: Response,
        sent: usize,
        last_write: Instant,
    },
    /// Closing with input unread would reset the connection, and lose the answer.
    Closing,
    Closed,
}

/// The answer to the bytes that a client has sent so far.
pub(super) enum Answer {
    Incomplete,
    Now(Response),
    AfterMetrics(Receiver<Response>),
    AfterCapture(Receiver<Response>),
}

impl Connection {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        Ok(Self {
            stream: Descriptor::new(stream),
            state: State::Receiving(Vec::new()),
            since: Instant::now(),
            has_capture: false,
        })
    }

    pub fn is_closed(&self) -> bool {
        matches!(self.state, State::Closed)
    }

    /// Takes one step, and returns whether there was one to take.
    pub fn advance(&mut self, answer: impl FnOnce(&[u8]) -> Answer) -> bool {
        use io::ErrorKind::{Interrupted, WouldBlock};
        match self.step(answer) {
            Ok(()) => true,
            Err(error) if matches!(error.kind(), WouldBlock | Interrupted) => {
                self.check_deadline();
                false
            }
            Err(_) => {
                self.enter(State::Closed);
                true
            }
        }
    }

    fn step(&mut self, answer: impl FnOnce(&[u8]) -> Answer) -> io::Result<()> {
        let mut stream = self.stream.get().ok_or(io::ErrorKind::NotConnected)?;
        let mut buffer = [0; MAX_HEAD_BYTES];
        let not_eof = |length| match length {
            0 => Err(io::Error::from(io::ErrorKind::UnexpectedEof)),
            length => Ok(length),
        };
        match &mut self.state {
            State::Receiving(received) => {
                let length = not_eof(stream.read(&mut buffer[..MAX_HEAD_BYTES - received.len()])?)?;
                received.extend(&buffer[..length]);
                match answer(received) {
                    Answer::Incomplete => self.check_deadline(),
                    Answer::Now(response) => self.respond(response),
                    Answer::AfterMetrics(response) => self.enter(State::Waiting(response)),
                    Answer::AfterCapture(response) => {
                        self.has_capture = true;
                        self.enter(State::Waiting(response));
                    }
                }
            }
            State::Waiting(response) => match response.try_recv() {
                Ok(response) => self.respond(response),
                Err(TryRecvError::Empty) => return Err(io::ErrorKind::WouldBlock.into()),
                Err(_) => self.respond(Response::text(500, "the capture failed")),
            },
            State::Sending {
                response: Response { head, body },
                sent,
                last_write,
            } => {
                let rest = match sent.checked_sub(head.len()) {
                    None => &head[*sent..],
                    Some(sent_of_body) => &body[sent_of_body..],
                };
                *sent += not_eof(stream.write(rest)?)?;
                *last_write = Instant::now();
                if *sent == head.len() + body.len() {
                    stream.shutdown(Shutdown::Write)?;
                    self.has_capture = false;
                    self.enter(State::Closing);
                }
                self.check_deadline();
            }
            State::Closing => {
                not_eof(stream.read(&mut buffer)?)?;
                self.check_deadline();
            }
            State::Closed => {}
        }
        Ok(())
    }

    fn check_deadline(&mut self) {
        let time = self.since.elapsed();
        match self.state {
            State::Receiving(_) if time > REQUEST_TIMEOUT => {
                self.respond(Response::text(408, "the request took too long"));
            }
            State::Waiting(_) if time > CAPTURE_TIMEOUT => {
                self.respond(Response::text(503, "the capture takes too long"));
            }
            State::Sending { last_write, .. }
                if time > RESPONSE_TIMEOUT || last_write.elapsed() > STALL_TIMEOUT =>
            {
                self.enter(State::Closed);
            }
            State::Closing if time > CLOSE_TIMEOUT => self.enter(State::Closed),
            _ => {}
        }
    }

    fn respond(&mut self, response: Response) {
        self.enter(State::Sending {
            response,
            sent: 0,
            last_write: Instant::now(),
        });
    }

    fn enter(&mut self, state: State) {
        (self.state, self.since) = (state, Instant::now());
    }
}

impl Drop for Connection {
    /// A forked child may have a copy of the descriptor.
    fn drop(&mut self) {
        if let Some(stream) = self.stream.get() {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_client_that_does_not_read_blocks_nothing_and_is_dropped() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let _client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let mut connection = Connection::new(listener.accept().unwrap().0).unwrap();
        // More than any socket's buffers hold.
        connection.respond(Response::download(Ok(vec![0; 256 << 20])));
        while connection.advance(|_| unreachable!()) {}
        for _ in 0..1000 {
            let State::Sending { last_write, .. } = &mut connection.state else {
                return assert!(connection.is_closed());
            };
            *last_write -= STALL_TIMEOUT;
            connection.advance(|_| unreachable!());
        }
        panic!("it is still open");
    }
}
