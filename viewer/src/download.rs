//! Fetches a snapshot from a program's endpoint. HTTP/1.0 is enough, and has no chunks to decode.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use heaplens::__private::SNAPSHOT_PATH;
use heaplens_analysis::export::shortened;
use heaplens_analysis::model::file::read_snapshot;

const MAX_HEAD_BYTES: u64 = 64 << 10;
/// The limit of the file format.
const MAX_BODY_BYTES: u64 = 2 << 30;

pub struct Url {
    /// The host, and the port if one was given.
    authority: String,
    target: String,
}

impl Url {
    /// The scheme and the endpoint's usual path may be left out.
    pub fn parse(text: &str, with_references: bool) -> Result<Self> {
        let rest = match text.split_once("://") {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => rest,
            Some(_) => bail!("only http:// is supported; for https, use `curl -o FILE URL`"),
            None if text.contains(':') => text,
            None => bail!("give a process id, or a URL such as http://localhost:9473"),
        };
        let rest = rest.split('#').next().unwrap_or(rest);
        let (authority, target) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        if authority.contains('@') {
            bail!("give the token in HEAPLENS_TOKEN or with --token-file, not in the URL");
        }
        if authority.is_empty() || !rest.bytes().all(|byte| byte.is_ascii_graphic()) {
            bail!("a URL needs a host, and has no spaces or letters outside ASCII");
        }
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let path = if path.len() <= 1 { SNAPSHOT_PATH } else { path };
        let references = if with_references { "references=1" } else { "" };
        let target = match (query, references) {
            ("", "") => path.to_owned(),
            ("", only) | (only, "") => format!("{path}?{only}"),
            _ => format!("{path}?{query}&{references}"),
        };
        let authority = authority.to_owned();
        Ok(Self { authority, target })
    }

    pub fn authority(&self) -> &str {
        &self.authority
    }

    /// The body of a successful answer.
    pub fn get(&self, token: Option<&str>, timeout: Duration) -> Result<Vec<u8>> {
        self.exchange(token, timeout).map_err(|error| {
            match error.downcast_ref().map(io::Error::kind) {
                Some(io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut) => {
                    anyhow!("no answer within {} s", timeout.as_secs_f64())
                }
                _ => error,
            }
        })
    }

    fn exchange(&self, token: Option<&str>, timeout: Duration) -> Result<Vec<u8>> {
        let deadline = Instant::now() + timeout.min(Duration::from_secs(u32::MAX.into()));
        let mut stream = self.connect(timeout)?;
        let Self { authority, target } = self;
        let mut request = format!("GET {target} HTTP/1.0\r\nHost: {authority}\r\n");
        request.extend(token.map(|token| format!("Authorization: Bearer {token}\r\n")));
        stream.set_write_timeout(Some(timeout))?;
        stream.write_all((request + "\r\n").as_bytes())?;

        read_answer(BufReader::new(Timed { stream, deadline }))
    }

    fn connect(&self, timeout: Duration) -> io::Result<TcpStream> {
        let after_host = self.authority.rsplit(']').next().unwrap_or("");
        let port = if after_host.contains(':') { "" } else { ":80" };
        let mut result = Err(io::Error::other("the host has no address"));
        for address in format!("{}{port}", self.authority).to_socket_addrs()? {
            result = result.or_else(|_| TcpStream::connect_timeout(&address, timeout));
        }
        result
    }
}

/// The body, if the status is 200.
pub fn read_answer(mut answer: impl BufRead) -> Result<Vec<u8>> {
    let (status, length) = read_head(&mut answer)?;
    let mut body = Vec::new();
    if status.split(' ').next() != Some("200") {
        let mut start = answer.take(length.unwrap_or(1000).min(1000));
        let _ = start.read_to_end(&mut body);
        let text = String::from_utf8_lossy(&body);
        let why = format!(
            "it answered {status}: {}",
            text.lines().next().unwrap_or("")
        );
        bail!(shortened(why.trim_end_matches([':', ' ']), 400));
    }
    ensure!(
        length <= Some(MAX_BODY_BYTES),
        "the answer is larger than a snapshot can be"
    );
    read_snapshot(answer.take(length.unwrap_or(u64::MAX))).map_err(|cause| match cause.kind() {
        io::ErrorKind::InvalidData => anyhow!("its answer is of no use: {cause}"),
        _ => cause.into(),
    })
}

/// The status with its reason, and the length of the body if it is stated.
fn read_head(answer: &mut impl BufRead) -> Result<(String, Option<u64>)> {
    let mut head = answer.take(MAX_HEAD_BYTES);
    let mut next = || {
        let mut line = Vec::new();
        head.read_until(b'\n', &mut line)?;
        match (line.last(), head.limit()) {
            (Some(b'\n'), _) => Ok(String::from_utf8_lossy(&line).trim().to_owned()),
            (_, 0) => bail!("the answer's head is too large: the limit is {MAX_HEAD_BYTES} bytes"),
            _ => bail!("the answer ends early"),
        }
    };
    let not_http = "the answer is not HTTP";
    let first = next()?;
    let status = first
        .split_once(' ')
        .filter(|(version, _)| version.starts_with("HTTP/"));
    let (_, status) = status.context(not_http)?;
    let mut length = None;
    while let Some((name, value)) = next()?.split_once(':') {
        if name.eq_ignore_ascii_case("content-length") {
            length = Some(value.trim().parse().ok().context(not_http)?);
        }
    }
    Ok((status.to_owned(), length))
}

/// Reads until a deadline. A socket's own timeout starts anew with each byte.
struct Timed {
    stream: TcpStream,
    deadline: Instant,
}

impl Read for Timed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        self.stream.set_read_timeout(Some(left))?;
        self.stream.read(buffer)
    }
}
