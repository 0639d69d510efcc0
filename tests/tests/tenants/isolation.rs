//! A tenant sees and changes nothing of another's.

use claw_protocol::{Scope, capability};
use claw_tests::model::Answer;

use super::cases::{Belongings, KEY, PRIVATE, Reach, methods};
use super::*;

on_both!(own: every_method_keeps_to_its_scope_and_its_tenant, no_frame_reaches_another_tenant);

/// All that the owner can see of their sessions, but for the time of asking.
async fn snapshot(owner: &Client) -> Value {
    json!([
        owner.history(KEY).await["messages"],
        owner.history("main").await["messages"],
        owner.call("sessions.list", json!({})).await["sessions"],
        owner
            .call("agents.files.get", json!({"name": "MEMORY.md"}))
            .await,
        owner
            .call("agents.workspace.list", json!({"path": "notes"}))
            .await,
        owner.call("tokens.list", json!({})).await,
        owner.call("cron.list", json!({})).await,
        owner.call("exec.approval.list", json!({})).await,
        owner.call("exec.approval.grants.list", json!({})).await,
        owner.call("exec.approvals.get", json!({})).await,
        owner.call("audit.list", json!({})).await,
        owner.call("usage.list", json!({})).await,
    ])
}

async fn answer(client: &Client, method: &str, params: Value) -> Value {
    let mut answer = client
        .request(method, params)
        .await
        .unwrap_or_else(|refusal| json!(refusal));
    answer.as_object_mut().and_then(|it| it.remove("ts"));
    answer
}

async fn every_method_keeps_to_its_scope_and_its_tenant(plan: Plan) {
    let gateway = start(plan, with_commands()).await;
    let [ann, bob, ops] = gateway.clients_with(["ann", "bob", "ops"]).await;
    let table = methods(&ann);
    let belongings = Belongings::create(&ann).await;
    let case = |method: &str| belongings.case(method, KEY);
    let reads = || {
        table
            .iter()
            .filter(|method| case(method).reach == Reach::Reads)
    };
    let before = snapshot(&ann).await;

    for held in [None, Some(Scope::Read), Some(Scope::Write)] {
        let url = gateway.any_pod().url();
        let weak = Client::connect(&url, |it| it.scopes = held.into_iter().collect())
            .await
            .unwrap();
        for method in table.iter().filter(|method| case(method).scope > held) {
            let error = weak.refused(method, case(method).params).await;
            assert_has!(error, {"code": "FORBIDDEN", "details": {"missingScope": case(method).scope}});
        }
    }
    // The same ids and keys give the owner something else.
    for method in reads() {
        let (own, other) = (
            answer(&ann, method, case(method).params).await,
            answer(&bob, method, case(method).params).await,
        );
        assert_ne!(own, other, "{method}");
    }
    assert_has!(bob.call("sessions.list", json!({})).await, {"totalCount": 0});
    assert_has!(bob.call("audit.list", json!({})).await, {"records": []});
    assert_has!(bob.call("usage.list", json!({})).await, {"days": []});
    assert_has!(bob.call("chat.attachment.get", case("chat.attachment.get").params).await, {"ok": false});
    for (key, method) in [KEY, "main"]
        .into_iter()
        .flat_map(|key| table.iter().map(move |method| (key, method)))
    {
        let case = belongings.case(method, key);
        let crossing = in_tenant("ann", &case.params);
        assert_has!(bob.refused(method, crossing.clone()).await, {"code": "FORBIDDEN"});
        if case.reach == Reach::Refuses {
            let error = ops.refused(method, crossing).await;
            assert!(
                error["message"].to_string().contains("tenant: only"),
                "{method}: {error}"
            );
        }
        let answer = answer(&bob, method, case.params).await.to_string();
        assert!(
            !answer.contains(PRIVATE) && !answer.contains(&format!("invalid {method}")),
            "{method}: {answer}"
        );
    }
    let prompt = bob.turn("main", "mine").await.request(0).await.body;
    assert!(!texts(&prompt).concat().contains(PRIVATE));
    bob.call("sessions.patch", json!({"key": "other", "label": PRIVATE}))
        .await;
    assert_eq!(snapshot(&ann).await, before);
    belongings.run.release();
    ann.ends(&belongings.run, "final", "partial rest").await;

    for method in reads() {
        let visited = answer(&ops, method, in_tenant("ann", &case(method).params)).await;
        assert_eq!(
            visited,
            answer(&ann, method, case(method).params).await,
            "{method}"
        );
        let record = ann.call("audit.list", json!({"limit": 1})).await;
        assert_has!(record["records"], [{"action": "cross-tenant", "actor": "ops", "details": {"method": method}}]);
    }
}

/// Subscribed to all that there is, under the keys that Ann uses.
async fn listener(pod: &Pod, token: &str, caps: &[&str]) -> Socket {
    let (mut socket, mut params) = (Socket::open(&pod.url()).await, connect_params());
    (params["auth"], params["caps"]) = (json!({"token": token}), json!(caps));
    for (method, params) in [
        ("connect", params),
        ("sessions.subscribe", json!({})),
        ("sessions.messages.subscribe", json!({"key": "main"})),
        ("sessions.messages.subscribe", json!({"key": KEY})),
    ] {
        assert_has!(socket.request(method, params).await, {"ok": true});
    }
    socket
}

async fn no_frame_reaches_another_tenant(plan: Plan) {
    let gateway = start(plan, with_commands()).await;
    let (mut witnesses, mut others) = (Vec::new(), Vec::new());
    for pod in &gateway.pods {
        witnesses.push(listener(pod, "ann", &[capability::TOOL_EVENTS]).await);
        for token in ["bob", "ops", TOKEN] {
            others.push(listener(pod, token, &[capability::TOOL_EVENTS]).await);
            others.push(listener(pod, token, &[capability::SESSION_SCOPED_EVENTS]).await);
        }
    }
    let [ann] = gateway.clients_with(["ann"]).await;
    let call = Answer::stream()
        .call("call_1", "session_status", json!({}))
        .finish();
    for answers in [
        vec![call, Answer::text("done")],
        vec![Answer::failure(400, "no")],
    ] {
        let run = ann.start(Run::new("main", answers)).await;
        ann.ending(&run.id).await;
    }
    let belongings = Belongings::create(&ann).await;
    for method in methods(&ann) {
        answer(&ann, method, belongings.case(method, KEY).params).await;
        ann.call("chat.abort", json!({"sessionKey": KEY})).await;
        ann.idle(KEY).await;
    }
    let last = ann.turn("main", "the end").await;
    for witness in &mut witnesses {
        witness
            .frame(json!({"event": "chat", "payload": {"runId": last.id, "state": "final"}}))
            .await;
    }
    for other in &mut others {
        let id = other.post("health", json!({})).await;
        loop {
            match other.next().await.unwrap() {
                frame if frame["id"] == id => break,
                frame => assert_has!(frame, {"event": "tick"}),
            }
        }
    }
}
