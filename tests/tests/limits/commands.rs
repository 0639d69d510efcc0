//! Shares of commands, other tools, runs and rendering.

use std::cell::Cell;

use claw_tests::*;
use serde_json::{Value, json};

use super::backlog::{flood, passes_a_backlog, used, waiting};
use crate::tools::mcp_server::Mock;
use crate::tools::{Stubborn, assert_fails, config, exec, results, start_calls};

const MIB: usize = 1 << 20;

/// One pod, and its tenants `ann`, `bob` and `cat`, who may run commands.
async fn start(mut config: Value, limits: Value) -> (Deployment, [Client; 3]) {
    let names = ["ann", "bob", "cat"];
    let tokens =
        names.map(|name| json!({"name": name, "token": name, "scopes": ["operator.write"]}));
    config["gateway"] = json!({"auth": {"tokens": tokens}, "limits": limits});
    config["tools"]["exec"]["tenants"] = json!(["*"]);
    let gateway = Plan::new(Shape::Single).config(config).start().await;
    let clients = gateway.clients_with(names).await;
    (gateway, clients)
}

fn refusals(limit: &str) -> String {
    format!(r#"claw_limit_refusals_total{{limit="{limit}"}}"#)
}

fn background(command: &str) -> (&'static str, Value) {
    ("exec", json!({"command": command, "background": true}))
}

/// Returns the background run's id.
async fn start_job(client: &Client, session: &str, call: (&str, Value)) -> Value {
    let [started] = results(client, session, [call]).await;
    serde_json::from_str::<Value>(&started.unwrap()).unwrap()["runId"].take()
}

async fn runs_a_command(client: &Client) {
    let [result] = results(client, &new_session(), [exec("echo served")]).await;
    assert_eq!(result.unwrap().trim(), "served");
}

async fn no_command_counts(pod: &Pod) {
    for limit in ["commands", "backgroundCommands"] {
        pod.metric_becomes(&used(limit, "pod"), 0.0).await;
    }
}

#[tokio::test]
async fn background_commands_leave_room_for_the_foreground_and_for_neighbours() {
    let (gateway, [ann, bob, cat]) = start(config(), json!({"maxCommands": 4})).await;
    let pod = gateway.any_pod();
    let first = start_job(&ann, "main", background("sleep 600")).await;
    assert_eq!(pod.metric(&used("backgroundCommands", "tenant")).await, 1.0);
    let [refused] = results(&ann, "other", [background("sleep 600")]).await;
    assert_fails(&refused, r#"their share of the limit "backgroundCommands""#);
    assert_fails(&refused, "stop a background command with the process tool");
    assert_eq!(pod.metric(&refusals("backgroundCommands")).await, 1.0);

    for neighbour in [&bob, &cat] {
        start_job(neighbour, "main", background("sleep 600")).await;
    }
    let [owner] = gateway.clients().await;
    let [refused] = results(&owner, "main", [background("sleep 600")]).await;
    assert_fails(
        &refused,
        r#"the gateway has reached the limit "backgroundCommands""#,
    );
    runs_a_command(&ann).await;

    let stop = ("process", json!({"action": "stop", "runId": first}));
    let [stopped] = results(&ann, "main", [stop]).await;
    stopped.unwrap();
    start_job(&ann, "other", background("sleep 600")).await;
}

#[tokio::test]
async fn a_command_over_the_share_waits_and_is_then_refused() {
    let (gateway, [ann, bob, _]) = start(config(), json!({"maxCommands": 4})).await;
    let pod = gateway.any_pod();
    let long = start_calls(&ann, "main", &[exec("sleep 600"), exec("sleep 600")]).await;
    pod.metric_becomes(&used("commands", "tenant"), 1.0).await;
    assert_eq!(pod.metric(&used("commands", "pod")).await, 0.5);

    let unwanted = Stubborn::new();
    let calls = [exec(&unwanted.command()), background(&unwanted.command())];
    let (refused, (), ()) = tokio::join!(
        results(&ann, "other", calls),
        async { pod.metric_becomes(&waiting("commands"), 2.0).await },
        runs_a_command(&bob)
    );
    for result in &refused {
        assert_fails(result, r#"their share of the limit "commands""#);
    }
    assert!(!unwanted.is_running());
    assert_eq!(pod.metric(&refusals("commands")).await, 2.0);

    tokio::join!(runs_a_command(&ann), async {
        pod.metric_becomes(&waiting("commands"), 1.0).await;
        ann.abort(&long).await;
    });
    no_command_counts(pod).await;
}

#[tokio::test]
async fn a_command_counts_until_its_processes_are_gone_however_it_is_stopped() {
    let (gateway, [ann, ..]) = start(config(), json!({"memoryBytes": 512 * MIB})).await;
    let pod = gateway.any_pod();
    for (method, key) in [
        ("chat.abort", "sessionKey"),
        ("sessions.reset", "key"),
        ("sessions.delete", "key"),
    ] {
        let (session, job, work) = (new_session(), Stubborn::new(), Stubborn::new());
        start_job(&ann, &session, background(&job.command())).await;
        let _run = start_calls(&ann, &session, &[exec(&work.command())]).await;
        job.started().await;
        work.started().await;
        assert_eq!(pod.metric(&used("commands", "pod")).await, 2.0 / 128.0);
        ann.call(method, json!({key: session})).await;
        no_command_counts(pod).await;
        assert!(!job.is_running() && !work.is_running(), "{method}");
    }
}

#[tokio::test]
async fn room_comes_back_when_a_command_ends_fails_to_start_or_times_out() {
    let mut config = config();
    config["tools"]["exec"]["timeoutSeconds"] = 2.into();
    let (gateway, [ann, ..]) = start(config, json!({})).await;
    let endings = [
        ("exit 3", "exit status 3"),
        ("no program takes a \0", "could not be run"),
        ("sleep 600", "timed out"),
        // The pause lets the watcher join the group, so that it is suspended too.
        ("sleep 1; kill -STOP 0", "timed out"),
    ];
    for result in results(&ann, "main", endings.map(|it| background(it.0))).await {
        result.unwrap();
    }
    let ended = results(&ann, "main", endings.map(|it| exec(it.0))).await;
    for (result, (_, cause)) in ended.iter().zip(endings) {
        assert_fails(result, cause);
    }
    no_command_counts(gateway.any_pod()).await;
}

#[tokio::test]
async fn a_background_command_that_its_session_refuses_does_not_count() {
    let (gateway, [ann, ..]) = start(config(), json!({"maxCommands": 64})).await;
    let calls: [_; 17] = std::array::from_fn(|index| background(&format!("sleep 60{index}")));
    let started = results(&ann, "main", calls).await;
    assert_eq!(started.iter().filter(|it| it.is_err()).count(), 1);
    assert_eq!(gateway.metric(&used("commands", "pod")).await, 16.0 / 64.0);
}

#[tokio::test]
async fn remote_commands_count_too() {
    let (sshd, mut config) = (Sshd::running().await, config());
    config["tools"]["exec"]["hosts"]["box"] = sshd.settings("host");
    config["tools"]["exec"]["hosts"]["box"]["tenants"] = json!(["ann"]);
    let (gateway, [ann, ..]) = start(config, json!({"maxCommands": 4})).await;
    let job = Stubborn::new();
    let call = json!({"command": job.command(), "host": "box", "background": true});
    let id = start_job(&ann, "main", ("exec", call)).await;
    job.started().await;
    assert_eq!(gateway.metric(&used("commands", "tenant")).await, 0.5);
    ann.call("chat.abort", json!({"runId": id})).await;
    no_command_counts(gateway.any_pod()).await;
}

#[tokio::test]
async fn mcp_calls_over_the_share_wait_and_are_then_refused() {
    let (mock, mut config) = (Mock::stdio("old"), config());
    config["mcp"]["servers"]["m"] = mock.settings();
    config["mcp"]["servers"]["m"]["tenants"] = json!(["*"]);
    config["mcp"]["servers"]["brief"] = config["mcp"]["servers"]["m"].clone();
    config["mcp"]["servers"]["brief"]["requestTimeoutMs"] = 500.into();
    let (gateway, [ann, bob, _]) = start(config, json!({"memoryBytes": 64 * MIB})).await;
    let (pod, echo) = (gateway.any_pod(), || [("m__echo", json!({"word": "hi"}))]);
    let hanging = start_calls(&ann, "main", &vec![("m__hang", json!({})); 8]).await;
    pod.metric_becomes(&used("mcpCalls", "tenant"), 1.0).await;
    let [refused] = results(&ann, "other", [("brief__echo", json!({"word": "hi"}))]).await;
    assert_fails(&refused, r#"their share of the limit "mcpCalls""#);
    assert_fails(&refused, "Try again later");
    assert_eq!(pod.metric(&refusals("mcpCalls")).await, 1.0);

    let ([late], ()) = tokio::join!(results(&ann, "other", echo()), async {
        pod.metric_becomes(&waiting("mcpCalls"), 1.0).await;
        let [served] = results(&bob, "main", echo()).await;
        assert!(served.unwrap().starts_with("hi from"));
        assert_eq!(mock.noted("call echo").len(), 1);
        ann.abort(&hanging).await;
    });
    assert!(late.unwrap().starts_with("hi from"));
    pod.metric_becomes(&used("mcpCalls", "pod"), 0.0).await;
}

#[tokio::test]
async fn a_tenant_reads_one_large_file_at_a_time() {
    let (folder, mut config) = (scratch_dir(), config());
    std::fs::write(
        folder.path().join("large"),
        "a line of the file\n".repeat(150_000),
    )
    .unwrap();
    std::fs::write(folder.path().join("small"), "a word").unwrap();
    config["agents"]["defaults"]["workspace"] = json!(folder.path());
    config["agents"]["defaults"]["sharedFiles"] = json!(["large", "small"]);
    let (gateway, [ann, bob, _]) = start(config, json!({"memoryBytes": 512 * MIB})).await;
    let reads = async |client, path, start| {
        let [text] = results(client, &new_session(), [("read", json!({"path": path}))]).await;
        assert!(text.unwrap().starts_with::<&str>(start));
    };
    let heavy = async || reads(&ann, "large", "a line of").await;
    let light = async || reads(&bob, "small", "a word").await;
    passes_a_backlog(gateway.any_pod(), "readToolBytes", heavy, light).await;
}

async fn renders(client: &Client, words: usize) {
    let params = json!({"texts": ["word ".repeat(words)]});
    let answer = client.call("markdown.render", params).await;
    let html = answer["rendered"][0]["html"].as_str().unwrap();
    assert!(html.starts_with("<p>word") && html.len() > 5 * words);
}

#[tokio::test]
async fn a_flood_of_renders_is_not_ahead_of_a_neighbours() {
    // However large the pod is, a third of the longest text takes over half of a share.
    let (gateway, [ann, bob, _]) = start(config(), json!({"memoryBytes": 8192 * MIB})).await;
    let (heavy, light) = (
        async || renders(&ann, 70_000).await,
        async || renders(&bob, 1).await,
    );
    passes_a_backlog(gateway.any_pod(), "rendering", heavy, light).await;
}

#[tokio::test]
async fn a_small_pod_renders_one_of_the_longest_texts_at_a_time() {
    let (gateway, [ann, bob, _]) = start(config(), json!({"memoryBytes": 512 * MIB})).await;
    let both = async || {
        tokio::join!(renders(&ann, MIB / 5), renders(&bob, MIB / 5));
    };
    let series = waiting("rendering");
    let one_waits = gateway.any_pod().metric_becomes(&series, 1.0);
    flood(1, &Cell::new(0), both, one_waits).await;
}

#[tokio::test]
async fn a_flood_of_highlighting_is_not_ahead_of_a_neighbours() {
    let (gateway, [ann, bob, _]) = start(config(), json!({})).await;
    let highlights = async |client: &Client, lines| {
        let params = json!({"language": "json", "code": "[1, true]\n".repeat(lines)});
        let answer = client.call("markdown.highlight", params).await;
        assert!(items(&answer["stretches"]).contains(&json!([4, "constant"])));
    };
    let (heavy, light) = (
        async || highlights(&ann, 1000).await,
        async || highlights(&bob, 1).await,
    );
    passes_a_backlog(gateway.any_pod(), "highlighting", heavy, light).await;
}

async fn start_with_runs(most: u32) -> (Deployment, [Client; 3]) {
    start(
        json!({"agents": {"defaults": {"maxConcurrent": most}}}),
        json!({}),
    )
    .await
}

#[tokio::test]
async fn only_the_default_tenant_can_have_all_of_a_pods_runs() {
    let (gateway, [ann, bob, _]) = start_with_runs(2).await;
    let pod = gateway.any_pod();
    let first = ann.hang("first").await;
    let second = ann.start(Run::answering("second", "ok")).await;
    pod.metric_becomes(&waiting("maxConcurrent"), 1.0).await;
    assert_eq!(pod.metric(&used("maxConcurrent", "tenant")).await, 1.0);
    bob.turn("main", "served").await;
    assert!(second.requests().is_empty());
    ann.abort(&first).await;
    ann.ends(&second, "final", "ok").await;

    let [owner] = gateway.clients().await;
    let (first, _second) = (owner.hang("first").await, owner.hang("second").await);
    assert_eq!(pod.metric(&used("maxConcurrent", "pod")).await, 1.0);
    let _third = owner.start(Run::hanging("third")).await;
    pod.metric_becomes(&waiting("maxConcurrent"), 1.0).await;
    let bobs = bob.start(Run::answering("main", "ok")).await;
    pod.metric_becomes(&waiting("maxConcurrent"), 2.0).await;
    first.release();
    bob.ends(&bobs, "final", "ok").await;
}

#[tokio::test]
async fn tenants_take_turns_on_a_pod_that_has_one_run_at_a_time() {
    let (gateway, [ann, bob, _]) = start_with_runs(1).await;
    let pod = gateway.any_pod();
    let first = ann.hang("first").await;
    let second = ann.start(Run::answering("second", "ok")).await;
    pod.metric_becomes(&waiting("maxConcurrent"), 1.0).await;
    let bobs = bob.start(Run::hanging("main")).await;
    pod.metric_becomes(&waiting("maxConcurrent"), 2.0).await;
    first.release();
    bob.sees(&bobs, "partial").await;
    pod.metric_becomes(&waiting("maxConcurrent"), 1.0).await;
    assert!(second.requests().is_empty());
    bobs.release();
    ann.ends(&second, "final", "ok").await;
    pod.metric_becomes(&used("maxConcurrent", "pod"), 0.0).await;
}
