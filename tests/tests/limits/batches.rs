//! Forks, switches and deletes of sessions that take several batches, and what they leave when cut short.

use claw_tests::*;
use serde_json::{Value, json};
use sqlx::Connection;

use super::support::*;

const ENTRIES: usize = 1300;
const LEFT: &str = "SELECT (SELECT COUNT(*) FROM entries) + (SELECT COUNT(*) FROM runs) + (SELECT COUNT(*) FROM files)
    + (SELECT COUNT(*) FROM blobs) + (SELECT COUNT(*) FROM search_terms) + (SELECT COUNT(*) FROM removals)";

on_both!(own:
    a_long_session_is_forked_whole_switched_and_deleted,
    the_sweep_finishes_a_delete_that_only_removed_the_sessions_row,
);

/// Ann's session `long`. Its entries are named by their depth, some are large, and every hundredth has a file.
async fn with_long_session(plan: Plan) -> Deployment {
    let config = json!({"gateway": {"auth": {"tokens": [{"name": "ann", "token": "ann"}]}}});
    let mut gateway = plan.config(config).prepare().await;
    let mut records = Vec::new();
    for depth in 1..=ENTRIES {
        let text = format!(
            "message {depth}{}",
            "x".repeat(if (600..605).contains(&depth) {
                400_000
            } else {
                0
            })
        );
        let parent = (depth > 1).then(|| (depth - 1).to_string());
        let body = json!({"timestamp": depth, "content": {"type": "user", "text": text}});
        records.push(json!({"type": "entry", "id": depth.to_string(), "parentId": parent, "active": true, "body": body}));
    }
    for depth in (100..=ENTRIES).step_by(100) {
        records.push(json!({"type": "attachment", "id": format!("f{depth}"), "entryId": depth.to_string(), "mimeType": "text/plain", "content": format!("{depth:04}")}));
    }
    let head = json!({"type": "session", "key": "agent:main:long", "sessionId": "s", "updatedAt": 1, "records": records.len()});
    let lines = [
        vec![json!({"type": "export", "version": 1}), head],
        records,
        vec![json!({"type": "end"})],
    ]
    .concat();
    let folder = scratch_dir();
    let file = folder.path().join("long.jsonl");
    std::fs::write(
        &file,
        String::from_iter(lines.iter().map(|line| format!("{line}\n"))),
    )
    .unwrap();
    let import = Process::spawn(
        gateway
            .command("import")
            .args(["--tenant", "ann"])
            .arg(file),
    );
    assert!(import.exit_status().await.success(), "{}", import.stderr());
    gateway.restart().await;
    execute(&gateway, "ANALYZE").await;
    gateway
}

async fn records(gateway: &Deployment, key: &str) -> Vec<Value> {
    let export =
        Process::spawn(
            gateway
                .command("export")
                .args(["--tenant", "ann", "--session", key]),
        );
    assert!(export.exit_status().await.success(), "{}", export.stderr());
    let lines = export.stdout();
    let lines = lines.lines().map(|line| line.parse::<Value>().unwrap());
    lines
        .filter(|it| it["type"] == "entry" || it["type"] == "attachment")
        .collect()
}

async fn a_long_session_is_forked_whole_switched_and_deleted(plan: Plan) {
    let gateway = with_long_session(plan).await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let whole = records(&gateway, "long").await;
    let forked = ann
        .call(
            "sessions.fork",
            json!({"sessionKey": "long", "entryId": "1250"}),
        )
        .await;
    let fork = forked["sessionKey"].as_str().unwrap();
    let is_before = |record: &&Value| {
        let entry = record.get("entryId").unwrap_or(&record["id"]);
        entry.as_str().unwrap().parse::<usize>().unwrap() < 1250
    };
    let expected = Vec::from_iter(whole.iter().filter(is_before).cloned());
    assert_eq!(expected.len(), 1249 + 12);

    ann.call(
        "sessions.rewind",
        json!({"sessionKey": "long", "entryId": "3"}),
    )
    .await;
    assert_eq!(
        texts(&ann.history("long").await),
        ["message 1", "message 2"]
    );
    ann.call(
        "sessions.branches.switch",
        json!({"sessionKey": "long", "leafEntryId": "1300"}),
    )
    .await;
    assert!(records(&gateway, "long").await == whole);

    ann.call("sessions.search", json!({"query": "message"}))
        .await;
    ann.call("sessions.delete", json!({"key": "long"})).await;
    assert!(records(&gateway, fork).await == expected);
    assert_eq!(
        texts(&ann.history(fork).await).last().unwrap(),
        "message 1249"
    );
    assert_has!(ann.call("sessions.list", json!({})).await, {"totalCount": 1});
    ann.call("sessions.delete", json!({"key": fork})).await;
    assert_eq!(number(&gateway, LEFT).await, 0);
}

async fn the_sweep_finishes_a_delete_that_only_removed_the_sessions_row(plan: Plan) {
    let gateway = with_long_session(plan).await;
    let [ann] = gateway.clients_with(["ann"]).await;
    ann.call("sessions.search", json!({"query": "message"}))
        .await;
    execute(&gateway, "DELETE FROM sessions").await;
    number_becomes(&gateway, LEFT, 0).await;
    assert_eq!(
        number(
            &gateway,
            "SELECT CAST(SUM(bytes) AS BIGINT) FROM storage_use"
        )
        .await,
        0
    );
}

#[tokio::test]
async fn a_fork_whose_pod_dies_is_never_seen_and_is_removed() {
    let mut gateway = with_long_session(Plan::new(Shape::Cluster)).await;
    let ann = gateway.pods[0].connect_with("ann").await;
    let mut database = gateway.database().await;
    let mut lock = database.begin().await.unwrap();
    // A later batch needs this blob, and waits.
    let hold =
        "SELECT id FROM blobs WHERE id = (SELECT blob FROM files WHERE id = 'f100') FOR UPDATE";
    sqlx::raw_sql(hold).execute(&mut *lock).await.unwrap();
    let is_waiting = "SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock' AND query LIKE '%INTO files%'";
    tokio::select! {
        answer = ann.request("sessions.fork", json!({"sessionKey": "long", "entryId": "1300"})) => panic!("{answer:?}"),
        () = number_becomes(&gateway, is_waiting, 1) => {}
    }
    assert!(number(&gateway, "SELECT COUNT(*) FROM entries").await > ENTRIES as i64);
    gateway.restart().await;
    lock.rollback().await.unwrap();

    let [ann] = gateway.clients_with(["ann"]).await;
    assert_has!(ann.call("sessions.list", json!({})).await, {"totalCount": 1, "sessions": [{"key": "agent:main:long"}]});
    execute(
        &gateway,
        "UPDATE removals SET due_at = due_at - 10 * 60 * 1000",
    )
    .await;
    number_becomes(&gateway, "SELECT COUNT(*) FROM removals", 0).await;
    assert_eq!(number(&gateway, "SELECT COUNT(*) FROM sessions").await, 1);
    assert_eq!(
        number(&gateway, "SELECT COUNT(*) FROM entries").await,
        ENTRIES as i64
    );
    assert_eq!(records(&gateway, "long").await.len(), ENTRIES + 13);
}
