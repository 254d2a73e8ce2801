//! Parses a request, checks it, and finds its route.

use heaplens_analysis::export::pprof::DefaultSampleType;

use super::access::Access;
use super::response::Response;

/// Where the endpoint serves a snapshot file.
pub const SNAPSHOT_PATH: &str = "/snapshot";

/// The request line and the headers together.
pub(super) const MAX_HEAD_BYTES: usize = 8 << 10;
const MAX_HEADERS: usize = 64;

const PATHS: &str = "/metrics
/debug/pprof/heap
/debug/pprof/allocs
/snapshot
/snapshot?references=1";

pub(super) enum Route {
    Metrics,
    Capture(Download),
}

#[derive(Clone, Copy)]
pub(super) enum Download {
    Profile(DefaultSampleType),
    Snapshot { references: bool },
}

/// `None` while the request is incomplete. An error is the response to send.
pub(super) fn route(received: &[u8], access: &Access) -> Result<Option<Route>, Response> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    match request.parse(received) {
        Ok(status) if status.is_complete() => {}
        Ok(_) if received.len() < MAX_HEAD_BYTES => return Ok(None),
        Ok(_) | Err(httparse::Error::TooManyHeaders) => {
            let why =
                format!("a request has {MAX_HEAD_BYTES} bytes and {MAX_HEADERS} headers at most");
            return Err(Response::text(431, &why));
        }
        Err(cause) => return Err(Response::text(400, &format!("this is not HTTP/1: {cause}"))),
    }
    let values = |name: &str| {
        (request.headers.iter())
            .filter(|header| header.name.eq_ignore_ascii_case(name))
            .map(|header| str::from_utf8(header.value).unwrap_or("?").trim())
            .collect::<Vec<_>>()
    };
    access.check(values)?;
    if request.method != Some("GET") {
        return Err(Response::text(405, "only GET is supported"));
    }
    let has_length = values("content-length").iter().any(|&length| length != "0");
    if has_length || !values("transfer-encoding").is_empty() {
        return Err(Response::text(413, "a request has no body"));
    }
    route_target(request.path.unwrap_or(""), access).map(Some)
}

fn route_target(target: &str, access: &Access) -> Result<Route, Response> {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let parameter = |name| {
        query
            .split('&')
            .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
            .find_map(|(key, value)| (key == name).then_some(value))
    };
    let profile = |shown| match parameter("seconds") {
        Some(_) => Err(Response::text(
            400,
            "`seconds` is not supported; fetch two profiles, and compare them with -diff_base",
        )),
        None => Ok(Route::Capture(Download::Profile(shown))),
    };
    match path {
        "/metrics" => Ok(Route::Metrics),
        "/debug/pprof/heap" => profile(DefaultSampleType::Live),
        "/debug/pprof/allocs" => profile(DefaultSampleType::Allocated),
        SNAPSHOT_PATH => {
            let references = match parameter("references") {
                None | Some("0" | "false") => false,
                Some("" | "1" | "true") => true,
                Some(_) => return Err(Response::text(400, "`references` is 0 or 1")),
            };
            if references && !access.allows_references {
                let why = "references interrupt the program's threads, so it must have a token, \
                           or HEAPLENS_SNAPSHOT_REFERENCES=on or `Monitor::snapshot_references`";
                return Err(Response::text(403, why));
            }
            Ok(Route::Capture(Download::Snapshot { references }))
        }
        "/" => Err(Response::text(200, PATHS)),
        _ => Err(Response::text(404, &format!("there is only:\n{PATHS}"))),
    }
}
