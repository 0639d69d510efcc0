//! Tailscale Serve's headers, against a stand-in for tailscaled's local API.

use std::collections::HashMap;

use axum::extract::Query;
use axum::http::{HeaderMap, StatusCode};
use axum::{Json, Router, routing::get};
use tokio::net::UnixListener;

use super::*;

async fn whois(
    headers: HeaderMap,
    Query(query): Query<HashMap<String, String>>,
) -> Result<Json<Value>, StatusCode> {
    if headers["host"] != "local-tailscaled.sock" {
        return Err(StatusCode::FORBIDDEN);
    }
    let (login, node) = match &*query["addr"] {
        "100.64.0.1" | "fd7a:115c:a1e0::1" => ("ann@example.test", json!({})),
        "100.64.0.2" => ("bob@example.test", json!({})),
        "100.64.0.3" => ("tagged-devices", json!({"Tags": ["tag:server"]})),
        _ => return Err(StatusCode::NOT_FOUND),
    };
    Ok(Json(
        json!({"Node": node, "UserProfile": {"ID": 1, "LoginName": login}, "CapMap": null}),
    ))
}

fn served<'a>(login: &'a str, address: &'a str) -> [(&'static str, &'a str); 2] {
    [
        ("tailscale-user-login", login),
        ("x-forwarded-for", address),
    ]
}

#[tokio::test]
async fn a_login_counts_once_tailscaled_confirms_it() {
    let folder = scratch_dir();
    let path = folder.path().join("ts.sock");
    let with = |allowed: bool| {
        start(json!({"auth": {"allowTailscale": allowed, "tailscaleSocket": path}}))
    };
    let (gateway, ann) = (with(true).await, served("ann@example.test", "100.64.0.1"));
    let url = &gateway.any_pod().url();
    assert_has!(refusal(url, &ann, None, "tailscaled cannot be asked").await, {"retryable": true});

    let routes = Router::new().route("/localapi/v0/whois", get(whois));
    tokio::spawn(axum::serve(UnixListener::bind(&path).unwrap(), routes).into_future());
    let file = upload(&mut enter(url, &ann, None, "operator.write").await).await;
    for (headers, sessions, download) in [
        (served("Ann@example.test", "fd7a:115c:a1e0::1"), 1, 200),
        (served("bob@example.test", "100.64.0.2"), 0, 404),
    ] {
        let mut socket = enter(url, &headers, None, "operator.write").await;
        assert_eq!(session_count(&mut socket).await, sessions);
        assert_eq!(status(url, &file, &headers, None).await, download);
    }
    for (headers, words) in [
        (
            &served("ann@example.test", "100.64.0.2")[..],
            "does not know",
        ),
        (&served("ann@example.test", "100.64.0.9"), "does not know"),
        (&served("tagged-devices", "100.64.0.3"), "does not know"),
        (
            &served("ann@example.test", "100.64.0.1, 100.64.0.2"),
            "more than one value",
        ),
        (&[ann[0], ann[0], ann[1]], "more than one value"),
        (&ann[..1], "no client address"),
        (&[], "send the gateway's token"),
    ] {
        refusal(url, headers, None, words).await;
    }
    enter(url, &ann, Some(TOKEN), "operator.admin").await;
    let closed = with(false).await;
    refusal(
        &closed.any_pod().url(),
        &ann,
        None,
        "send the gateway's token",
    )
    .await;
}
