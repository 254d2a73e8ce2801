//! Reads the arguments and sends the requests.

use std::f64::consts::TAU;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use crate::service::{KINDS, Kind, Service};

pub const REQUESTS_PER_SECOND: f64 = 200.0;

pub fn run() -> ExitCode {
    let arguments = std::env::args_os().skip(1);
    let arguments: Vec<_> = arguments
        .map(|argument| argument.to_string_lossy().into_owned())
        .collect();
    let Some((kind, length)) = parse(&arguments) else {
        let kinds = KINDS.map(|(name, _)| name).join(", ");
        eprintln!(
            "usage: leaky_app KIND [--seconds N]\nKIND is one of {kinds}; N is 10 by default"
        );
        return ExitCode::from(2);
    };

    // Kept to the end, so that the snapshot at exit shows what it holds.
    let service = Box::leak(Box::new(Service::new(kind, length)));
    let (start, mut served) = (Instant::now(), 0);
    while start.elapsed() < length {
        while served < due(kind, start.elapsed().min(length), length) {
            let received = Instant::now();
            service.handle(served);
            heaplens::Monitor::time_request(received.elapsed());
            served += 1;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    println!("served {served} requests");
    ExitCode::SUCCESS
}

fn parse(arguments: &[String]) -> Option<(Kind, Duration)> {
    let words: Vec<_> = arguments
        .iter()
        .flat_map(|argument| argument.split('='))
        .collect();
    let (name, seconds) = match words[..] {
        [name] => (name, "10"),
        [name, "--seconds", seconds] | ["--seconds", seconds, name] => (name, seconds),
        _ => return None,
    };
    let kind = KINDS.iter().find(|kind| kind.0 == name)?.1;
    let seconds = seconds
        .parse()
        .ok()
        .filter(|seconds| (0.0..1e9).contains(seconds))?;
    Some((kind, Duration::from_secs_f64(seconds)))
}

/// How many requests have arrived. Under `Load` they come in four waves.
fn due(kind: Kind, elapsed: Duration, length: Duration) -> u64 {
    let (time, radians_per_second) = (elapsed.as_secs_f64(), 4.0 * TAU / length.as_secs_f64());
    let wave = match kind {
        Kind::Load => 0.95 * (time * radians_per_second).sin() / radians_per_second,
        _ => 0.0,
    };
    (REQUESTS_PER_SECOND * (time - wave)) as u64
}
