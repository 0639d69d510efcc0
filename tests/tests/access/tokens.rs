//! Named tokens.

use super::*;

#[tokio::test]
async fn a_named_token_has_its_tenant_and_its_ceiling() {
    let gateway = start(json!({"auth": {"tokens": [
        {"name": "ann", "token": "anns-old"},
        {"name": "ann", "token": "anns-new"},
        {"name": "viewer", "token": "viewers", "tenant": "ann", "scopes": ["operator.read"]},
        {"name": "probe", "token": "probes", "tenant": "ann", "scopes": []},
    ]}}))
    .await;
    let url = &gateway.any_pod().url();
    let path = upload(&mut enter(url, &[], Some("anns-old"), "operator.write").await).await;
    for (token, scope, sessions, download) in [
        ("anns-new", "operator.write", 1, 200),
        ("viewers", "operator.read", 1, 200),
        (TOKEN, "operator.admin", 0, 404),
    ] {
        let mut socket = enter(url, &[], Some(token), scope).await;
        assert_eq!(session_count(&mut socket).await, sessions, "{token}");
        assert_eq!(status(url, &path, &[], Some(token)).await, download);
    }
    assert_has!(knock(url, &[], Some("probes")).await.1["payload"]["auth"], {"scopes": []});
    assert_eq!(status(url, &path, &[], Some("probes")).await, 403);
    assert_eq!(status(url, &path, &[], None).await, 401);
    refusal(url, &[], None, "send the gateway's token").await;

    let (device, mut params) = (Device::generate(), connect_params());
    params["auth"] = json!({"token": "viewers"});
    let (_, hello) = device.handshake(url, params.clone()).await;
    params["auth"] = json!({"deviceToken": hello["payload"]["auth"]["deviceToken"]});
    let (mut socket, hello) = device.handshake(url, params).await;
    assert_has!(hello["payload"]["auth"], {"method": "device-token", "scopes": ["operator.read"]});
    assert_eq!(session_count(&mut socket).await, 1);
}

#[tokio::test]
async fn a_run_belongs_to_its_name_on_any_connection() {
    let gateway = start(json!({"auth": {"tokens": [
        {"name": "ann", "token": "anns-old", "tenant": "team"},
        {"name": "ann", "token": "anns-new", "tenant": "team"},
        {"name": "bob", "token": "bobs", "tenant": "team"},
    ]}}))
    .await;
    let with = |token| gateway.any_pod().connect_with(token);
    let run = with("anns-old").await.hang("main").await;
    let error = with("bobs")
        .await
        .refused("chat.abort", json!({"runId": run.id}))
        .await;
    assert_has!(error, {"message": "unauthorized"});
    assert_has!(with("anns-new").await.abort(&run).await, {"aborted": true});
}

#[tokio::test]
async fn settings_that_would_mix_users_up_stop_the_start() {
    let named = |name: &str, token: &str| json!({"name": name, "token": token});
    let in_tenant =
        |tenant: &str| json!({"tokens": [{"name": "a", "token": "t", "tenant": tenant}]});
    let oidc = |mut oidc: Value| {
        oidc["issuer"] = "https://127.0.0.1:9".into();
        json!({"mode": "oidc", "oidc": oidc})
    };
    for (auth, words) in [
        (in_tenant("proxy:ann"), "tokens[0].tenant"),
        (in_tenant("a\0b"), "tokens[0].tenant"),
        (in_tenant(&"x".repeat(65)), "tokens[0].tenant"),
        (
            json!({"tokens": [named("a", "t"), named("b", " t")]}),
            "must differ",
        ),
        (json!({"tokens": [named("a", TOKEN)]}), "must differ"),
        (json!({"tokens": [named("a", " ")]}), "must not be empty"),
        (
            json!({"tokens": [named("shared-secret", "t")]}),
            "tokens[0].name",
        ),
        (
            json!({"tokens": [{"name": "a", "token": "t", "scope": []}]}),
            "did you mean scopes",
        ),
        (
            json!({"identityScopes": {"ann": ["operator.reed"]}}),
            "must be one of",
        ),
        (
            json!({"identityTenants": {"a@x.test": "a", "A@x.test": "b"}}),
            "listed twice",
        ),
        (
            json!({"mode": "trusted-proxy", "trustedProxy": {"userHeader": "x"}}),
            "trustedProxies",
        ),
        (json!({"mode": "oidc"}), "gateway.auth.oidc"),
        (oidc(json!({})), "needs clientId"),
        (oidc(json!({"clientId": "claw"})), "gateway.publicOrigin"),
        (
            oidc(json!({"audience": "claw", "clientSecret": "s"})),
            "oidc.clientId",
        ),
        (
            oidc(json!({"clientId": "claw", "authorizationParams": {"state": "1"}})),
            "is set by the gateway",
        ),
    ] {
        let plan = Plan::new(Shape::Single).config(json!({"gateway": {"auth": auth}}));
        let gateway = plan.prepare().await;
        let process = Process::spawn(&mut gateway.serve("pod"));
        assert_eq!(process.exit_status().await.code(), Some(1), "{auth}");
        assert!(process.stderr().contains(words), "{auth}");
    }
}
