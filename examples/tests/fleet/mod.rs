//! Real consumers read the built-in endpoint, and the routes that the axum example mounts.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use heaplens::Snapshot;
use heaplens_tests::http::ask;
use heaplens_tests::{Scratch, command, run};
use serde_json::Value;

const TOKEN: &str = "s3cret";
const AUTHORIZATION: &str = "Authorization: Bearer s3cret\r\n";

struct Killed(Child);

impl Drop for Killed {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The example, after three orders of a megabyte each.
struct Service {
    built_in: SocketAddr,
    mounted: SocketAddr,
    _process: Killed,
}

impl Service {
    fn start() -> Self {
        let mut service = command(env!("CARGO_BIN_EXE_axum-service"));
        service.arg("127.0.0.1:0").stderr(Stdio::piped());
        service.envs([("HEAPLENS_LISTEN", ":0"), ("HEAPLENS_TOKEN", TOKEN)]);
        let mut process = Killed(service.spawn().unwrap());
        let mut lines = BufReader::new(process.0.stderr.as_mut().unwrap()).lines();
        let [built_in, mounted] = [(); 2].map(|()| {
            let line = lines.next().unwrap().unwrap();
            line.split_once("http://").expect(&line).1.parse().unwrap()
        });
        for _ in 0..3 {
            ask(mounted, "POST /orders", "").ok();
        }
        Self {
            built_in,
            mounted,
            _process: process,
        }
    }
}

fn snapshot(from: SocketAddr, folder: &Path) -> Snapshot {
    let file = folder.join("now.heaplens");
    fs::write(&file, ask(from, "GET /snapshot", AUTHORIZATION).ok().body).unwrap();
    Snapshot::load(file).unwrap()
}

#[track_caller]
fn tool(name: &str, package: &str, folder: &Path) -> Command {
    let found = Command::new(name).arg("--help").output();
    assert!(
        found.is_ok(),
        "{name} is missing: run `.ci/install {package}`"
    );
    let mut tool = Command::new(name);
    tool.current_dir(folder).env("HOME", folder);
    tool.envs([("GOTOOLCHAIN", "local"), ("GOPROXY", "off")]);
    tool
}

/// The shipped files, set to scrape `targets` at once.
fn configuration(targets: &[SocketAddr]) -> Scratch {
    let folder = Scratch::create();
    let targets = format!(
        "{:?}",
        targets
            .iter()
            .map(SocketAddr::to_string)
            .collect::<Vec<_>>()
    );
    for name in ["prometheus.yml", "alerts.yml", "alerts_test.yml"] {
        let text = fs::read_to_string(Path::new("prometheus").join(name)).unwrap();
        let text = text.replace(r#"["127.0.0.1:9473"]"#, &targets);
        fs::write(folder.join(name), text.replace("30s", "2s")).unwrap();
    }
    fs::write(folder.join("token"), TOKEN).unwrap();
    folder
}

#[test]
fn promtool_passes_the_metrics_the_configuration_and_the_rules() {
    let service = Service::start();
    let folder = configuration(&[service.built_in]);
    let promtool = || tool("promtool", "prometheus", &folder);
    for server in [service.built_in, service.mounted] {
        let (answer, file) = (
            ask(server, "GET /metrics", AUTHORIZATION).ok(),
            folder.join("text"),
        );
        fs::write(&file, &answer.body).unwrap();
        let check = promtool()
            .args(["check", "metrics"])
            .stdin(File::open(file).unwrap())
            .output();
        let check = check.unwrap();
        assert!(
            check.status.success(),
            "{}",
            String::from_utf8_lossy(&check.stderr)
        );
        assert!(answer.text().contains("\nheaplens_resident_bytes "));
    }
    let checked = run(promtool().args(["check", "config", "prometheus.yml"]));
    assert!(checked.contains("2 rules found"), "{checked}");
    run(promtool().args(["test", "rules", "alerts_test.yml"]));

    let rules = fs::read_to_string(folder.join("alerts.yml")).unwrap();
    let counters = heaplens_analysis::model::counters::ALL;
    for used in rules.split("heaplens_").skip(1) {
        let name = used.split([' ', '[', '\n']).next().unwrap();
        assert!(
            counters.iter().any(|counter| counter.name() == name),
            "{name}"
        );
    }
}

#[test]
fn prometheus_scrapes_the_heap() {
    let service = Service::start();
    let folder = configuration(&[service.built_in, service.mounted]);
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let mut prometheus = tool("prometheus", "prometheus", &folder);
    prometheus.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
    prometheus.arg(format!("--web.listen-address={address}"));
    prometheus.stderr(File::create(folder.join("log")).unwrap());
    let mut prometheus = Killed(prometheus.spawn().unwrap());

    let start = Instant::now();
    let series = loop {
        let is_running = prometheus.0.try_wait().unwrap().is_none();
        let log = || fs::read_to_string(folder.join("log")).unwrap();
        assert!(is_running && start.elapsed().as_secs() < 120, "{}", log());
        thread::sleep(Duration::from_millis(200));
        if TcpStream::connect(address).is_ok() {
            let answer = ask(address, "GET /api/v1/query?query=heaplens_heap_bytes", "");
            let answer: Value = serde_json::from_slice(&answer.body).unwrap_or_default();
            match answer["data"]["result"].as_array() {
                Some(series) if series.len() == 2 => break series.clone(),
                _ => {}
            }
        }
    };
    for one in series {
        let bytes: u64 = one["value"][1].as_str().unwrap().parse().unwrap();
        assert!((3_000_000..3_500_000).contains(&bytes), "{one}");
    }
}

/// The total, and the value of the function that leaks.
#[track_caller]
fn pprof(folder: &Path, source: &str, values: Option<&str>) -> [u64; 2] {
    let mut go = tool("go", "golang-go", folder);
    go.args(["tool", "pprof", "-top", "-unit=B", "-nodefraction=0"]);
    let top = run(go
        .args(values.map(|index| format!("-sample_index={index}")))
        .arg(source));
    let total = top.split(" total").next().unwrap().rsplit(' ').next();
    let row = top
        .lines()
        .find(|line| line.contains(" axum_service::keep_receipt"));
    [total, row.and_then(|row| row.split_whitespace().next())].map(|figure| {
        figure
            .expect(&top)
            .trim_end_matches('B')
            .parse()
            .expect(&top)
    })
}

#[test]
fn go_tool_pprof_shows_our_totals_from_a_file_and_from_the_url() {
    let (service, folder) = (Service::start(), Scratch::create());
    let url = |path| format!("http://me:{TOKEN}@{}/debug/pprof/{path}", service.built_in);
    let totals = |heap: &Snapshot| {
        let sum = |of: fn(heaplens::Site) -> u64| heap.all_sites().map(of).sum::<u64>();
        [
            heap.bytes(),
            heap.blocks(),
            sum(|site| site.allocated_bytes()),
            sum(|site| site.allocations()),
        ]
    };
    // The service may still be tidying up after its last request.
    let while_idle = |_| {
        let before = snapshot(service.built_in, &folder);
        let [live, allocated] =
            ["heap", "allocs"].map(|profile| pprof(&folder, &url(profile), None));
        let is_idle = totals(&before) == totals(&snapshot(service.built_in, &folder));
        is_idle.then_some((before, live, allocated))
    };
    let (heap, live, allocated) = (0..3)
        .find_map(while_idle)
        .expect("asking changes the heap");
    let expected = totals(&heap);
    assert_eq!(
        [live, allocated],
        [[expected[0], 3_000_000], [expected[2], 3_000_000]]
    );

    fs::write(folder.join("heap.pb.gz"), heap.to_pprof()).unwrap();
    let kinds = [
        "inuse_space",
        "inuse_objects",
        "alloc_space",
        "alloc_objects",
    ];
    for ((kind, total), leaked) in kinds
        .into_iter()
        .zip(expected)
        .zip([3_000_000, 3, 3_000_000, 3])
    {
        assert_eq!(
            pprof(&folder, "heap.pb.gz", Some(kind)),
            [total, leaked],
            "{kind}"
        );
    }

    for path in ["heap", "allocs"] {
        let url = format!("http://{}/debug/pprof/{path}", service.mounted);
        assert_eq!(pprof(&folder, &url, None)[1], 3_000_000);
    }
    let mounted = snapshot(service.mounted, &folder);
    assert_eq!(mounted.sites().next().unwrap().bytes(), 3_000_000);
}

#[test]
fn a_wrong_variable_is_named_and_the_service_runs_without_an_endpoint() {
    for (address, token, cause) in [
        ("0.0.0.0:0", "", "needs a token"),
        (":0", "two words", "token has spaces"),
        ("99999", "", "a port"),
    ] {
        let mut service = command(env!("CARGO_BIN_EXE_axum-service"));
        service.arg("127.0.0.1:0").stderr(Stdio::piped());
        service.envs([("HEAPLENS_LISTEN", address), ("HEAPLENS_TOKEN", token)]);
        let mut process = Killed(service.spawn().unwrap());
        let mut lines = BufReader::new(process.0.stderr.as_mut().unwrap()).lines();
        let [complaint, next] = [(); 2].map(|()| lines.next().unwrap().unwrap());
        assert!(
            complaint.contains("HEAPLENS_LISTEN") && complaint.contains(cause),
            "{complaint}"
        );
        assert!(
            !complaint.contains("words") && next.starts_with("serving on"),
            "{next}"
        );
    }
}
