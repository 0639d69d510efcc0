//! The params that later OpenClaw clients add to protocol 4.

use claw_tests::*;
use serde_json::json;

on_both!(shared: later_params_are_accepted, a_session_is_followed_until_its_last_observer_leaves);

async fn later_params_are_accepted(gateway: &Deployment) {
    let ([client], key) = (gateway.clients().await, new_session());
    client.seed(&key, &["one", "two"]).await;
    let mut params =
        json!({"search": key, "rowMode": "sidebar", "source": "sidebar", "ifRowsRevision": "7"});
    assert_has!(client.call("sessions.list", params.clone()).await, {"sessions": [{"key": key, "model": "scripted"}]});
    params["includeMessageBodies"] = true.into();
    assert_has!(client.call("sessions.subscribe", params).await, {"subscribed": true});
    assert_eq!(
        texts(&client.page(&key, json!({"toolResultMaxChars": 2000})).await),
        ["one", "two"]
    );

    let subscribe = async |wanted| {
        let params = json!({"key": key, "mode": "narration", "initialHistory": wanted});
        client.call("sessions.messages.subscribe", params).await
    };
    let first = subscribe(json!({"limit": 1, "knownState": {}, "maxBytes": 9000, "toolResultMaxChars": 9, "inputRunIds": []})).await;
    assert_has!(first, {"key": key, "agentId": "main", "initialHistory": {"ok": true}});
    let page = &first["initialHistory"]["payload"];
    assert_eq!(texts(page), ["two"]);
    let again = subscribe(json!({"cursor": page["deltaCursor"]})).await;
    assert_has!(again["initialHistory"]["payload"], {"kind": "delta", "messages": []});
    assert_has!(subscribe(json!({"limit": 0})).await, {"subscribed": true, "initialHistory": {"ok": false, "error": {"code": "INVALID_REQUEST"}}});
}

async fn a_session_is_followed_until_its_last_observer_leaves(gateway: &Deployment) {
    let ([watcher, writer], key, other) = (gateway.clients().await, new_session(), new_session());
    let observer = |id| json!({"key": key, "subscriptionId": id});
    for params in [observer("pane"), observer("sidebar"), json!({"key": other})] {
        watcher.call("sessions.messages.subscribe", params).await;
    }
    watcher
        .call("sessions.messages.unsubscribe", observer("pane"))
        .await;
    watcher.seed(&key, &["seen"]).await;
    watcher
        .event("session.message", json!({"sessionKey": key}))
        .await;
    watcher
        .call("sessions.messages.unsubscribe", observer("sidebar"))
        .await;
    writer.seed(&key, &["unseen"]).await;
    writer.seed(&other, &["later"]).await;
    watcher
        .event("session.message", json!({"sessionKey": other}))
        .await;
    assert_eq!(
        watcher
            .events("session.message", json!({"sessionKey": key}))
            .len(),
        1
    );
}
