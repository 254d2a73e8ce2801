//! Both ends of HTTP, without a socket: a request to the endpoint, and the URL and the answer of
//! `cargo heaplens snapshot`.

#![no_main]

use cargo_heaplens::download;
use heaplens::__private::fuzzing::answer;
use heaplens_fuzz::assert_printable;
use libfuzzer_sys::fuzz_target;

const TOKEN: &str = "secret";
const HEAD_BYTES: usize = 8 << 10;

fuzz_target!(|bytes: &[u8]| {
    let request = &bytes[..bytes.len().min(HEAD_BYTES)];
    for token in [None, Some(TOKEN)] {
        match answer(request, token).as_deref() {
            None => assert!(request.len() < HEAD_BYTES, "a full buffer gets no answer"),
            Some([]) => assert_may_be_served(request, token),
            Some(response) => assert!(response.starts_with(b"HTTP/1.1 ")),
        }
    }
    match download::read_answer(bytes) {
        Ok(body) => assert!(body.len() < bytes.len()),
        Err(cause) => assert_printable(&format!("{cause:#}")),
    }
    if let Ok(url) = download::Url::parse(
        &String::from_utf8_lossy(bytes),
        bytes.len().is_multiple_of(2),
    ) {
        assert_printable(url.authority());
    }
});

fn assert_may_be_served(request: &[u8], token: Option<&str>) {
    let text = String::from_utf8_lossy(request).to_ascii_lowercase();
    assert!(text.trim_start().starts_with("get ") && text.contains("\nhost:"));
    assert!(token.is_none_or(|token| text.contains(token) || text.contains("basic ")));
}
