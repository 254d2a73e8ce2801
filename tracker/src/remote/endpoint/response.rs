//! An HTTP response. Each closes its connection.

use crate::Error;
use crate::remote::{BINARY_CONTENT_TYPE, METRICS_CONTENT_TYPE};

pub(super) struct Response {
    pub head: Vec<u8>,
    pub body: Vec<u8>,
}

impl Response {
    /// `text` must not repeat anything from the request.
    pub fn text(status: u16, text: &str) -> Self {
        let body = format!("{}\n", text.trim_end());
        Self::new(status, "text/plain; charset=utf-8", body.into())
    }

    pub fn metrics(text: String) -> Self {
        Self::new(200, METRICS_CONTENT_TYPE, text.into())
    }

    pub fn download(contents: Result<Vec<u8>, Error>) -> Self {
        match contents {
            Ok(contents) => Self::new(200, BINARY_CONTENT_TYPE, contents),
            Err(error) => Self::text(503, &error.to_string()),
        }
    }

    fn new(status: u16, content_type: &str, body: Vec<u8>) -> Self {
        let (reason, extra_header) = match status {
            200 => ("OK", ""),
            400 => ("Bad Request", ""),
            401 => ("Unauthorized", "WWW-Authenticate: Bearer\r\n"),
            403 => ("Forbidden", ""),
            404 => ("Not Found", ""),
            405 => ("Method Not Allowed", "Allow: GET\r\n"),
            408 => ("Request Timeout", ""),
            413 => ("Content Too Large", ""),
            429 => ("Too Many Requests", "Retry-After: 1\r\n"),
            431 => ("Request Header Fields Too Large", ""),
            503 => ("Service Unavailable", ""),
            _ => ("Internal Server Error", ""),
        };
        // pprof shows the text of an error only with `X-Go-Pprof`.
        let head = format!(
            "HTTP/1.1 {status} {reason}\r\nContent-Type: {content_type}\r\n\
             Content-Length: {}\r\nConnection: close\r\nCache-Control: no-store\r\n\
             X-Content-Type-Options: nosniff\r\nX-Go-Pprof: 1\r\n{extra_header}\r\n",
            body.len()
        );
        let head = head.into();
        Self { head, body }
    }
}
