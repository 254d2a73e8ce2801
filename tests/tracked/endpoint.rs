//! The HTTP endpoint, with clients good and bad. Real scrapers read it in the tests of the examples.

use std::hint::black_box;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::Duration;
use std::{fs, thread};

use heaplens::{Monitor, Scope, Snapshot, remote, untracked};
use heaplens_tests::http::{Answer, ask, send};
use heaplens_tests::{Scratch, isolated};

use crate::support::assert_unchanged_since;

pub fn serving(monitor: Monitor, client: impl FnOnce(SocketAddr)) {
    monitor.listen("0").start().unwrap();
    let address = Monitor::address().unwrap();
    assert!(address.ip().is_loopback());
    client(address);
    Monitor::stop();
}

fn loaded(contents: Vec<u8>) -> Snapshot {
    let folder = Scratch::create();
    fs::write(folder.join("file"), contents).unwrap();
    Snapshot::load(folder.join("file")).unwrap()
}

fn descriptors() -> usize {
    fs::read_dir("/proc/self/fd").unwrap().count()
}

#[test]
fn the_endpoint_serves_the_whole_process_and_is_in_no_snapshot() {
    isolated(|| {
        let _block = black_box(vec![0u8; 5_000_000]);
        let (before, open) = (heaplens::snapshot(), untracked(descriptors));
        let mut was_at = None;
        serving(Monitor::new(), |server| {
            untracked(|| {
                let metrics = ask(server, "GET /metrics", "").ok().text();
                let live = format!("\nheaplens_heap_bytes {}\n", before.bytes());
                assert!(metrics.contains(&live), "no {live} in {metrics}");
                for path in ["GET /debug/pprof/heap?gc=1", "GET /debug/pprof/allocs"] {
                    let profile = ask(server, path, "").ok();
                    assert!(
                        profile
                            .head
                            .contains("Content-Type: application/octet-stream\r\n")
                    );
                    assert_eq!(profile.body[..2], [0x1f, 0x8b]);
                }
                let heap = loaded(ask(server, "GET /snapshot", "").ok().body);
                assert_eq!(
                    (heap.bytes(), heap.blocks()),
                    (before.bytes(), before.blocks())
                );
                assert_eq!(ask(server, "GET /other", "").status, 404);
                let _idle = send(server, "GET /met");
                assert_unchanged_since(&before);
            });
            was_at = Some(server);
        });
        assert_unchanged_since(&before);
        assert_eq!(descriptors(), open);
        assert_eq!(Monitor::address(), None);
        Monitor::new()
            .listen(was_at.unwrap().to_string())
            .start()
            .unwrap();
        assert_eq!(Monitor::address(), was_at);
        assert!(!fs::exists("heaplens").unwrap());
    });
}

#[test]
fn the_plain_functions_cover_the_process_and_only_their_results_are_the_callers() {
    isolated(|| {
        let _block = black_box(vec![0u8; 5_000_000]);
        let scope = Scope::new();
        let (metrics, profile, file) = scope.run(|| {
            let profile = remote::heap_profile().unwrap();
            (remote::metrics(), profile, remote::snapshot().unwrap())
        });
        let returned = metrics.capacity() + profile.capacity() + file.capacity();
        assert_eq!(scope.usage().allocated_bytes(), returned as u64);
        assert_eq!(loaded(file).sites().next().unwrap().bytes(), 5_000_000);
    });
}

#[test]
fn a_request_needs_the_token_and_a_known_host() {
    isolated(|| {
        let open = Monitor::new().listen("0.0.0.0:0").start();
        let error = open.unwrap_err().to_string();
        assert!(
            error.contains("0.0.0.0") && error.contains("token"),
            "{error}"
        );
        let other = TcpListener::bind("127.0.0.1:0").unwrap();
        let taken = other.local_addr().unwrap().to_string();
        let error = Monitor::new().listen(&taken).start().unwrap_err();
        assert!(error.to_string().contains(&taken), "{error}");
        assert!(!format!("{:?}", Monitor::new().token("secret")).contains("secret"));

        serving(
            Monitor::new().token("secret").hosts(["shop.example"]),
            |server| {
                for (host, authorization, status) in [
                    ("localhost", "Bearer secret", 200),
                    ("shop.example:80", "bearer secret", 200),
                    ("localhost", "Basic bWU6c2VjcmV0", 200),
                    ("localhost", "Basic c2VjcmV0Og==", 401),
                    ("localhost", "Bearer secre", 401),
                    ("localhost", "Bearer secrets", 401),
                    ("localhost", "Bearer Secret", 401),
                    ("localhost", "", 401),
                    ("other.example", "Bearer secret", 403),
                    ("localhost\r\nHost: other.example", "Bearer secret", 400),
                ] {
                    let headers = format!("Host: {host}\r\nAuthorization: {authorization}");
                    let request = format!("GET /metrics HTTP/1.1\r\n{headers}\r\n\r\n");
                    assert_eq!(
                        Answer::read(send(server, request)).status,
                        status,
                        "{headers}"
                    );
                }
                for path in [
                    "GET /",
                    "GET /snapshot",
                    "GET /debug/pprof/heap",
                    "GET /other",
                ] {
                    assert_eq!(ask(server, path, "").status, 401);
                }
            },
        );
    });
}

