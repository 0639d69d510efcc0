//! Listing, patching and following sessions.

use claw_protocol::capability::SESSION_SCOPED_EVENTS;
use claw_tests::*;
use serde_json::{Value, json};

on_both!(shared:
    spellings_of_a_key_are_one_session,
    a_label_is_set_kept_unique_and_cleared,
    the_list_is_searched_and_paged_newest_first,
    send_policy_deny_refuses_sends,
    a_reset_or_delete_that_asks_for_care_loses_nothing,
    subscribers_hear_of_changes_on_any_pod,
    stored_messages_are_delivered_until_unsubscribed,
    chat_events_need_the_read_scope_and_a_subscription_when_scoped,
);

fn keys(list: &Value) -> Vec<&str> {
    let rows = items(&list["sessions"]).iter();
    rows.map(|row| row["key"].as_str().unwrap()).collect()
}

async fn spellings_of_a_key_are_one_session(gateway: &Deployment) {
    let ([client], bare) = (gateway.clients().await, unique("name"));
    let canonical = format!("agent:main:{bare}");
    let run = client
        .turn(&format!(" {} ", bare.to_uppercase()), "hello")
        .await;
    assert_has!(client.ending(&run.id).await, {"sessionKey": canonical});
    for spelling in [&bare, &canonical, &canonical.to_uppercase()] {
        let page = client.history(spelling).await;
        assert_has!(page, {"sessionKey": spelling, "totalMessages": 2, "sessionInfo": {"key": canonical}});
    }
}

async fn a_label_is_set_kept_unique_and_cleared(gateway: &Deployment) {
    let ([a, b], key, rival) = (gateway.clients().await, new_session(), new_session());
    let label = unique("label");
    let patched = a
        .call("sessions.patch", json!({"key": key, "label": label}))
        .await;
    assert_has!(patched, {"ok": true, "key": key, "entry": {"label": label}});
    a.call("sessions.patch", json!({"key": key, "sendPolicy": "allow"}))
        .await;
    assert_eq!(
        keys(&b.call("sessions.list", json!({"label": label})).await),
        [&key]
    );

    let claim = json!({"key": rival, "label": label});
    assert_has!(b.refused("sessions.patch", claim.clone()).await, {"code": "INVALID_REQUEST"});
    assert_has!(b.history(&rival).await, {"sessionId": null});
    a.call("sessions.patch", json!({"key": key, "label": null}))
        .await;
    b.call("sessions.patch", claim).await;
    assert_eq!(
        keys(&a.call("sessions.list", json!({"label": label})).await),
        [&rival]
    );
}

async fn the_list_is_searched_and_paged_newest_first(gateway: &Deployment) {
    let ([a, b], word) = (gateway.clients().await, unique("word"));
    let all = [new_session(), new_session(), new_session()];
    for (key, end) in all.iter().zip(["Plain", "50%", "5_0"]) {
        a.call(
            "sessions.patch",
            json!({"key": key, "label": format!("{word} {end}")}),
        )
        .await;
        a.turn(key, "hello").await;
    }
    let run = a.hang(&all[0]).await;
    let first = b
        .call("sessions.list", json!({"search": word, "limit": 2}))
        .await;
    assert_has!(first, {"count": 2, "totalCount": 3, "hasMore": true, "nextOffset": 2, "sessions": [
        {"key": all[0], "hasActiveRun": true},
        {"key": all[2], "hasActiveRun": false},
    ]});
    let rest = b
        .call("sessions.list", json!({"search": word, "offset": 2}))
        .await;
    assert_has!(rest, {"hasMore": false, "sessions": [{"key": all[1]}]});
    run.release();

    for (search, found) in [
        ("pLAIN", vec![&all[0]]),
        ("5_", vec![&all[2]]),
        ("%", vec![]),
    ] {
        let list = b
            .call(
                "sessions.list",
                json!({"search": format!("{word} {search}")}),
            )
            .await;
        assert_eq!(keys(&list), found, "{search}");
    }
}

