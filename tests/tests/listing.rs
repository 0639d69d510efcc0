//! Finding sessions: filters, links, and a list that is very long.

use claw_tests::*;
use serde_json::json;
use sqlx::{Connection, Executor};

on_both!(shared: a_filter_is_applied_and_never_passed_over, a_link_finds_its_session);
on_both!(own: a_page_of_100_000_sessions_reads_only_the_page);

async fn a_filter_is_applied_and_never_passed_over(gateway: &Deployment) {
    let ([client], word) = (gateway.clients().await, unique("word"));
    let [pinned, busy, archived] = ["a", "b", "c"].map(|end| format!("agent:main:{word}{end}"));
    client
        .call("sessions.patch", json!({"key": pinned, "pinned": true}))
        .await;
    client
        .call("sessions.patch", json!({"key": archived, "archived": true}))
        .await;
    let _run = client.hang(&busy).await;
    for (mut params, found) in [
        (json!({"pinned": true}), json!([{"key": pinned}])),
        (
            json!({"pinned": false, "excludeCron": true}),
            json!([{"key": busy}]),
        ),
        (json!({"activeOnly": true}), json!([{"key": busy}])),
        (json!({"archived": true}), json!([{"key": archived}])),
        (json!({"hasBoard": true}), json!([])),
        (json!({"spawnedBy": busy}), json!([])),
    ] {
        params["search"] = word.as_str().into();
        assert_has!(client.call("sessions.list", params).await, {"totalCount": items(&found).len(), "sessions": found});
    }
}

async fn a_link_finds_its_session(gateway: &Deployment) {
    let ([client], label) = (gateway.clients().await, unique("label"));
    let id = uuid::Uuid::new_v4();
    let (key, digits) = (format!("agent:main:tui-{id}"), id.simple().to_string());
    client
        .call("sessions.create", json!({"key": key, "label": label}))
        .await;
    for params in [
        json!({"key": key}),
        json!({"reference": {"key": key, "slug": "any"}}),
        json!({"label": label}),
        json!({"shortId": digits}),
        json!({"shortId": digits[..10].to_uppercase(), "slugHint": "any", "agentId": "main"}),
    ] {
        assert_has!(client.call("sessions.resolve", params).await, {"ok": true, "key": key, "displayName": label});
    }
    client
        .call("sessions.create", json!({"key": id.to_string()}))
        .await;
    assert_has!(client.call("sessions.resolve", json!({"shortId": digits})).await, {"ok": false, "candidates": [{}, {}]});
    assert_has!(client.call("sessions.resolve", json!({"key": new_session(), "allowMissing": true})).await, {"ok": false});
    for params in [
        json!({"key": new_session()}),
        json!({"shortId": "%%%%%%%%"}),
        json!({}),
    ] {
        client.refused("sessions.resolve", params).await;
    }
}

async fn a_page_of_100_000_sessions_reads_only_the_page(plan: Plan) {
    let mut gateway = plan.start().await;
    gateway.pods.clear();
    let mut database = gateway.database().await;
    let fill = "
        WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100000)
        INSERT INTO sessions (tenant, key, agent, session_id, updated_at)
        SELECT 'default', 'agent:main:' || i, 'main', 'id' || i, i FROM n;
        INSERT INTO session_counts (tenant, agent, shard, total, archived) VALUES ('default', 'main', 0, 100000, 0);";
    let is_postgres = database.backend_name() == "PostgreSQL";
    if is_postgres {
        // As after a large import, the planner has no statistics yet.
        let no_statistics = "ALTER TABLE sessions SET (autovacuum_enabled = off)";
        database.execute(no_statistics).await.unwrap();
    }
    database.execute(fill).await.unwrap();
    database.close().await.unwrap();

    gateway.restart().await;
    let [client] = gateway.clients().await;
    let bytes_before = gateway.pods[0].bytes_read();
    for params in [
        json!({"limit": 2, "offset": 200}),
        json!({"limit": 2, "offset": 200, "agentId": "main", "archived": "all"}),
    ] {
        assert_has!(client.call("sessions.list", params).await, {
            "totalCount": 100_000, "nextOffset": 202, "sessions": [{"key": "agent:main:99800"}, {"key": "agent:main:99799"}],
        });
    }
    if is_postgres {
        // A backend reports what it has read when it ends.
        gateway.pods.clear();
        let mut database = gateway.database().await;
        let mut number = async |sql| {
            sqlx::query_scalar::<_, i64>(sql)
                .fetch_one(&mut database)
                .await
                .unwrap()
        };
        let backends = "SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database()";
        eventually("the pods' backends to end", async || {
            number(backends).await == 1
        })
        .await;
        let rows = number("SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'sessions'").await;
        assert!((404..5000).contains(&rows), "{rows} rows");
    } else if let Some((before, after)) = bytes_before.zip(gateway.pods[0].bytes_read()) {
        assert!(after - before < 500_000, "{before} to {after} bytes");
    } else {
        eprintln!("skipped the count of bytes read: this system has no /proc");
    }
}
