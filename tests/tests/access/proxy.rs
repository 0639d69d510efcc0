//! Users whom a reverse proxy names, and the origins of browsers behind one.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

const USER: &str = "x-forwarded-user";
const PROTO: (&str, &str) = ("x-forwarded-proto", "https");

fn settings(trusted: &str) -> Value {
    json!({"trustedProxies": [trusted], "auth": {
        "mode": "trusted-proxy",
        "trustedProxy": {"userHeader": "X-Forwarded-User", "requiredHeaders": [PROTO.0], "allowLoopback": true},
        "identityScopes": {"Boss@example.test": ["operator.admin"]},
        "identityTenants": {"boss@example.test": "team"},
        "tokens": [{"name": "ci", "token": "cis-token", "tenant": "team"}],
    }})
}

#[tokio::test]
async fn behind_nginx_each_user_reads_their_own_history_on_every_pod() {
    let plan = Plan::new(Shape::Cluster).config(json!({"gateway": settings("127.0.0.1")}));
    let gateway = plan.start().await;
    let nginx = Nginx::start(&gateway.pods, &["ann", "default"]).await;
    let url = &nginx.url();
    let login = |user| format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{user}")));
    let (ann, other) = (login("ann"), login("default"));
    let (ann, other) = (("authorization", &*ann), ("authorization", &*other));

    let own_origin = url.replacen("ws", "http", 1);
    let mut browser = enter(url, &[ann, ("origin", &own_origin)], None, "operator.write").await;
    let path = upload(&mut browser).await;
    for _ in &gateway.pods {
        let (mut socket, hello) = knock(url, &[ann], None).await;
        assert_has!(hello["payload"], {"snapshot": {"authMode": "trusted-proxy"}, "auth": {"scopes": ["operator.write"]}});
        let page = socket
            .request("chat.history", json!({"sessionKey": "main"}))
            .await;
        assert_eq!(texts(&page["payload"])[1], "seen");
    }
    // nginx replaces the header that a client sends.
    let mut socket = enter(url, &[other, (USER, "ann")], None, "operator.write").await;
    assert_eq!(session_count(&mut socket).await, 0);
    assert_eq!(status(url, &path, &[ann], None).await, 200);
    assert_eq!(status(url, &path, &[other], None).await, 404);
    assert_eq!(status(url, &path, &[], None).await, 401);
}

#[tokio::test]
async fn headers_count_only_from_a_trusted_address() {
    let (mut without_consent, ann) = (settings("127.0.0.0/8"), [PROTO, (USER, "ann")]);
    without_consent["auth"]["trustedProxy"]["allowLoopback"] = json!(false);
    for (settings, words) in [
        (
            settings("127.0.0.2"),
            "127.0.0.1 is not in gateway.trustedProxies",
        ),
        (without_consent, "allowLoopback"),
    ] {
        let gateway = start(settings).await;
        let url = &gateway.any_pod().url();
        refusal(url, &ann, None, words).await;
        refusal(
            url,
            &[ann[0], ann[1], ("x-forwarded-for", "127.0.0.2")],
            None,
            words,
        )
        .await;
        refusal(url, &[], Some(TOKEN), "mismatch").await;
        assert_eq!(status(url, "/attachments/any", &ann, None).await, 401);
        enter(url, &[], Some("cis-token"), "operator.write").await;
    }
}

#[tokio::test]
async fn the_settings_decide_who_a_named_user_is() {
    let (mut settings, long) = (settings("::ffff:127.0.0.0/104"), "x".repeat(257));
    settings["auth"]["trustedProxy"]["allowUsers"] = json!(["BOSS@example.test", "team", long]);
    let gateway = start(settings).await;
    let (url, boss) = (&gateway.any_pod().url(), (USER, "boss@Example.test"));
    for (headers, words) in [
        (&[PROTO][..], "no X-Forwarded-User"),
        (&[PROTO, (USER, "")], "no X-Forwarded-User"),
        (&[boss], "no x-forwarded-proto"),
        (&[PROTO, boss, (USER, "team")], "more than one value"),
        (&[PROTO, (USER, "team, team")], "more than one value"),
        (&[PROTO, (USER, "Team")], "allowUsers"),
        (&[PROTO, (USER, &long)], "1 to 256 bytes"),
    ] {
        refusal(url, headers, None, words).await;
    }
    upload(&mut enter(url, &[PROTO, boss], None, "operator.admin").await).await;
    let mut grouped = enter(url, &[], Some("cis-token"), "operator.write").await;
    assert_eq!(session_count(&mut grouped).await, 1);
    let mut namesake = enter(url, &[PROTO, (USER, "team")], None, "operator.write").await;
    assert_eq!(session_count(&mut namesake).await, 0);
    let cap = ("x-openclaw-scopes", "operator.read");
    enter(
        url,
        &[PROTO, boss, cap],
        Some("a stale token"),
        "operator.read",
    )
    .await;

    let mut socket = Socket::try_open_with(url, &[PROTO, boss]).await.unwrap();
    let mut params = connect_params();
    params["auth"] = json!({});
    params["device"] = Device::generate().proof(&params, &socket.challenge);
    assert_has!(socket.request("connect", params).await, {"ok": true, "payload": {"auth": {"deviceToken": null}}});
}

#[tokio::test]
async fn an_origin_must_be_the_gateways_own_or_listed() {
    let (own, host) = ("https://chat.example.test", "chat.example.test");
    let forwarded = ("x-forwarded-host", host);
    let listed = start(json!({"controlUi": {"allowedOrigins": [own]}})).await;
    let proxied = start(json!({"trustedProxies": ["127.0.0.1"]})).await;
    for gateway in [&listed, &proxied] {
        let url = &gateway.any_pod().url();
        enter(
            url,
            &[PROTO, forwarded, ("origin", own)],
            Some(TOKEN),
            "operator.admin",
        )
        .await;
        for origin in [
            "https://chat.example.test:8443",
            "https://other.example.test",
            "http://chat.example.test",
            "null",
        ] {
            let words = format!("add {origin} to gateway.controlUi.allowedOrigins");
            refusal(
                url,
                &[PROTO, forwarded, ("origin", origin)],
                Some(TOKEN),
                &words,
            )
            .await;
        }
    }
    let other = [
        ("x-forwarded-host", "other.test"),
        ("origin", "https://other.test"),
    ];
    refusal(
        &listed.any_pod().url(),
        &other,
        Some(TOKEN),
        "origin not allowed",
    )
    .await;
    let open = start(json!({"controlUi": {"allowedOrigins": ["*"]}})).await;
    enter(&open.any_pod().url(), &other, Some(TOKEN), "operator.admin").await;
}
