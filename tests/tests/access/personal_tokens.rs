//! Personal tokens. The browser tests have the page's part, and makers whose groups change.

use std::time::{SystemTime, UNIX_EPOCH};

use futures_util::future::join_all;

use super::*;

const DAY_MS: i64 = 24 * 60 * 60 * 1000;

on_both!(own: a_personal_token_acts_as_its_maker_within_its_limits);

fn now_ms() -> i64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_millis() as i64
}

/// The token's id and secret.
async fn create(maker: &Client, mut params: Value) -> (Value, String) {
    params["label"] = "a script".into();
    let mut made = maker.call("tokens.create", params).await;
    (
        made["id"].take(),
        made["token"].as_str().unwrap().to_owned(),
    )
}

async fn a_personal_token_acts_as_its_maker_within_its_limits(plan: Plan) {
    let tokens = json!([
        {"name": "ann", "token": "anns"},
        {"name": "bob", "token": "bobs", "tenant": "ann"},
        {"name": "ops", "token": "opss", "scopes": ["operator.admin"], "crossTenant": true},
        {"name": "ops", "token": "ops-at-home", "scopes": ["operator.admin"]},
    ]);
    let gateway = plan
        .config(json!({"gateway": {"auth": {"tokens": tokens}}}))
        .start()
        .await;
    Box::pin(works_wherever_its_maker_does(&gateway)).await;
    Box::pin(is_no_wider_than_asked(&gateway)).await;
    Box::pin(is_revoked_with_those_that_it_made(&gateway)).await;
    Box::pin(expires(&gateway)).await;
    Box::pin(is_limited_in_number(&gateway)).await;
}

async fn works_wherever_its_maker_does(gateway: &Deployment) {
    let ([ann, shared], url) = (
        gateway.clients_with(["anns", TOKEN]).await,
        &gateway.any_pod().url(),
    );
    let (_, token) = create(&ann, json!({})).await;
    assert!(!gateway.stores(&token[5..]).await);
    let listed = ann.call("tokens.list", json!({})).await;
    assert_has!(listed["tokens"], [{"label": "a script", "scopes": ["operator.write"], "lastUsedAt": null}]);
    let time = |name: &str| listed["tokens"][0][name].as_i64().unwrap();
    assert_eq!(time("expiresAt") - time("createdAt"), 90 * DAY_MS);

    let as_saved = format!("\u{feff}{token}\r\n");
    let path = upload(&mut enter(url, &[], Some(&as_saved), "operator.write").await).await;
    assert_eq!(status(url, &path, &[], Some(&token)).await, 200);
    assert_eq!(
        status(url, &path, &[], Some(&token[..token.len() - 1])).await,
        401
    );
    for field in ["token", "password"] {
        let mut params = connect_params();
        params["auth"] = json!({field: token});
        let (mut socket, hello) = Device::generate().handshake(url, params).await;
        // A device token would outlive a revocation.
        assert_eq!(
            hello["payload"]["auth"],
            json!({"method": "token", "role": "operator", "scopes": ["operator.write"]})
        );
        assert_eq!(
            socket.request("identity.get", json!({})).await["payload"],
            ann.call("identity.get", json!({})).await
        );
    }
    let (_, of_shared) = create(&shared, json!({"scopes": ["operator.read"]})).await;
    enter(url, &[], Some(&of_shared), "operator.read").await;
}

