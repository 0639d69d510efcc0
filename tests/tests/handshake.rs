//! Getting in: the challenge, secrets, device proofs and scopes.

use claw_protocol::{
    ErrorCode, Scope,
    client::{Credential, Error},
};
use claw_tests::*;
use serde_json::{Value, json};

on_both!(shared:
    the_challenge_is_fresh_and_hello_states_the_limits,
    a_wrong_or_missing_secret_closes_the_socket,
    another_protocol_version_is_refused,
    the_first_frame_must_be_a_small_valid_connect,
    a_device_proof_is_verified,
    a_device_token_works_on_every_pod_for_its_device_and_scopes,
    a_scope_is_checked_before_the_params,
    every_advertised_method_exists,
);
on_both!(own: a_device_token_outlives_a_restart_but_not_its_secret);

fn connect_with(changes: Value) -> Value {
    let mut params = connect_params();
    for (name, value) in changes.as_object().unwrap() {
        params[name] = value.clone();
    }
    params
}

async fn assert_turned_away((mut socket, response): (Socket, Value), detail: &str, close: u16) {
    assert_has!(response, {"ok": false, "error": {"details": {"code": detail}}});
    assert_eq!(socket.close_code().await, Some(close));
}

async fn handshake(pod: &Pod, params: Value) -> (Socket, Value) {
    let mut socket = Socket::open(&pod.url()).await;
    let response = socket.request("connect", params).await;
    (socket, response)
}

async fn the_challenge_is_fresh_and_hello_states_the_limits(gateway: &Deployment) {
    let url = gateway.any_pod().url();
    let (first, second) = (Socket::open(&url).await, Socket::open(&url).await);
    assert_ne!(first.challenge["nonce"], second.challenge["nonce"]);
    assert!(first.challenge["ts"].is_u64());

    let [client] = gateway.clients().await;
    assert_has!(client.hello(), {
        "type": "hello-ok",
        "protocol": 4,
        "auth": {"role": "operator", "scopes": ["operator.admin"]},
        "policy": {"maxPayload": 26_214_400, "maxBufferedBytes": 52_428_800},
        "snapshot": {"sessionDefaults": {"mainSessionKey": "agent:main:main"}},
    });
}

async fn a_wrong_or_missing_secret_closes_the_socket(gateway: &Deployment) {
    for token in ["wrong", &TOKEN[..TOKEN.len() - 1], &format!("{TOKEN}x")] {
        let params = connect_with(json!({"auth": {"token": token}}));
        let attempt = handshake(gateway.any_pod(), params).await;
        assert_turned_away(attempt, "AUTH_TOKEN_MISMATCH", 1008).await;
    }
    let (url, params) = (gateway.any_pod().url(), connect_with(json!({"auth": {}})));
    let attempt = Device::generate().handshake(&url, params.clone()).await;
    assert_turned_away(attempt, "AUTH_TOKEN_MISSING", 1008).await;

    let (mut socket, response) = handshake(gateway.any_pod(), params).await;
    assert_has!(response, {"ok": false});
    assert_eq!(socket.close_code().await, Some(1008));
}

#[tokio::test]
async fn a_password_lets_in_only_those_who_know_it() {
    let auth = json!({"mode": "password", "password": "pässword 1"});
    let plan = Plan::new(Shape::Single).config(json!({"gateway": {"auth": auth}}));
    let gateway = plan.prepare().await;
    let pod = Pod::spawn("pod", gateway.serve("pod").env_remove("CLAW_TOKEN"));
    pod.ready().await;
    let with = async |password: &str| {
        let credential = Some(Credential::Password(password.into()));
        Client::connect(&pod.url(), |options| options.credential = credential).await
    };
    with("pässword 1").await.unwrap().history("main").await;
    assert!(matches!(with("password 1").await, Err(Error::Refused(_))));
    assert!(matches!(with("").await, Err(Error::Refused(_))));
}

async fn another_protocol_version_is_refused(gateway: &Deployment) {
    for version in [3, 5] {
        let params = connect_with(json!({"minProtocol": version, "maxProtocol": version}));
        let attempt = handshake(gateway.any_pod(), params).await;
        assert_has!(attempt.1["error"]["details"], {"expectedProtocol": 4});
        assert_turned_away(attempt, "PROTOCOL_MISMATCH", 1002).await;
    }
}

async fn the_first_frame_must_be_a_small_valid_connect(gateway: &Deployment) {
    let request =
        |method, params| json!({"type": "req", "id": "1", "method": method, "params": params});
    let padded = connect_with(json!({"userAgent": "x".repeat(70_000)}));
    for (frame, code) in [
        (request("health", json!({})).to_string(), 1008),
        (request("connect", json!({})).to_string(), 1008),
        (request("connect", padded).to_string(), 1009),
        ("{not json".into(), 1000),
    ] {
        let mut socket = Socket::open(&gateway.any_pod().url()).await;
        socket.send(frame.as_str()).await;
        assert_eq!(socket.close_code().await, Some(code), "{frame:.80}");
    }
}

