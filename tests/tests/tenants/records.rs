//! Audit records, usage and retention.

use super::cases::{Belongings, KEY};
use super::*;

on_both!(own: changes_and_visits_are_on_record, idle_sessions_are_deleted_and_busy_ones_kept);

async fn changes_and_visits_are_on_record(plan: Plan) {
    let gateway = start(plan, with_commands()).await;
    let [ann, bob, ops] = gateway.clients_with(["ann", "bob", "ops"]).await;
    let belongings = Belongings::create(&ann).await;
    let params = |method| belongings.case(method, KEY).params;
    ops.call("chat.inject", in_tenant("ann", &params("chat.inject")))
        .await;
    let history = ann.history(KEY).await;
    assert_has!(items(&history["messages"]).last().unwrap()["__openclaw"], {"injectedBy": "ops"});
    ops.call("chat.abort", in_tenant("ann", &params("chat.abort")))
        .await;
    ann.ends(&belongings.run, "aborted", "partial").await;
    // What is refused leaves no record.
    ann.refused(
        "sessions.delete",
        json!({"key": KEY, "expectedSessionId": "another"}),
    )
    .await;
    for tenant in ["a\0b", "", &"x".repeat(301)] {
        assert_has!(ops.refused("sessions.list", json!({"tenant": tenant})).await, {"code": "INVALID_REQUEST"});
    }
    for method in [
        "sessions.compaction.restore",
        "sessions.reset",
        "sessions.delete",
    ] {
        ann.call(method, params(method)).await;
    }

    let mut page = ann.call("audit.list", json!({"limit": 3})).await;
    let mut records = items(&page["records"]).to_vec();
    while page["hasMore"] == true {
        page = ann
            .call(
                "audit.list",
                json!({"limit": 3, "before": page["nextBefore"]}),
            )
            .await;
        records.extend_from_slice(items(&page["records"]));
    }
    assert!(records.iter().all(|record| record["at"].is_u64()));
    assert_has!(json!(records), [
        {"action": "delete", "actor": "ann", "sessionKey": KEY},
        {"action": "reset", "actor": "ann", "sessionKey": KEY},
        {"action": "restore", "actor": "ann", "sessionKey": KEY},
        {"action": "abort", "actor": "ops", "actorTenant": "ops", "tenant": "ann", "sessionKey": "agent:main:main"},
        {"action": "cross-tenant", "actor": "ops", "details": {"method": "chat.abort"}},
        {"action": "inject", "actor": "ops", "sessionKey": KEY},
        {"action": "cross-tenant", "actor": "ops", "sessionKey": KEY},
        {"action": "token-create", "actor": "ann"},
        {"action": "cron.add", "actor": "ann"},
        {"action": "approval", "actor": "ann"},
        {"action": "approval.rules", "actor": "ann"},
        {"action": "inject", "actor": "ann"},
    ]);
    let visit = json!({"actor": "ops", "tenant": "ann"});
    assert_has!(
        ops.call("audit.list", json!({})).await["records"],
        [visit, visit, visit, visit]
    );
    assert_has!(bob.call("audit.list", json!({})).await, {"records": [], "hasMore": false});
}

async fn idle_sessions_are_deleted_and_busy_ones_kept(plan: Plan) {
    let gateway = start(plan, json!({"session": {"deleteAfterIdleSeconds": 2}})).await;
    let [ann, bob] = gateway.clients_with(["ann", "bob"]).await;
    let busy = ann.hang("busy").await;
    for client in [&ann, &bob] {
        client.turn("idle", "ok").await;
    }
    for (client, left) in [(&ann, 1), (&bob, 0)] {
        let is_gone = async || client.call("sessions.list", json!({})).await["totalCount"] == left;
        eventually("the idle session to go", is_gone).await;
        assert_has!(client.history("idle").await, {"messages": []});
    }
    busy.release();
    ann.ends(&busy, "final", "partial rest").await;
}