async fn is_no_wider_than_asked(gateway: &Deployment) {
    let [ann, ops, at_home] = gateway.clients_with(["anns", "opss", "ops-at-home"]).await;
    for (params, words) in [
        (json!({"label": " "}), "must not be blank"),
        (
            json!({"label": "a", "scopes": ["operator.admin"]}),
            "missing scope",
        ),
        (json!({"label": "a", "scopes": []}), "scopes: must list"),
        (
            json!({"label": "a", "scopes": ["operator.read", "write"]}),
            "scopes: must list",
        ),
        (
            json!({"label": "a", "expiresAt": now_ms() / 1000 + 3600}),
            "milliseconds",
        ),
        (
            json!({"label": "a", "expiresAt": now_ms() + 367 * DAY_MS}),
            "within 366 days",
        ),
    ] {
        let error = ann.refused("tokens.create", params).await.to_string();
        assert!(error.contains(words), "{error}");
    }
    for (maker, scope, crosses) in [
        (&ops, "operator.admin", true),
        (&ops, "operator.write", false),
        (&at_home, "operator.admin", false),
    ] {
        let (_, token) = create(maker, json!({"scopes": [scope]})).await;
        let mut socket = enter(&gateway.any_pod().url(), &[], Some(&token), scope).await;
        assert_has!(socket.request("sessions.list", json!({"tenant": "ann"})).await, {"ok": crosses});
    }
    let (_, reading) = create(&ops, json!({"scopes": ["operator.read"]})).await;
    let (mut socket, mut params) = (
        Socket::open(&gateway.any_pod().url()).await,
        connect_params(),
    );
    (params["auth"], params["scopes"]) = (
        json!({"token": reading}),
        json!(["operator.admin", "operator.approvals"]),
    );
    assert_has!(socket.request("connect", params).await["payload"]["auth"], {"scopes": ["operator.read"]});
    for method in ["exec.approval.list", "tokens.list"] {
        assert_has!(socket.request(method, json!({})).await["error"], {"code": "FORBIDDEN"});
    }
}

async fn is_revoked_with_those_that_it_made(gateway: &Deployment) {
    let [ops, bob] = gateway.clients_with(["opss", "bobs"]).await;
    let expires_at = now_ms() + DAY_MS;
    let (id, token) = create(&ops, json!({"expiresAt": expires_at})).await;
    let (_, unrelated) = create(&ops, json!({})).await;
    let [script, bystander] = gateway.clients_with([&token, &unrelated]).await;
    let wider = json!({"label": "a", "scopes": ["operator.admin"]});
    assert_has!(script.refused("tokens.create", wider).await, {"code": "FORBIDDEN"});
    let longer = json!({"label": "a", "expiresAt": expires_at + 1});
    assert!(
        script
            .refused("tokens.create", longer)
            .await
            .to_string()
            .contains("this token's own")
    );
    let made = script.call("tokens.create", json!({"label": "a"})).await;
    assert_has!(made, {"expiresAt": expires_at});

    let mut sockets = Vec::new();
    for pod in &gateway.pods {
        for token in [&token, made["token"].as_str().unwrap()] {
            sockets.push(enter(&pod.url(), &[], Some(token), "operator.write").await);
        }
    }
    assert_has!(bob.call("tokens.revoke", json!({"id": id})).await, {"revoked": false});
    assert_has!(ops.call("tokens.revoke", json!({"id": id})).await, {"revoked": true});
    for mut socket in sockets {
        assert_eq!(socket.close_code().await, Some(1008));
    }
    refusal(
        &gateway.any_pod().url(),
        &[],
        made["token"].as_str(),
        "revoked",
    )
    .await;
    assert_has!(bystander.call("identity.get", json!({})).await, {"name": "ops"});
    assert_has!(ops.call("audit.list", json!({"limit": 2})).await["records"], [
        {"action": "token-revoke", "actor": "ops", "details": {"id": id}},
        {"action": "token-create", "details": {"id": made["id"], "madeWith": id}},
    ]);
}

async fn expires(gateway: &Deployment) {
    let ([bob], url) = (
        gateway.clients_with(["bobs"]).await,
        &gateway.any_pod().url(),
    );
    // On a starved machine a token may expire before it is used.
    eventually("a token to expire in use", async || {
        let params = json!({"label": "a", "expiresAt": now_ms() + 1500});
        let Ok(made) = bob.request("tokens.create", params).await else {
            return false;
        };
        let (mut socket, hello) = knock(url, &[], made["token"].as_str()).await;
        assert_eq!(socket.close_code().await, Some(1008));
        eventually("its refusal", async || {
            knock(url, &[], made["token"].as_str()).await.1["ok"] == false
        })
        .await;
        hello["ok"] == true
    })
    .await;
}

async fn is_limited_in_number(gateway: &Deployment) {
    let makers = gateway.clients_with(["bobs"; 3]).await;
    join_all(makers.iter().map(async |maker| {
        loop {
            match maker.request("tokens.create", json!({"label": "a"})).await {
                Err(error) if !error.retryable => {
                    break assert!(error.message.contains("already have 50"));
                }
                _ => {}
            }
        }
    }))
    .await;
    assert_eq!(
        items(&makers[0].call("tokens.list", json!({})).await["tokens"]).len(),
        50
    );
}