async fn a_device_proof_is_verified(gateway: &Deployment) {
    let device = Device::generate();
    let (_, response) = device
        .handshake(&gateway.any_pod().url(), connect_params())
        .await;
    assert_has!(response, {"ok": true});

    for fault in [
        "SIGNATURE_INVALID",
        "NONCE_MISMATCH",
        "SIGNATURE_EXPIRED",
        "DEVICE_ID_MISMATCH",
    ] {
        let mut socket = Socket::open(&gateway.any_pod().url()).await;
        let (mut signed, mut challenge) = (connect_params(), socket.challenge.clone());
        match fault {
            "SIGNATURE_INVALID" => signed["scopes"] = json!(["operator.read"]),
            "NONCE_MISMATCH" => challenge["nonce"] = json!("another connection's"),
            "SIGNATURE_EXPIRED" => {
                challenge["ts"] = json!(challenge["ts"].as_u64().unwrap() - 600_000)
            }
            _ => {}
        }
        let mut params = connect_with(json!({"device": device.proof(&signed, &challenge)}));
        if fault == "DEVICE_ID_MISMATCH" {
            params["device"]["id"] = json!("0".repeat(64));
        }
        let response = socket.request("connect", params).await;
        assert_turned_away((socket, response), &format!("DEVICE_AUTH_{fault}"), 1008).await;
    }
}

/// The params with which the device comes back, for the read scope.
async fn earn_device_token(device: &Device, pod: &Pod) -> Value {
    let mut params = connect_with(json!({"scopes": ["operator.read"]}));
    let (_, response) = device.handshake(&pod.url(), params.clone()).await;
    params["auth"] = json!({"deviceToken": response["payload"]["auth"]["deviceToken"]});
    assert!(params["auth"]["deviceToken"].is_string(), "{response}");
    params
}

async fn a_device_token_works_on_every_pod_for_its_device_and_scopes(gateway: &Deployment) {
    let device = Device::generate();
    let params = earn_device_token(&device, &gateway.pods[0]).await;
    let (mut as_token, mut wider) = (params.clone(), params.clone());
    as_token["auth"] = json!({"token": params["auth"]["deviceToken"]});
    wider["scopes"] = json!(["operator.admin"]);

    for pod in &gateway.pods {
        for params in [&params, &as_token] {
            let (mut socket, response) = device.handshake(&pod.url(), params.clone()).await;
            assert_has!(response["payload"]["auth"], {"scopes": ["operator.read"]});
            assert_has!(socket.request("sessions.list", json!({"limit": 1})).await, {"ok": true});
        }
        let attempt = device.handshake(&pod.url(), wider.clone()).await;
        assert_turned_away(attempt, "AUTH_SCOPE_MISMATCH", 1008).await;
        let attempt = Device::generate()
            .handshake(&pod.url(), params.clone())
            .await;
        assert_turned_away(attempt, "AUTH_DEVICE_TOKEN_MISMATCH", 1008).await;
        assert_has!(handshake(pod, params.clone()).await.1, {"ok": false});
    }
}

async fn a_device_token_outlives_a_restart_but_not_its_secret(plan: Plan) {
    let (mut gateway, device) = (plan.start().await, Device::generate());
    let params = earn_device_token(&device, gateway.any_pod()).await;
    gateway.restart().await;
    let (_, response) = device
        .handshake(&gateway.any_pod().url(), params.clone())
        .await;
    assert_has!(response, {"ok": true});

    gateway.pods.clear();
    let pod = Pod::spawn(
        "pod",
        gateway.serve("pod").env("CLAW_TOKEN", "a-rotated-secret"),
    );
    pod.ready().await;
    assert_has!(device.handshake(&pod.url(), params).await.1, {"ok": false});
}

async fn a_scope_is_checked_before_the_params(gateway: &Deployment) {
    let needs = [
        ("chat.history", Scope::Read),
        ("chat.startup", Scope::Read),
        ("chat.message.get", Scope::Read),
        ("sessions.list", Scope::Read),
        ("sessions.messages.subscribe", Scope::Read),
        ("chat.send", Scope::Write),
        ("chat.abort", Scope::Write),
        ("sessions.patch", Scope::Write),
        ("chat.inject", Scope::Admin),
    ];
    for held in [
        None,
        Some(Scope::Read),
        Some(Scope::Write),
        Some(Scope::Admin),
    ] {
        let url = gateway.any_pod().url();
        let client = Client::connect(&url, |it| it.scopes = held.into_iter().collect());
        let client = client.await.unwrap();
        assert_has!(client.call("health", json!({})).await, {"ok": true});
        let subscription = client.request("sessions.subscribe", json!({})).await;
        assert_eq!(subscription.is_ok(), held.is_some());
        for (method, needed) in needs {
            let error = client.refused(method, json!({"surplus": 1})).await;
            if held < Some(needed) {
                assert_has!(error, {"code": "FORBIDDEN", "details": {"missingScope": needed}});
            } else {
                assert_has!(error, {"code": "INVALID_REQUEST"});
            }
        }
    }
}

async fn every_advertised_method_exists(gateway: &Deployment) {
    let [client] = gateway.clients().await;
    let methods = items(&client.hello()["features"]["methods"]);
    assert!(methods.contains(&json!("chat.inject")));
    for method in methods {
        let method = method.as_str().unwrap();
        if let Err(refusal) = client.request(method, json!({"surplus": 1})).await {
            assert_eq!(refusal.code, ErrorCode::InvalidRequest, "{method}");
            assert!(!refusal.message.contains("unknown method"), "{method}");
        }
    }
    let error = client.refused("no.such.method", json!({})).await;
    assert_has!(error, {"code": "INVALID_REQUEST", "message": "unknown method: no.such.method"});
}
