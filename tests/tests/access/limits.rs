//! Failed log-ins, sockets, connections, requests in flight and JSON depth.

use tokio_tungstenite::tungstenite::Error;

use super::*;

const FOR: &str = "x-forwarded-for";

#[tokio::test]
async fn failed_logins_are_limited_by_client_and_lock_out_no_long_token() {
    let auth = json!({"rateLimit": {"maxAttempts": 2}});
    let gateway = start(json!({"trustedProxies": ["127.0.0.0/8"], "auth": auth})).await;
    let url = &gateway.any_pod().url();
    for spellings in [
        [
            "192.0.2.1",
            "192.0.2.9, 192.0.2.1:4711",
            "192.0.2.1, 127.0.0.5",
        ],
        ["2001:db8::1", "2001:db8::2", "[2001:db8::3]:4711"],
    ] {
        for address in &spellings[..2] {
            refusal(url, &[(FOR, address)], Some("wrong"), "token mismatch").await;
        }
        let client = [(FOR, spellings[2])];
        let error = refusal(url, &client, Some("wrong"), "gateway.auth.rateLimit").await;
        assert_has!(error, {"retryable": true, "details": {"code": "AUTH_RATE_LIMITED"}});
        assert!(matches!(error["retryAfterMs"].as_u64(), Some(1..=300_001)));
        assert_eq!(
            status(url, "/attachments/any", &client, Some("wrong")).await,
            429
        );
        enter(url, &client, Some(TOKEN), "operator.admin").await;
    }
    refusal(url, &[(FOR, "192.0.2.9")], Some("wrong"), "token mismatch").await;
}

#[tokio::test]
async fn a_client_cannot_name_its_own_address_and_a_lockout_ends() {
    let limit = json!({"maxAttempts": 1, "lockoutMs": 1000, "exemptLoopback": false});
    let gateway = start(json!({"auth": {"rateLimit": limit}})).await;
    let url = &gateway.any_pod().url();
    for code in ["AUTH_RATE_LIMITED", "AUTH_TOKEN_MISMATCH"] {
        eventually(code, async || {
            let address = format!("2001:db8:{:x}:{:x}::1", random(), random());
            knock(url, &[(FOR, &address)], Some("wrong")).await.1["error"]["details"]["code"]
                == code
        })
        .await;
    }
}

on_both!(own: a_secret_that_can_be_guessed_is_refused_past_the_limit_on_every_pod);

async fn a_secret_that_can_be_guessed_is_refused_past_the_limit_on_every_pod(plan: Plan) {
    let password = "correct horse battery staple";
    let (short, dull) = ("s3cret-Tok3n", "0".repeat(40));
    let tokens = json!([{"name": "a", "token": short}, {"name": "b", "token": dull}, {"name": "c", "token": TOKEN}]);
    let auth = json!({"mode": "password", "password": password, "tokens": tokens});
    let config = json!({"gateway": {"auth": auth, "trustedProxies": ["127.0.0.1"]}});
    let gateway = plan.config(config).start().await;
    let url = &gateway.pods[0].url();
    let (device, mut params) = (Device::generate(), connect_params());
    params["auth"] = json!({"password": password});
    let (_, hello) = device.handshake(url, params.clone()).await;
    let device_token = &hello["payload"]["auth"]["deviceToken"];

    // A guess beside a valid token counts too.
    params["auth"] = json!({"token": "a guess", "password": TOKEN});
    for _ in 0..10 {
        assert_has!(device.handshake(url, params.clone()).await.1, {"ok": true});
    }
    params["auth"] = json!({"deviceToken": device_token});
    for pod in &gateway.pods {
        let url = &pod.url();
        let is_refused = async || knock(url, &[], Some(password)).await.1["ok"] == false;
        eventually("the pod to hear of the failures", is_refused).await;
        for secret in [password, short, &dull, "wrong"] {
            refusal(url, &[], Some(secret), "too many failed log-ins").await;
            assert_eq!(
                status(url, "/attachments/any", &[], Some(secret)).await,
                429
            );
        }
        assert_has!(device.handshake(url, params.clone()).await.1, {"error": {"details": {"code": "AUTH_RATE_LIMITED"}}});
        enter(url, &[], Some(TOKEN), "operator.write").await;
        enter(url, &[(FOR, "192.0.2.1")], Some(password), "operator.admin").await;
    }
}

fn random() -> u16 {
    uuid::Uuid::new_v4().as_u128() as u16
}

#[tokio::test]
async fn sockets_and_connections_are_limited_and_their_places_come_back() {
    let gateway =
        start(json!({"limits": {"maxConnections": 1, "maxUnauthenticatedSockets": 3}})).await;
    let (pod, url) = (gateway.any_pod(), &gateway.any_pod().url());
    let first = enter(url, &[], Some(TOKEN), "operator.admin").await;
    let error = refusal(url, &[], Some(TOKEN), "gateway.limits.maxConnections").await;
    assert_has!(error, {"code": "UNAVAILABLE", "retryAfterMs": 1000});

    let mut strangers = Vec::new();
    let refused = loop {
        match Socket::try_open(url).await {
            Ok(socket) => strangers.push(socket),
            Err(Error::Http(response)) => break response,
            Err(error) => panic!("{error}"),
        }
        assert!(strangers.len() <= 3);
    };
    assert_eq!(refused.status(), 503);
    assert_eq!(refused.headers()["retry-after"], "1");
    assert_eq!(pod.probe("/healthz").await, 200);

    drop((first, strangers));
    eventually("a place", async || {
        Client::connect(url, |_| {}).await.is_ok()
    })
    .await;
}

#[tokio::test]
async fn requests_past_the_limit_wait_and_deep_json_is_refused() {
    let gateway = start(json!({"limits": {"maxRequestsInFlight": 1}})).await;
    let mut socket = Socket::connected(&gateway.any_pod().url()).await;
    let mut ids = vec![
        socket
            .post("health", json!({"pad": "x".repeat(1 << 20)}))
            .await,
    ];
    for method in ["sessions.list", "health"].repeat(20) {
        ids.push(socket.post(method, json!({})).await);
    }
    for id in ids {
        assert_has!(socket.frame(json!({"type": "res"})).await, {"id": id, "ok": true});
    }

    // The frame and its params are two levels.
    let nested = |depth| (0..depth).fold(json!("\\\"[{".repeat(99)), |inner, _| json!([inner]));
    assert_has!(socket.request("health", json!({"x": nested(62)})).await, {"ok": true});
    let response = socket.request("health", json!({"x": nested(63)})).await;
    assert_has!(response["error"], {"message": "invalid request frame: JSON may be nested at most 64 deep"});
}
