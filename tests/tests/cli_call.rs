//! `claw-gateway call`, and how it and `chat` find their gateway.

use std::process::Command;

use claw_tests::*;
use serde_json::{Value, json};

/// The printed payload, or else stderr.
async fn outcome(command: &mut Command) -> Result<Value, String> {
    let process = Process::spawn(command);
    if process.exit_status().await.success() {
        return Ok(serde_json::from_str(&process.stdout()).unwrap());
    }
    assert_eq!(process.stdout(), "");
    Err(process.stderr())
}

#[tokio::test]
async fn call_prints_the_payload_or_the_refusal() {
    let (gateway, home) = (Deployment::shared(Shape::Single).await, scratch_dir());
    let call = |arguments: &[&str]| {
        let mut command = claw_gateway(home.path());
        command
            .env("CLAW_URL", gateway.any_pod().url())
            .env("CLAW_TOKEN", TOKEN);
        command.arg("call").args(arguments);
        command
    };
    assert_has!(outcome(&mut call(&["health"])).await.unwrap(), {"ok": true});

    let ([client], key, note) = (
        gateway.clients().await,
        new_session(),
        "a\u{1b}[2J\u{9b}2Jb",
    );
    client.seed(&key, &[note]).await;
    let history = Process::spawn(&mut call(&[
        "chat.history",
        &json!({"sessionKey": key}).to_string(),
    ]));
    assert!(history.exit_status().await.success());
    assert!(!history.stdout().contains(['\u{1b}', '\u{9b}']));
    assert_eq!(
        texts(&serde_json::from_str(&history.stdout()).unwrap()),
        [note]
    );

    for (arguments, cause) in [
        (
            &["chat.history"][..],
            "INVALID_REQUEST: invalid chat.history params",
        ),
        (&["no.such.method"], "unknown method"),
        (&["health", "{broken"], "not JSON"),
        (&["health", "--token", "wrong"], "AUTH_TOKEN_MISMATCH"),
        (&["health", "--url", "localhost:1"], "ws://host:port"),
    ] {
        let complaint = outcome(&mut call(arguments)).await.unwrap_err();
        assert!(
            complaint.starts_with("error: ") && complaint.contains(cause),
            "{complaint}"
        );
    }
}

#[tokio::test]
async fn flags_beat_variables_which_beat_the_file() {
    let (gateway, home) = (Deployment::shared(Shape::Single).await, scratch_dir());
    let nobody = Port::reserve();
    let (good_url, dead_url) = (
        gateway.any_pod().url(),
        format!("ws://{}", nobody.address()),
    );
    let (good, bad) = ((good_url.as_str(), TOKEN), (dead_url.as_str(), "wrong"));
    let call = |file: (&str, &str), variables: Option<(&str, &str, &str)>, flags: &[&str]| {
        let config = json!({"gateway": {"remote": {"url": file.0, "token": file.1}}});
        std::fs::write(home.path().join("remote.json"), config.to_string()).unwrap();
        let mut command = claw_gateway(home.path());
        command
            .args(["call", "health", "--config", "remote.json"])
            .args(flags);
        if let Some((url, name, token)) = variables {
            command.env("CLAW_URL", url).env(name, token);
        }
        command
    };
    outcome(&mut call(good, None, &[])).await.unwrap();
    for name in ["CLAW_TOKEN", "OPENCLAW_GATEWAY_TOKEN"] {
        outcome(&mut call(bad, Some((good.0, name, good.1)), &[]))
            .await
            .unwrap();
    }
    for secret in ["--token", "--password"] {
        let flags = ["--url", good.0, secret, good.1];
        outcome(&mut call(bad, Some((bad.0, "CLAW_TOKEN", bad.1)), &flags))
            .await
            .unwrap();
    }
    let complaint = outcome(&mut call(bad, None, &[])).await.unwrap_err();
    assert!(
        complaint.contains(&format!("cannot connect to {dead_url}")),
        "{complaint}"
    );
}

#[tokio::test]
async fn the_local_gateway_is_reached_with_the_token_it_generated() {
    let (home, port) = (scratch_dir(), Port::reserve());
    std::fs::write(
        home.path().join("c.yaml"),
        format!("gateway:\n  port: {}", port.number()),
    )
    .unwrap();
    let pod = Pod::spawn(
        "pod",
        claw_gateway(home.path()).args(["serve", "--config", "c.yaml"]),
    );
    pod.ready().await;
    for place in [
        ["--config", "c.yaml"],
        ["--port", &port.number()],
        ["--url", &pod.url()],
    ] {
        let mut call = claw_gateway(home.path());
        outcome(call.args(["call", "sessions.list"]).args(place))
            .await
            .unwrap();
        let complaint = outcome(call.args(["--data-dir", "elsewhere"]))
            .await
            .unwrap_err();
        assert!(complaint.contains("--token"), "{complaint}");
    }
}

#[tokio::test]
async fn wss_needs_a_trusted_certificate() {
    let (gateway, home) = (Deployment::shared(Shape::Single).await, scratch_dir());
    let (authority, stranger) = (PrivateCa::generate(), PrivateCa::generate());
    let ingress = Relay::with_tls(&gateway.any_pod().address(), &authority).await;
    let trusting = |authority: &PrivateCa, arguments: &[&str]| {
        let mut command = claw_gateway(home.path());
        command.args(arguments).args(["--token", TOKEN]);
        command.args(["--url", &format!("wss://{}", ingress.address())]);
        command.env("SSL_CERT_FILE", authority.file("ca.pem"));
        command
    };
    outcome(&mut trusting(&authority, &["call", "health"]))
        .await
        .unwrap();
    let complaint = outcome(&mut trusting(&stranger, &["call", "health"]))
        .await
        .unwrap_err();
    assert!(complaint.contains("certificate"), "{complaint}");

    let chat = Process::spawn(&mut trusting(
        &authority,
        &["chat", "--lines", "--session", &new_session()],
    ));
    chat.write_stdin("hello\n");
    chat.prints(model::UNSCRIPTED).await;
}
