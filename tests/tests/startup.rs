//! Starting: with nothing set, with things missing, and with things wrong.

use std::{net::TcpListener, os::unix::fs::PermissionsExt, process::Command};

use claw_protocol::client::Credential;
use claw_tests::{postgres::Postgres, *};
use serde_json::json;

/// The one line with which `command` fails.
async fn failure_of(command: &mut Command) -> String {
    let process = Process::spawn(command);
    assert_eq!(process.exit_status().await.code(), Some(1));
    let stderr = process.stderr();
    assert!(
        stderr.starts_with("error: ") && stderr.lines().count() == 1,
        "{stderr}"
    );
    stderr
}

#[tokio::test]
async fn with_nothing_set_it_runs_on_echo_and_keeps_its_token() {
    let home = scratch_dir();
    let mut tokens = Vec::new();
    for total in [2, 4] {
        let pod = Pod::spawn(
            "pod",
            claw_gateway(home.path()).args(["serve", "--port", "0"]),
        );
        pod.ready().await;
        pod.prints("Token: ").await;
        assert!(pod.url().starts_with("ws://127.0.0.1:"));
        assert_eq!(pod.announced("Metrics on "), None);
        let token = pod.announced("Token: ").unwrap();
        let credential = Some(Credential::Token(token.clone()));
        let client = Client::connect(&pod.url(), |it| it.credential = credential)
            .await
            .unwrap();
        let run = client.start(Run::answering("main", "unused")).await;
        let reply = text_of(&client.ending(&run.id).await["message"]);
        assert!(
            reply.contains(&run.cue) && reply.contains("--model"),
            "{reply}"
        );
        assert_has!(client.idle("main").await, {"totalMessages": total});
        assert!(!pod.stderr().contains(&token));
        tokens.push(token);
    }
    assert!(tokens[0] == tokens[1] && tokens[0].len() >= 32);
}

#[tokio::test]
async fn the_generated_token_is_for_its_owner_only() {
    let home = scratch_dir();
    let serve = ["serve", "--port", "0", "--data-dir", "new/data"];
    let pod = Pod::spawn("pod", claw_gateway(home.path()).args(serve));
    pod.ready().await;
    let token = home.path().join("new/data/token").metadata().unwrap();
    assert_eq!(token.permissions().mode() & 0o077, 0);
}

#[tokio::test]
async fn flags_beat_variables_which_beat_the_file() {
    let config = json!({"gateway": {"auth": {"token": "from-the-file"}}});
    let gateway = Plan::new(Shape::Single).config(config).prepare().await;
    let tokens = [
        "from-the-flag",
        "from-our-variable",
        "from-openclaws-variable",
        "from-the-file",
    ];
    for winner in 0..tokens.len() {
        let mut serve = gateway.serve("pod");
        serve.env_remove("CLAW_TOKEN");
        serve.args(["--token", tokens[0]].iter().filter(|_| winner == 0));
        serve.envs((winner <= 1).then_some(("CLAW_TOKEN", tokens[1])));
        serve.envs((winner <= 2).then_some(("OPENCLAW_GATEWAY_TOKEN", tokens[2])));
        let pod = Pod::spawn("pod", &mut serve);
        pod.ready().await;
        assert_eq!(pod.announced("Token: "), None);
        for token in tokens {
            let credential = Some(Credential::Token(token.into()));
            let admitted = Client::connect(&pod.url(), |it| it.credential = credential).await;
            assert_eq!(admitted.is_ok(), token == tokens[winner], "{token}");
        }
    }
}

#[tokio::test]
async fn a_bad_config_ends_the_start_with_one_line_that_names_the_cause() {
    let home = scratch_dir();
    for (file, content, cause) in [
        ("absent.yaml", None, "absent.yaml"),
        ("broken.yaml", Some("gateway: [1,\n  b: }"), "broken.yaml"),
        ("broken.json", Some("{gateway: "), "broken.json"),
        ("a.yaml", Some("gateway:\n  port: many"), "gateway.port"),
        ("a.yaml", Some("gateway:\n  auth:\n    tokn: x"), "tokn"),
        (
            "a.yaml",
            Some("gateway:\n  auth:\n    token: ${NOT_SET}"),
            "NOT_SET",
        ),
        (
            "a.yaml",
            Some("agents:\n  defaults:\n    model: nowhere/m"),
            "a.yaml:3: agents.defaults.model",
        ),
    ] {
        if let Some(content) = content {
            std::fs::write(home.path().join(file), content).unwrap();
        }
        let serve = ["serve", "--port", "0", "--config", file];
        let line = failure_of(claw_gateway(home.path()).args(serve)).await;
        assert!(line.contains(cause), "{line}");
    }
}

