//! Commands in `restricted` pods: first in sandbox pods whose image has Python, and then in the gateway's own.

use claw_tests::model::{Answer, Script};
use claw_tests::{Client, Run, new_session, scratch_dir, texts};
use serde_json::{Value, json};
use tokio::process::Command;

use super::fixture::namespace;
use super::talk;
use crate::support::network::{Route, connect, ingress_port, scripted_model};
use crate::support::repository;

const HOST: &str = "sandbox.localhost";
/// Prints the pod's name, and then the name of each thing that is closed to the command.
const PROBE: &str = "uname -n; env | grep -q CLAW_ || echo variables
    cat /proc/1/environ >/dev/null 2>&1 || echo process; touch /tmp/file 2>/dev/null || echo folder";

#[tokio::test]
#[ignore = "needs a cluster: tests/run cluster"]
async fn a_write_user_attaches_a_spreadsheet_approves_python_and_gets_a_chart() {
    let namespace = namespace().await;
    let address = format!("{HOST}:{}", ingress_port().await);
    let mut config = scripted_model().await;
    config["gateway"] = json!({
        "auth": {"tokens": [{"name": "ann", "token": "ann", "scopes": ["operator.write"]}]},
        "controlUi": {"allowedOrigins": [format!("http://{address}")]},
    });
    config["tools"] = json!({"alsoAllow": ["exec"], "exec": {"tenants": ["*"], "ask": "always"}});
    let spec = json!({
        "config": config,
        "ingress": {"host": HOST},
        "sandbox": {"image": "python:3-slim", "replicas": 1},
    });
    namespace.gateway("demo", spec).await;
    let old_pods = namespace.rolled("demo", 2, &[]).await;
    let url = Route::plain(HOST).url().await;
    let ann = connect(&url, "ann").await;
    let told = approved(&ann, PROBE).await;
    assert!(told.starts_with("demo-sandbox-"), "{told}");
    assert!(
        told.trim().ends_with("\nvariables\nprocess\nfolder"),
        "{told}"
    );

    let command = format!("python3 - <<'END'\n{}END", include_str!("chart.py"));
    let script = Script::new([exec(&command), Answer::text("Here it is.\nMEDIA:chart.png")]);
    let profiles = scratch_dir();
    let mut browser = Command::new("node");
    browser
        .args(["--test-reporter=spec", "cluster.js"])
        .current_dir(repository("tests/browser"))
        .env("ADDRESS", address)
        .env("CUE", &script.cue)
        .env("TMPDIR", profiles.path());
    let output = browser.output().await.expect("Node.js");
    let printed = [output.stdout, output.stderr].concat();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&printed)
    );

    namespace
        .patch("clawgateway/demo", json!({"spec": {"sandbox": null}}))
        .await;
    namespace
        .becomes("deployment/demo-sandbox", Value::Null)
        .await;
    let pods = namespace.rolled("demo", 2, &old_pods).await;
    let ann = connect(&url, "ann").await;
    let told = approved(&ann, &format!("{PROBE}; ls chart.png")).await;
    let (pod, rest) = told.trim().split_once('\n').expect(&told);
    assert!(pods.iter().any(|it| it == pod), "{told}");
    assert_eq!(rest, "variables\nprocess\nfolder\nchart.png");
}

fn exec(command: &str) -> Answer {
    let call = Answer::stream().call("a", "exec", json!({"command": command}));
    call.finish()
}

/// What the model is told of a command that the client has approved.
async fn approved(client: &Client, command: &str) -> String {
    let run = Run::new(&new_session(), [exec(command), Answer::text("done")]);
    talk::call(client, "chat.send", run.params.clone()).await;
    let wanted = json!({"request": {"runId": run.id}});
    let request = client.event("exec.approval.requested", wanted).await;
    let decision = json!({"id": request["id"], "decision": "allow-once"});
    talk::call(client, "exec.approval.resolve", decision).await;
    texts(&run.request(1).await.body).pop().unwrap()
}
