//! An HTTP client that sends exactly what it is given.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

pub struct Answer {
    pub status: u16,
    pub head: String,
    pub body: Vec<u8>,
}

impl Answer {
    /// Reads until the server closes the connection.
    #[track_caller]
    pub fn read(mut stream: TcpStream) -> Self {
        let mut bytes = Vec::new();
        stream
            .set_read_timeout(Some(Duration::from_secs(170)))
            .unwrap();
        stream.read_to_end(&mut bytes).unwrap();
        let end = bytes.windows(4).position(|window| window == b"\r\n\r\n");
        let body = bytes.split_off(end.expect("an answer has a head") + 4);
        let head = String::from_utf8(bytes).unwrap();
        let status = head.split(' ').nth(1).unwrap().parse().unwrap();
        Self { status, head, body }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.status, 200, "{}", self.text());
        self
    }
}

#[track_caller]
pub fn send(server: SocketAddr, bytes: impl AsRef<[u8]>) -> TcpStream {
    let mut stream = TcpStream::connect(server).unwrap();
    stream.write_all(bytes.as_ref()).unwrap();
    stream
}

/// `line` is a method and a path, and each of the `headers` ends in CRLF.
#[track_caller]
pub fn ask(server: SocketAddr, line: &str, headers: &str) -> Answer {
    let request = format!("{line} HTTP/1.0\r\nHost: {server}\r\n{headers}\r\n");
    Answer::read(send(server, request))
}
