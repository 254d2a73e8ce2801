//! What `cargo heaplens run` ends with.

use std::{fs, thread};

use cargo_heaplens::files::load_runs;

use super::Project;
use crate::support::*;

const DESK: &str = include_str!("../sources/desk.rs");

fn line_of(part: &str) -> String {
    let index = DESK.lines().position(|line| line.contains(part)).unwrap();
    format!("src/main.rs:{}", index + 1)
}

#[test]
fn the_first_screen_has_the_kind_the_line_the_holder_and_the_next_command() {
    let project = Project::new("desk", "[dependencies]\nHEAPLENS", &[("src/main.rs", DESK)]);
    ended_with(0, project.run("run -o built -- cache 0"));
    let modes = [("table", 1), ("cycle", 1), ("cache", 0), ("job", 0)];
    let [table, cycle, cache, job] = thread::scope(|scope| {
        let project = &project;
        let run = |(mode, code): (&'static str, i32)| {
            scope.spawn(move || {
                ended_with(code, project.run(&format!("run -o {mode} -- {mode} 15"))).0
            })
        };
        modes.map(run).map(|thread| thread.join().unwrap())
    });
    let screen = |text: &str| text.lines().take(25).collect::<Vec<_>>().join("\n");
    let line = line_of("tickets.insert");
    let parts = [
        "heap-leak (desk)",
        " per second",
        "HashMap<u64, u64>",
        "Desk.tickets",
        &line,
    ];
    assert_has(&screen(&table), &parts);
    let parts = [
        "heap-leak (desk)",
        "lost",
        "Rc<Call>.transferred_to",
        &line_of("Rc::new(Call"),
    ];
    assert_has(&screen(&cycle), &parts);
    assert_has(&screen(&cache), &["cache (desk)", "Desk.inbox"]);
    assert_has(
        &screen(&cache),
        &["unused: 2.2", "Desk.tickets", "--view waste"],
    );
    assert_has(
        &screen(&job),
        &["ended by itself", "peak was", "Desk.inbox"],
    );

    let next = screen(&table)
        .split_once("cargo heaplens ")
        .unwrap()
        .1
        .to_owned();
    assert_has(
        &printed(project.run(next.lines().next().unwrap())),
        &["tickets"],
    );
    assert_eq!(ended_with(1, project.run("diagnose table")).0, table);
    // The snapshot at the exit has no table.
    assert_has(
        &screen(&ended_with(0, project.run("show table")).0),
        &["tickets", "types:"],
    );

    let main = &json(&ended_with(1, project.run("diagnose table --json")).0)["diagnoses"][0];
    assert_eq!(main["findings"][0]["holder"], "Desk.tickets");
    let page = fs::read_to_string(project.path("table/report.html")).unwrap();
    let (_, data) = page.split_once(r#"{"title":"#).unwrap();
    let data = json(&format!(
        r#"{{"title":{}"#,
        data.split_once("</script>").unwrap().0
    ));
    let snapshot = |index: &serde_json::Value| {
        index
            .as_u64()
            .map(|index| &data["snapshots"][index as usize])
    };
    let first = snapshot(&data["runs"][0]["firstShown"]).unwrap();
    assert_eq!(first["file"], main["after"]);
    assert_eq!(
        snapshot(&first["previous"]).map(|snapshot| &snapshot["file"]),
        Some(&main["before"]).filter(|name| !name.is_null())
    );

    let timeline = load_runs(project.path("table").as_ref())
        .unwrap()
        .timelines
        .remove(0);
    let is_during_a_snapshot = |at| {
        let mut events = timeline.snapshots.iter();
        events.any(|event| event.at < at && at < event.at + event.took.unwrap())
    };
    assert!(
        timeline
            .samples
            .iter()
            .any(|sample| is_during_a_snapshot(sample.at))
    );

    project
        .files("table", ".heaplens")
        .iter()
        .for_each(|file| fs::remove_file(file).unwrap());
    let without_references = ended_with(1, project.run("diagnose table")).0;
    assert_has(
        &without_references,
        &["heap-leak", &line, "no snapshot of the trend"],
    );
}
