//! The benchmark works. What it measures is not judged here.

use std::{process::Command, time::Duration};

use claw_tests::{Port, Process, assert_has, claw_gateway, items, scratch_dir};
use serde_json::Value;

const BENCH: &str = env!("CARGO_BIN_EXE_claw-bench");

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "the benchmark reads /proc")]
async fn every_scenario_runs_at_a_tiny_size() {
    let folder = scratch_dir();
    let json = folder.path().join("run.json");
    let mut command = Command::new(BENCH);
    command.args(["--scale", "0.002", "--json"]).arg(&json);
    command
        .arg("--gateway")
        .arg(claw_gateway(folder.path()).get_program());
    let bench = Process::spawn(&mut command);
    let status = bench.exit_status_within(Duration::from_secs(600)).await;
    assert!(status.success());

    let report: Value = serde_json::from_slice(&std::fs::read(&json).unwrap()).unwrap();
    assert_has!(report, {"skipped": []});
    let figures = items(&report["figures"]);
    let scenario_of = |figure: &Value| Some(figure["name"].as_str()?.split_once('.')?.0.to_owned());
    let mut scenarios: Vec<_> = figures.iter().filter_map(scenario_of).collect();
    scenarios.dedup();
    assert_eq!(
        scenarios.join(" "),
        "floor start idle turns many-turns tool-turns latency abort history streams many-streams readers reconnect \
         large-session many-sessions admin large-reply scale-out quiet-pod tenants completions workspace sandbox approvals jobs neighbours"
    );
    let figure = |name: &str| figures.iter().find(|it| it["name"] == name).expect(name);
    assert_has!(figure("quiet-pod.events"), {"value": 0.0, "target": {"held": true}});
    assert_has!(figure("tenants.delayed.many.ack-ratio"), {"target": {"atMost": 1.3}});
    assert_has!(figure("workspace.time-ratio"), {"target": {"atMost": 1.2}});
    assert!(figure("tenants.delayed.round-trip.p50")["value"].as_f64() >= Some(20.0));
    for name in [
        "photos.unanswered",
        "photos.deaths",
        "storage.others.failures",
    ] {
        let figure = figure(&format!("neighbours.{name}"));
        assert_has!(figure, {"value": 0.0, "target": {"held": true}});
    }
    assert_has!(figure("neighbours.forks.peak-rss"), {"target": {"atMost": 400.0}});
    assert_has!(figure("neighbours.searches.others.slowdown"), {"target": {"atMost": 3.0}});
    for (name, done) in [
        ("subscriptions.subscription", 400.0),
        ("branches.step", 6.0),
        ("forks.delete", 2.0),
        ("file-forks.fork", 2.0),
        ("commands.command", 32.0),
    ] {
        assert_has!(figure(&format!("neighbours.{name}.done")), {"value": done});
    }

    let chart = Command::new(BENCH)
        .arg("chart")
        .args([&json, &json])
        .output()
        .unwrap();
    let svg = String::from_utf8(chart.stdout).unwrap();
    assert!(
        svg.contains("History page, p50") && svg.ends_with("</svg>\n"),
        "{svg}"
    );
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "the benchmark reads /proc")]
async fn a_comparison_takes_its_targets_from_the_other_gateway() {
    let (folder, port, model) = (scratch_dir(), Port::reserve(), Port::reserve());
    let json = folder.path().join("run.json");
    let other = r#"exec "$OTHER" serve --token secret --model scripted --metrics-port 0"#;
    let mut command = Command::new(BENCH);
    command.args(["history", "--compare", "--scale", "0.002", "--start", other]);
    command.args(["--url", &format!("ws://{}", port.address())]);
    command.args(["--token", "secret", "--model-port", &model.number()]);
    command.arg("--json").arg(&json);
    command.env("OTHER", claw_gateway(folder.path()).get_program());
    command.env("CLAW_DATA_DIR", folder.path().join("data"));
    command.env("CLAW_PORT", port.number());
    command.env("CLAW_MODEL_URL", format!("http://{}/v1", model.address()));
    let bench = Process::spawn(&mut command);
    let status = bench.exit_status_within(Duration::from_secs(300)).await;
    assert!(status.success());

    let report: Value = serde_json::from_slice(&std::fs::read(&json).unwrap()).unwrap();
    let page = |run: &Value| {
        let mut figures = items(&run["figures"]).iter();
        figures
            .find(|it| it["name"] == "history.page.p50")
            .unwrap()
            .clone()
    };
    let theirs = page(&report["against"])["value"].as_f64().unwrap();
    let at_most = page(&report)["target"]["atMost"].as_f64().unwrap();
    assert!((theirs / at_most - 12.0).abs() < 1e-6, "{theirs} {at_most}");
}
