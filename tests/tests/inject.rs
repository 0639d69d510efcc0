//! `chat.inject`, as an assistant's note and as a message that the model answers.

use claw_tests::{
    model::{Answer, Script},
    *,
};
use serde_json::json;

on_both!(shared:
    a_note_is_seen_on_every_pod_and_by_the_model_and_runs_nothing,
    a_note_needs_a_session,
    content_creates_the_session_and_starts_a_run,
    what_is_injected_during_a_run_reaches_the_next_model_call,
    a_repeated_key_injects_once,
);

async fn a_note_is_seen_on_every_pod_and_by_the_model_and_runs_nothing(gateway: &Deployment) {
    let (clients, key) = (gateway.clients::<3>().await, new_session());
    clients[0].turn(&key, "hello").await;
    let params = json!({"sessionKey": key, "message": "Back at noon", "label": "ops"});
    let result = clients[0].call("chat.inject", params).await;
    assert_has!(result, {"ok": true, "runId": null});
    let id = result["messageId"].as_str().unwrap();
    let content = json!([{"type": "text", "text": "[ops]\n\nBack at noon"}]);
    for client in &clients {
        let event = client.ending(&format!("inject-{id}")).await;
        assert_has!(event, {"state": "final", "seq": 0, "message": {"content": content}});
    }
    let history = clients[1].history(&key).await;
    assert_has!(history, {"totalMessages": 3, "sessionInfo": {"hasActiveRun": false}});
    let note = &history["messages"][2];
    assert_has!(note, {"role": "assistant", "model": "gateway-injected", "__openclaw": {"id": id}});
    assert!(!note["__openclaw"]["injectedBy"].is_null(), "{note}");
    assert!(!note.to_string().contains(TOKEN));

    let next = clients[2].turn(&key, "noted").await;
    assert!(
        texts(&next.request(0).await.body)
            .concat()
            .contains("Back at noon")
    );
}

async fn a_note_needs_a_session(gateway: &Deployment) {
    let ([client], key) = (gateway.clients().await, new_session());
    let error = client
        .refused("chat.inject", json!({"sessionKey": key, "message": "hi"}))
        .await;
    assert_has!(error, {"code": "INVALID_REQUEST"});
    assert_has!(client.history(&key).await, {"sessionId": null});
}

async fn content_creates_the_session_and_starts_a_run(gateway: &Deployment) {
    let clients = gateway.clients::<3>().await;
    for (as_system, role) in [(true, "system"), (false, "user")] {
        let (key, script) = (new_session(), Script::new([Answer::text("will do")]));
        for client in &clients {
            client
                .call("sessions.messages.subscribe", json!({"key": key}))
                .await;
        }
        let params = json!({"sessionKey": key, "content": script.cue, "asSystem": as_system});
        let result = clients[0].call("chat.inject", params).await;
        for client in &clients {
            let live = json!({"messageId": result["messageId"], "message": {"role": role}});
            client.event("session.message", live).await;
            let ending = client.ending(result["runId"].as_str().unwrap()).await;
            assert_eq!(text_of(&ending["message"]), "will do");
        }
        let history = clients[1].idle(&key).await;
        assert_eq!(texts(&history), [&script.cue, "will do"]);
        let stored = &history["messages"][0];
        assert_has!(stored, {"role": role, "__openclaw": {"id": result["messageId"]}});
        assert!(!stored["__openclaw"]["injectedBy"].is_null(), "{stored}");
    }
}

async fn what_is_injected_during_a_run_reaches_the_next_model_call(gateway: &Deployment) {
    let ([a, b], key) = (gateway.clients().await, new_session());
    let run = a.hang(&key).await;
    let params = json!({"sessionKey": key, "content": "Be brief", "asSystem": true});
    assert_has!(b.call("chat.inject", params).await, {"ok": true, "runId": null});
    b.seed(&key, &["A note"]).await;
    let next = a.start(Run::answering(&key, "brief")).await;
    run.release();
    a.ends(&run, "final", "partial rest").await;
    a.ends(&next, "final", "brief").await;
    let prompt = texts(&next.request(0).await.body).concat();
    for text in ["Be brief", "A note", "partial rest"] {
        assert_eq!(prompt.matches(text).count(), 1, "{text} in {prompt}");
    }
}

async fn a_repeated_key_injects_once(gateway: &Deployment) {
    let ([a, b], key) = (gateway.clients().await, new_session());
    for (form, total) in [("content", 2), ("message", 3)] {
        let params = json!({"sessionKey": key, form: "once", "idempotencyKey": form});
        let inject = async |client: &Client| client.call("chat.inject", params.clone()).await;
        let (first, second) = tokio::join!(inject(&a), inject(&b));
        assert_eq!(first["messageId"], second["messageId"]);
        a.idle(&key).await;
        assert_eq!(inject(&b).await["messageId"], first["messageId"]);
        assert_has!(a.idle(&key).await, {"totalMessages": total});
    }
}
