//! A tenant's share of a pod's connections to the database.

use claw_tests::*;
use futures_util::future::join_all;
use serde_json::{Value, json};
use sqlx::Connection;

use super::support::*;

const BLOCKED: &str = "SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";

/// Ann makes 40 requests at once, which `lock` keeps from finishing. They hold `connections`, and everything else goes on.
async fn flood(lock: &'static str, (method, params): (&str, Value), limit: &str, connections: i64) {
    let gateway = start(Plan::new(Shape::Cluster), json!({})).await;
    let pod = &gateway.pods[0];
    let (ann, bob) = (pod.connect_with("ann").await, pod.connect_with("bob").await);
    bob.turn("chat", "before").await;
    let running = ann.hang("chat").await;
    let mut database = gateway.database().await;
    let mut transaction = database.begin().await.unwrap();
    sqlx::raw_sql(lock)
        .execute(&mut *transaction)
        .await
        .unwrap();

    let flooding = join_all((0..40).map(|_| ann.request(method, params.clone())));
    let meanwhile = async {
        something_waits_for(&gateway, limit).await;
        number_becomes(&gateway, BLOCKED, connections).await;
        assert_eq!(used(&gateway, limit, "tenant").await, 1.0);
        assert!(used(&gateway, limit, "pod").await < 1.0);
        bob.turn("chat", "meanwhile").await;
        assert_eq!(texts(&bob.history("chat").await).len(), 4);
        ann.abort(&running).await;
        ann.ends(&running, "aborted", "partial").await;
        transaction.rollback().await.unwrap();
    };
    let (answers, ()) = tokio::join!(flooding, meanwhile);
    assert!(
        answers.iter().all(|it| it
            .as_ref()
            .err()
            .is_none_or(|it| it.retry_after_ms.is_some())),
        "{answers:?}"
    );
    ann.call(method, params).await;
}

#[tokio::test]
async fn a_tenants_searches_use_one_connection() {
    flood(
        "LOCK TABLE search_terms",
        ("sessions.search", json!({"query": "word"})),
        "databaseBulkWork",
        1,
    )
    .await;
}

#[tokio::test]
async fn a_tenants_reads_leave_connections_for_its_aborts_and_for_others() {
    flood(
        "LOCK TABLE session_counts",
        ("sessions.list", json!({})),
        "databaseReads",
        4,
    )
    .await;
}

#[tokio::test]
async fn a_read_that_finds_no_room_in_time_is_refused_by_the_limits_name() {
    let gateway = start(Plan::new(Shape::Cluster), json!({})).await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let mut database = gateway.database().await;
    sqlx::raw_sql("BEGIN; LOCK TABLE session_counts")
        .execute(&mut database)
        .await
        .unwrap();
    let refusals = join_all((0..6).map(|_| ann.refused("sessions.list", json!({})))).await;
    let named = json!({"code": "UNAVAILABLE", "retryable": true, "details": {"reason": "limit", "limit": "databaseReads"}});
    assert_eq!(
        refusals.iter().filter(|it| has(it, &named)).count(),
        2,
        "{refusals:?}"
    );
    assert_eq!(
        gateway
            .metric(r#"claw_limit_refusals_total{limit="databaseReads"}"#)
            .await,
        2.0
    );
}

on_both!(own: a_write_that_finds_no_room_in_time_is_refused_by_the_limits_name);

async fn a_write_that_finds_no_room_in_time_is_refused_by_the_limits_name(plan: Plan) {
    const WRITES: usize = 64;
    let gateway = start(plan, json!({})).await;
    let (pod, is_postgres) = (&gateway.pods[0], gateway.pods.len() > 1);
    let (ann, bob) = (pod.connect_with("ann").await, pod.connect_with("bob").await);
    let keys = Vec::from_iter((0..WRITES).map(|number| format!("s{number}")));
    for key in &keys {
        ann.call("sessions.create", json!({"key": key})).await;
    }
    bob.turn("chat", "before").await;
    bob.idle("chat").await;
    let mut database = gateway.database().await;
    let lock = sqlx::raw_sql(match is_postgres {
        true => "BEGIN; SELECT id FROM sessions WHERE tenant = 'ann' FOR UPDATE",
        false => "BEGIN IMMEDIATE",
    });
    lock.execute(&mut database).await.unwrap();

    let rename = |key: &String| ann.refused("sessions.patch", json!({"key": key, "label": key}));
    let (errors, ()) = tokio::join!(join_all(keys.iter().map(rename)), async {
        something_waits_for(&gateway, "databaseConnections").await;
        // On SQLite the lock stops every write.
        if is_postgres {
            bob.turn("other", "meanwhile").await;
        }
        assert_eq!(texts(&bob.history("chat").await).len(), 2);
    });
    // The writes that got a connection ran out of time on it.
    assert!(
        errors.iter().all(|it| it["retryable"] == true),
        "{errors:?}"
    );
    let named = refusal_by("databaseConnections");
    let named = errors.iter().filter(|it| has(it, &named)).count();
    // On Postgres a write gives its connection up after a second, so more of them get one.
    let fewest = if is_postgres { 1 } else { WRITES / 2 };
    assert!(named >= fewest, "{named} of {errors:?}");
    assert!(refusals(&gateway, "databaseConnections").await >= named as f64);

    sqlx::raw_sql("ROLLBACK")
        .execute(&mut database)
        .await
        .unwrap();
    ann.turn("chat", "afterwards").await;
}
