//! What a named tenant stored under schemas 0014 and 0015 opens whole. See `fixtures/README.md`.

use std::process::Command;

use claw_tests::*;
use futures_util::future::join_all;
use serde_json::json;

use super::{Place, after_memory_search, fixture, lines};
use crate::attachments::image;
use crate::search::snippets;
use crate::tools::{exec, start_calls};

const FOLDERS: [&str; 2] = ["schema-14", "schema-15"];
const EXPORT: [&str; 3] = ["export", "--tenant", "ann"];
const COMMAND: &str = "echo 42 > answer.txt";

async fn serve(place: &Place) -> (Deployment, [Client; 2]) {
    let tokens = json!([
        {"name": "ann", "token": "ann"},
        {"name": "bob", "token": "bob"},
        {"name": "ops", "token": "ops", "scopes": ["operator.admin"], "crossTenant": true},
    ]);
    let model =
        json!({"id": "scripted", "input": ["text", "image"], "cost": {"input": 3, "output": 15}});
    let config = json!({
        "gateway": {"auth": {"tokens": tokens}, "retention": {"auditDays": 36_500, "usageDays": 36_500}},
        "models": {"providers": {"test": {"baseUrl": "${MODEL_URL}", "models": [model]}}},
        "agents": {"defaults": {"model": "test/scripted"}},
        "tools": {"alsoAllow": ["exec"], "exec": {"ask": "on-miss", "security": "allowlist", "tenants": ["*"]}},
    });
    let gateway = place.plan().config(config).start().await;
    let clients = gateway.clients_with(["ann", "ops"]).await;
    (gateway, clients)
}

async fn has_the_chats_and_files(ann: &Client) {
    let history = ann.history("main").await;
    assert_eq!(texts(&history).len(), 4);
    let file = json!({"attachmentId": history["messages"][0]["__openclaw"]["media"][0]["id"]});
    assert_has!(ann.call("chat.attachment.get", file).await, {"mimeType": "image/png"});
    let handed = &history["messages"][3]["content"][1]["attachment"]["artifactId"];
    ann.call(
        "artifacts.download",
        json!({"sessionKey": "main", "artifactId": handed}),
    )
    .await;
    let made = ann
        .call("agents.workspace.get", json!({"path": "answer.txt"}))
        .await;
    assert_has!(made["file"], {"content": "42\n"});
    assert_eq!(snippets(ann, "pixel").await, ["One pixel."]);
    assert!(
        after_memory_search(ann, "later", "tea")
            .await
            .contains("Sencha")
    );
}

#[tokio::test]
async fn its_exports() {
    join_all(FOLDERS.map(export_opens)).await;
}

async fn export_opens(folder: &str) {
    let path = fixture(folder).join("export.jsonl");
    let stored = std::fs::read_to_string(&path).unwrap();
    for place in Place::both().await {
        place
            .succeeds(&["import", "--tenant", "ann", path.to_str().unwrap()])
            .await;
        // A later release may add fields, and raise the version.
        assert_has(
            &json!(lines(&place.succeeds(&EXPORT).await.stdout)[1..]),
            json!(lines(&stored)[1..]),
        );
        let (_gateway, [ann, _]) = serve(&place).await;
        has_the_chats_and_files(&ann).await;
    }
}

#[tokio::test]
async fn its_databases() {
    join_all(FOLDERS.map(databases_open)).await;
}

async fn databases_open(folder: &str) {
    for place in Place::both().await {
        place.restore(folder).await;
        let (gateway, [ann, ops]) = serve(&place).await;
        let calls = sqlx::query_scalar::<_, i64>(
            "SELECT CAST(SUM(priced_calls) AS BIGINT) FROM token_usage",
        );
        assert_eq!(
            calls
                .fetch_one(&mut gateway.database().await)
                .await
                .unwrap(),
            4
        );
        has_the_chats_and_files(&ann).await;
        assert_has!(ann.call("cron.list", json!({})).await["jobs"], [{"name": "Far off", "enabled": true}]);
        let users = ops.call("users.list", json!({"disabled": true})).await;
        assert_has!(users["users"], [{"name": "bob"}]);
        let records = ops.call("audit.list", json!({"tenant": "ann"})).await;
        assert!(records.to_string().contains("allow-always"), "{records}");
        let allowed = start_calls(&ann, "later", &[exec(COMMAND)]).await;
        ann.ends(&allowed, "final", "done").await;
    }
}

async fn fill(place: &Place) {
    let (gateway, [ann, ops]) = serve(place).await;
    let first = ann
        .start(Run::answering("main", "One pixel.").with("attachments", image()))
        .await;
    ann.ends(&first, "final", "One pixel.").await;
    let memory = json!({"path": "memory/tastes.md", "content": "Her tea is Sencha."});
    ann.call("agents.workspace.set", memory).await;
    let asking = start_calls(&ann, "work", &[exec(COMMAND)]).await;
    let request = ann.event("exec.approval.requested", json!({})).await;
    ann.call(
        "exec.approval.resolve",
        json!({"id": request["id"], "decision": "allow-always"}),
    )
    .await;
    ann.ends(&asking, "final", "done").await;
    let handing = ann
        .start(Run::answering("main", "Here.\nMEDIA:answer.txt"))
        .await;
    ann.ends(&handing, "final", "Here.").await;
    let job = json!({"name": "Far off", "schedule": {"kind": "at", "at": "2099-01-01"}, "payload": {"message": "Wake up."}});
    ann.call("cron.add", job).await;
    ann.call("tokens.create", json!({"label": "Script"})).await;
    ops.call("users.disable", json!({"name": "bob"})).await;
    gateway.pods[0].signal(Signal::SIGTERM);
    assert!(gateway.pods[0].exit_status().await.success());
}

#[tokio::test]
#[ignore = "it makes a new folder of fixtures, which NEW_FIXTURE names"]
async fn write_a_new_fixture() {
    let folder = fixture(&std::env::var("NEW_FIXTURE").expect("NEW_FIXTURE"));
    std::fs::create_dir(&folder).expect("a folder that exists is never edited");
    let [sqlite, postgres] = Place::both().await;
    tokio::join!(fill(&sqlite), fill(&postgres));
    std::fs::write(
        folder.join("export.jsonl"),
        sqlite.succeeds(&EXPORT).await.stdout,
    )
    .unwrap();

    let url = format!("sqlite://{}", sqlite.path("data/gateway.sqlite").display());
    let mut database = <sqlx::SqliteConnection as sqlx::Connection>::connect(&url)
        .await
        .unwrap();
    let copy = sqlx::query("VACUUM INTO $1")
        .bind(folder.join("gateway.sqlite").to_str().unwrap().to_owned());
    copy.execute(&mut database).await.unwrap();

    let dump = Command::new("pg_dump")
        .args(["--no-owner", "--no-privileges", &postgres.variable().1])
        .output()
        .unwrap();
    assert!(dump.status.success());
    // Older versions of psql do not know these commands.
    let is_kept =
        |line: &&str| !line.starts_with("\\restrict") && !line.starts_with("\\unrestrict");
    let dump = String::from_utf8(dump.stdout).unwrap();
    std::fs::write(
        folder.join("postgres.sql"),
        String::from_iter(dump.split_inclusive('\n').filter(is_kept)),
    )
    .unwrap();
}