async fn send_policy_deny_refuses_sends(gateway: &Deployment) {
    let ([a, b], key) = (gateway.clients().await, new_session());
    a.call("sessions.patch", json!({"key": key, "sendPolicy": "deny"}))
        .await;
    let run = Run::answering(&key, "allowed");
    assert_has!(b.refused("chat.send", run.params.clone()).await, {"code": "INVALID_REQUEST"});
    a.call("sessions.patch", json!({"key": key, "sendPolicy": null}))
        .await;
    let run = b.start(run).await;
    b.ends(&run, "final", "allowed").await;
}

async fn subscribers_hear_of_changes_on_any_pod(gateway: &Deployment) {
    let ([actor, subscriber], key) = (gateway.clients().await, new_session());
    assert_has!(subscriber.call("sessions.subscribe", json!({})).await, {"subscribed": true});
    actor.call("sessions.patch", json!({"key": key})).await;
    subscriber
        .event(
            "sessions.changed",
            json!({"sessionKey": key, "reason": "patch"}),
        )
        .await;
    actor.turn(&key, "hello").await;
    subscriber
        .event(
            "sessions.changed",
            json!({"sessionKey": key, "reason": "send"}),
        )
        .await;
    subscriber
        .event(
            "session.message",
            json!({"sessionKey": key, "messageSeq": 2}),
        )
        .await;
    assert!(actor.events("sessions.changed", json!({})).is_empty());
    assert!(actor.events("session.message", json!({})).is_empty());
}

async fn stored_messages_are_delivered_until_unsubscribed(gateway: &Deployment) {
    let ([actor, subscriber], key) = (gateway.clients().await, new_session());
    let result = subscriber
        .call("sessions.messages.subscribe", json!({"key": key}))
        .await;
    assert_has!(result, {"subscribed": true, "key": key});
    let run = actor.turn(&key, "seen").await;
    subscriber
        .event("session.message", json!({"messageSeq": 2}))
        .await;

    let result = subscriber
        .call("sessions.messages.unsubscribe", json!({"key": key}))
        .await;
    assert_has!(result, {"subscribed": false});
    subscriber.turn(&key, "unseen").await;
    let events = subscriber.events("session.message", json!({}));
    let seen: Vec<_> = events
        .iter()
        .map(|event| text_of(&event["message"]))
        .collect();
    assert_eq!(seen, [&run.cue, "seen"]);
}

async fn chat_events_need_the_read_scope_and_a_subscription_when_scoped(gateway: &Deployment) {
    let ([actor], watched, other) = (gateway.clients().await, new_session(), new_session());
    let url = gateway.any_pod().url();
    let scoped = Client::connect(&url, |it| it.caps = vec![SESSION_SCOPED_EVENTS])
        .await
        .unwrap();
    let blind = Client::connect(&url, |it| it.scopes.clear()).await.unwrap();
    scoped
        .call("sessions.messages.subscribe", json!({"key": watched}))
        .await;
    actor.turn(&other, "elsewhere").await;
    let run = actor.turn(&watched, "here").await;
    scoped.ends(&run, "final", "here").await;
    blind.call("health", json!({})).await;
    for name in ["chat", "agent"] {
        let events = scoped.events(name, json!({}));
        assert!(events.iter().all(|event| event["sessionKey"] == watched));
        assert!(blind.events(name, json!({})).is_empty());
    }
}

async fn a_reset_or_delete_that_asks_for_care_loses_nothing(gateway: &Deployment) {
    let ([client], key) = (gateway.clients().await, new_session());
    client.seed(&key, &["kept"]).await;
    let stale = json!({"key": key, "expectedSessionId": "another"});
    for (method, params) in [
        ("sessions.reset", stale.clone()),
        ("sessions.delete", stale),
        (
            "sessions.delete",
            json!({"key": key, "deleteTranscript": false}),
        ),
    ] {
        assert_has!(client.refused(method, params).await, {"code": "INVALID_REQUEST"});
    }
    let page = client.history(&key).await;
    assert_eq!(texts(&page), ["kept"]);
    let current = json!({"key": key, "expectedSessionId": page["sessionId"]});
    client.call("sessions.reset", current).await;
    let delete = json!({"key": key, "deleteTranscript": true});
    assert_has!(client.call("sessions.delete", delete).await, {"deleted": true});
}