#[test]
fn web_pages_are_refused_and_references_must_be_allowed() {
    isolated(|| {
        let references = "GET /snapshot?references=1";
        serving(Monitor::new(), |server| {
            for (header, status) in [
                ("Origin: http://other.example", 403),
                ("Sec-Fetch-Site: cross-site", 403),
                ("Sec-Fetch-Site: same-site", 403),
                ("Sec-Fetch-Site: same-origin", 200),
                ("Sec-Fetch-Site: none", 200),
            ] {
                let answer = ask(server, "GET /", &format!("{header}\r\n"));
                assert_eq!(answer.status, status, "{header}");
            }
            let refused = ask(server, references, "");
            assert!(refused.status == 403 && refused.text().contains("token"));
        });
        for monitor in [
            Monitor::new().token("t"),
            Monitor::new().snapshot_references(true),
        ] {
            serving(monitor, |server| {
                ask(server, references, "Authorization: Bearer t\r\n").ok();
            });
        }
    });
}

#[test]
fn a_malformed_request_gets_an_error() {
    isolated(|| {
        serving(Monitor::new(), |server| {
            let with = |line: &str, more: &str| {
                format!("{line} HTTP/1.1\r\nHost: localhost\r\n{more}\r\n").into_bytes()
            };
            for (request, status) in [
                (b"\x16\x03\x01\x02\0\xff".to_vec(), 400),
                (b"PRI * HTTP/2.0\r\n\r\n".to_vec(), 400),
                (b"GET /metrics HTTP/1.1\r\n\r\n".to_vec(), 400),
                (b"GET / HTTP/1.1\r\nHost: \xff\r\n\r\n".to_vec(), 403),
                (with("GET /snapshot?references=maybe", ""), 400),
                (with("GET /debug/pprof/heap?seconds=30", ""), 400),
                (with("GET /../Cargo.toml", ""), 404),
                (with("POST /snapshot", ""), 405),
                (
                    with("GET /metrics", "Content-Length: 99999999999999999999\r\n"),
                    413,
                ),
                (with("GET /metrics", "Transfer-Encoding: chunked\r\n"), 413),
                (with("GET /metrics", &"A: b\r\n".repeat(100)), 431),
                (with(&format!("GET /{}", "a".repeat(20_000)), ""), 431),
            ] {
                let answer = Answer::read(send(server, &request));
                assert_eq!(answer.status, status, "{}", request.escape_ascii());
            }
            let request = with("GET /metrics", "");
            (0..=request.len()).for_each(|length| drop(send(server, &request[..length])));
            drop(send(server, with("GET /snapshot", "")));
            ask(server, "GET /snapshot", "").ok();
        });
    });
}

#[test]
fn slow_clients_keep_nobody_out_and_are_sent_away() {
    isolated(|| {
        serving(Monitor::new(), |server| {
            let open = descriptors();
            let idle: Vec<_> = (0..100)
                .map(|_| TcpStream::connect(server).unwrap())
                .collect();
            ask(server, "GET /metrics", "").ok();
            ask(server, "GET /snapshot", "").ok();
            assert!(descriptors() <= open + idle.len() + 33);

            let mut halting = send(server, "");
            halting.set_nodelay(true).unwrap();
            for byte in b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n" {
                halting.write_all(&[*byte]).unwrap();
                thread::sleep(Duration::from_millis(2));
            }
            Answer::read(halting).ok();

            // Each byte comes in time, but the whole does not.
            let mut dripping = send(server, "GET /metrics HTTP/1.1\r\nA: ");
            dripping.set_nonblocking(true).unwrap();
            while dripping.peek(&mut [0]).is_err() {
                dripping.write_all(b"a").unwrap();
                thread::sleep(Duration::from_millis(100));
            }
            let mut status = [0; 12];
            dripping.read_exact(&mut status).unwrap();
            assert_eq!(&status, b"HTTP/1.1 408");
        });
    });
}

#[test]
fn captures_past_the_limit_are_refused_while_metrics_are_served() {
    isolated(|| {
        let request = "GET /snapshot HTTP/1.1\r\nHost: localhost\r\n\r\n";
        // It takes far longer to encode these than to read twenty requests.
        let _blocks = black_box((0..100_000).map(Box::new).collect::<Vec<_>>());
        serving(Monitor::new(), |server| {
            let clients: Vec<_> = (0..20).map(|_| send(server, request)).collect();
            ask(server, "GET /metrics", "").ok();
            let mut statuses: Vec<_> = clients
                .into_iter()
                .map(|client| Answer::read(client).status)
                .collect();
            statuses.sort();
            statuses.dedup();
            assert_eq!(statuses, [200, 429]);
            ask(server, "GET /debug/pprof/heap", "").ok();
        });
    });
}
