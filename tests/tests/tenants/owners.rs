//! What a user with write scope may do to sessions and runs, alone in a tenant or in a team's.

use claw_tests::model::Answer;

use super::*;

on_both!(own:
    a_user_manages_every_session_of_their_own_tenant,
    in_a_team_only_a_sessions_creator_manages_it,
    no_route_ends_another_users_run,
    a_message_joins_no_other_users_run,
);

/// `solo` has a tenant of their own, and the others share `team`. Only `lead` is an admin.
pub async fn start_team(plan: Plan) -> Deployment {
    let member = |name: &str| json!({"name": name, "token": name, "tenant": "team"});
    let mut lead = member("lead");
    lead["scopes"] = json!(["operator.admin"]);
    let support = json!({"name": "support", "token": "support", "crossTenant": true, "scopes": ["operator.admin"]});
    let tokens =
        json!([{"name": "solo", "token": "solo"}, member("ann"), member("bob"), lead, support]);
    let config = json!({
        "gateway": {"auth": {"tokens": tokens}},
        "agents": {"defaults": {"compaction": {"keepRecentTokens": 1}}},
        "tools": {"alsoAllow": ["exec"], "exec": {"tenants": ["*"]}},
    });
    plan.config(config).start().await
}

fn command(key: &str, line: &str) -> (&'static str, Value) {
    (
        "chat.send",
        Run::answering(key, "").with("message", line).params,
    )
}

/// Fills the session, and returns a request for each way to manage it. They work in this order.
async fn ways_to_manage(client: &Client, key: &str) -> Vec<(&'static str, Value)> {
    for _ in 0..2 {
        client.turn(key, &"words.".repeat(50)).await;
    }
    client.call("sessions.compact", json!({"key": key})).await;
    let history = client.history(key).await;
    let messages = items(&history["messages"]);
    let (asked, checkpoint) = (
        id_of(&messages[messages.len() - 3]),
        id_of(messages.last().unwrap()),
    );
    vec![
        (
            "sessions.compaction.restore",
            json!({"key": key, "checkpointId": checkpoint}),
        ),
        (
            "sessions.rewind",
            json!({"sessionKey": key, "entryId": asked}),
        ),
        (
            "sessions.branches.switch",
            json!({"sessionKey": key, "leafEntryId": checkpoint}),
        ),
        ("sessions.compact", json!({"key": key})),
        command(key, "/compact"),
        command(key, "/new"),
        ("sessions.reset", json!({"key": key})),
        ("sessions.patch", json!({"key": key, "archived": true})),
        ("sessions.delete", json!({"key": key})),
    ]
}

async fn a_user_manages_every_session_of_their_own_tenant(plan: Plan) {
    let gateway = start_team(plan).await;
    let [solo, support] = gateway.clients_with(["solo", "support"]).await;
    assert_has!(solo.call("identity.get", json!({})).await, {"id": "token:solo", "name": "solo", "tenant": "solo", "owns": "all"});
    let greeting = json!({"sessionKey": "work", "content": "Welcome", "tenant": "solo"});
    support.call("chat.inject", greeting).await;
    solo.idle("work").await;
    for (method, params) in ways_to_manage(&solo, "work").await {
        solo.call(method, params).await;
    }
    assert_has!(solo.call("sessions.list", json!({"archived": "all"})).await, {"totalCount": 0});
    assert_has!(solo.refused("no.such", json!({})).await, {"code": "INVALID_REQUEST", "message": "unknown method: no.such"});
    let note = json!({"sessionKey": "main", "message": "note"});
    assert_has!(solo.refused("chat.inject", note).await, {"code": "FORBIDDEN"});
}