#[tokio::test]
async fn a_taken_port_ends_the_start_with_one_line_that_names_it() {
    let gateway = Plan::new(Shape::Single).prepare().await;
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    for flag in ["--port", "--metrics-port"] {
        let line = failure_of(gateway.serve("pod").args([flag, &port])).await;
        assert!(line.contains(&port) && line.contains("in use"), "{line}");
    }
}

#[tokio::test]
async fn a_second_process_on_one_sqlite_file_is_refused() {
    let gateway = Plan::new(Shape::Single).start().await;
    let [client] = gateway.clients().await;
    let run = client.hang("main").await;
    let line = failure_of(&mut gateway.serve("second")).await;
    assert!(line.contains("another"), "{line}");
    run.release();
    client.ends(&run, "final", "partial rest").await;
    assert_eq!(run.requests().len(), 1);
}

#[tokio::test]
async fn on_postgres_the_token_must_be_configured() {
    let gateway = Plan::new(Shape::Cluster).prepare().await;
    let line = failure_of(gateway.serve("pod").env_remove("CLAW_TOKEN")).await;
    assert!(line.to_lowercase().contains("token"), "{line}");
}

#[tokio::test]
async fn pods_that_start_at_once_on_an_empty_database_form_one_gateway() {
    let mut gateway = Plan::new(Shape::Cluster).prepare().await;
    for _ in 0..6 {
        gateway.add_pod();
    }
    gateway.settled().await;
    let clients = gateway.clients::<6>().await;
    let run = clients[0].hang("main").await;
    for client in &clients {
        client.sees(&run, "partial").await;
    }
}

#[tokio::test]
async fn a_pod_waits_for_postgres_and_nats_and_says_so() {
    let (mut postgres, mut nats) = (
        Postgres::stopped(),
        Nats::stopped(&["--user", "u", "--pass", "hidden-pass"]),
    );
    let plan = Plan::new(Shape::Cluster)
        .variable(
            "CLAW_DATABASE_URL",
            &postgres.url().replace('@', ":hidden-pass@"),
        )
        .variable(
            "CLAW_NATS_URL",
            &nats.url().replace("//", "//u:hidden-pass@"),
        );
    let mut gateway = plan.prepare().await;
    let pod = gateway.add_pod();
    pod.listening().await;
    let assert_waits = async |what: &str| {
        pod.prints(what).await;
        assert_eq!(
            (pod.probe("/healthz").await, pod.probe("/readyz").await),
            (200, 503)
        );
    };
    assert_waits("waiting for Postgres").await;
    postgres.start().await;
    assert_waits("waiting for NATS").await;
    nats.start().await;
    pod.ready().await;
    pod.connect().await.turn("main", "at last").await;
    assert!(!pod.stderr().contains("hidden-pass"));
}

#[tokio::test]
async fn a_waiting_pod_stops_on_sigterm() {
    let nobody = Port::reserve();
    let url = format!("postgres://claw@{}/claw", nobody.address());
    let mut gateway = Plan::new(Shape::Cluster)
        .variable("CLAW_DATABASE_URL", &url)
        .prepare()
        .await;
    let pod = gateway.add_pod();
    pod.prints("waiting for Postgres").await;
    pod.signal(Signal::SIGTERM);
    assert!(pod.exit_status().await.success());
}

#[tokio::test]
async fn nats_is_reached_over_tls_with_a_private_authority_and_a_token() {
    let authority = PrivateCa::generate();
    let file = |name| authority.file(name).display().to_string();
    let (certificate, key) = (file("server.pem"), file("server.key"));
    let mut nats = Nats::stopped(&[
        "--tls",
        "--tlscert",
        &certificate,
        "--tlskey",
        &key,
        "--auth",
        "t0ken",
    ]);
    nats.start().await;
    let plan = Plan::new(Shape::Cluster)
        .variable(
            "CLAW_NATS_URL",
            &nats.url().replace("nats://", "tls://t0ken@"),
        )
        .variable("CLAW_NATS_CA", &file("ca.pem"));
    let gateway = plan.start().await;
    let clients = gateway.clients::<3>().await;
    let run = clients[0].hang("main").await;
    for client in &clients {
        client.sees(&run, "partial").await;
    }
}