async fn in_a_team_only_a_sessions_creator_manages_it(plan: Plan) {
    let gateway = start_team(plan).await;
    let [ann, bob, lead] = gateway.clients_with(["ann", "bob", "lead"]).await;
    let ways = ways_to_manage(&ann, "plan").await;
    // Neither writing in a session nor creating it again makes it one's own.
    bob.call("sessions.create", json!({"key": "plan"})).await;
    let before = ann.history("plan").await;
    assert_has!(before["sessionInfo"], {"createdBy": "token:ann"});
    for (method, params) in &ways {
        assert_has!(bob.refused(method, params.clone()).await, {"code": "FORBIDDEN", "details": {"reason": "not-owner"}});
    }
    assert_eq!(ann.history("plan").await["messages"], before["messages"]);

    let first = id_of(&before["messages"][0]);
    let fork = bob
        .call(
            "sessions.fork",
            json!({"sessionKey": "plan", "entryId": first}),
        )
        .await;
    let fork = json!({"key": fork["sessionKey"]});
    ann.refused("sessions.delete", fork.clone()).await;
    bob.call("sessions.reset", fork.clone()).await;
    lead.call("sessions.delete", fork).await;

    ann.call("sessions.patch", json!({"key": "plan", "archived": true}))
        .await;
    bob.refused(
        "sessions.delete",
        json!({"key": "plan", "archivedOnly": true}),
    )
    .await;
    for (method, params) in ways {
        ann.call(method, params).await;
    }
}

async fn no_route_ends_another_users_run(plan: Plan) {
    let gateway = start_team(plan).await;
    let [ann, bob, lead] = gateway.clients_with(["ann", "bob", "lead"]).await;
    bob.call("sessions.patch", json!({"key": "bobs", "archived": true}))
        .await;
    let routes = || {
        [
            (
                "sessions.delete",
                json!({"key": "bobs", "archivedOnly": true}),
            ),
            ("sessions.delete", json!({"key": "bobs"})),
            ("sessions.reset", json!({"key": "bobs"})),
            ("sessions.abort", json!({"key": "bobs"})),
            command("bobs", "/new"),
            command("bobs", "/stop"),
        ]
    };
    let run = ann.hang("bobs").await;
    for (method, params) in routes() {
        bob.refused(method, params).await;
    }
    run.release();
    ann.ends(&run, "final", "partial rest").await;

    let calling = |name, arguments: Value| {
        [
            Answer::stream().call("c", name, arguments).finish(),
            Answer::text("done"),
        ]
    };
    let sleep = calling("exec", json!({"command": "sleep 600", "background": true}));
    let run = ann.start(Run::new("bobs", sleep)).await;
    ann.ends(&run, "final", "done").await;
    let background = async || ann.history("bobs").await["backgroundRuns"].take();
    let stop = json!({"action": "stop", "runId": background().await[0]["runId"]});
    for (method, params) in routes() {
        bob.refused(method, params).await;
    }
    for (client, left) in [(&bob, 1), (&lead, 0)] {
        let run = client
            .start(Run::new("bobs", calling("process", stop.clone())))
            .await;
        client.ends(&run, "final", "done").await;
        assert_eq!(items(&background().await).len(), left);
    }

    // The shared secret's users have no names, so each connection's runs are its own.
    let url = gateway.any_pod().url();
    let writer = || Client::connect(&url, |it| it.scopes = vec![claw_protocol::Scope::Write]);
    let (one, other) = (writer().await.unwrap(), writer().await.unwrap());
    let run = one.hang("work").await;
    other
        .call("sessions.patch", json!({"key": "work", "archived": true}))
        .await;
    let delete = json!({"key": "work", "archivedOnly": true});
    assert_has!(other.refused("sessions.delete", delete.clone()).await, {"details": {"reason": "run-of-another-user"}});
    one.abort(&run).await;
    other.call("sessions.delete", delete).await;
}

async fn a_message_joins_no_other_users_run(plan: Plan) {
    let gateway = start_team(plan).await;
    let [ann, bob, lead] = gateway.clients_with(["ann", "bob", "lead"]).await;
    for (sender, mode) in [
        (&ann, "steer"),
        (&lead, "steer"),
        (&ann, "collect"),
        (&lead, "collect"),
    ] {
        let key = new_session();
        let first = sender.hang(&key).await;
        let bobs_mode = if mode == "collect" { mode } else { "followup" };
        let bobs = Run::answering(&key, "for bob").with("queueMode", bobs_mode);
        let bobs = bob.start(bobs).await;
        let late = Run::answering(&key, "for the sender").with("queueMode", mode);
        let late = sender.start(late).await;
        first.release();
        bob.ends(&bobs, "final", "for bob").await;
        sender.ends(&late, "final", "for the sender").await;
    }

    let run = ann.hang("main").await;
    let steering = Run::answering("main", "steered").with("queueMode", "steer");
    let _steering = lead.start(steering).await;
    run.release();
    ann.ends(&run, "final", "partial rest\n\nsteered").await;
}
