//! A dump is made, the database is lost, and the dump brings it back.

use claw_tests::{new_session, texts};
use serde_json::{Value, json};

use super::fixture::{namespace, serve};
use super::talk;
use crate::support::network::port_forward;
use crate::support::{Namespace, require, until};

/// Runs a Job of the CronJob to its end. Returns its log, as `Err` if it failed.
async fn run_job(namespace: &Namespace, cron_job: &str, name: &str) -> Result<String, String> {
    namespace
        .kubectl(&format!("create job {name} --from cronjob/{cron_job}"))
        .await;
    let has_succeeded = until(async || {
        let status = namespace.get(&format!("job/{name}")).await["status"].take();
        let has_succeeded = status["succeeded"] == 1;
        require(has_succeeded || status["failed"].is_u64(), &status).map(|()| has_succeeded)
    });
    let has_succeeded = has_succeeded.await;
    let log = namespace
        .kubectl(&format!("logs job/{name} --all-containers --ignore-errors"))
        .await;
    if has_succeeded { Ok(log) } else { Err(log) }
}

async fn survives_the_loss_of_its_volume(namespace: &Namespace, backup: Value) {
    let spec =
        |replicas| json!({"replicas": replicas, "drainSeconds": 0, "database": {"backup": backup}});
    namespace.gateway("demo", spec(1)).await;
    namespace.rolled("demo", 1, &[]).await;
    run_job(namespace, "demo-backup", "first").await.unwrap();
    let ((client, _forward), session) = (port_forward(namespace, "demo").await, new_session());
    talk::call(
        &client,
        "chat.send",
        json!({"sessionKey": session, "message": "remember me", "idempotencyKey": "1"}),
    )
    .await;
    let before = texts(&talk::history(&client, &session).await);
    let kept = run_job(namespace, "demo-backup", "second").await.unwrap();
    let kept =
        std::collections::BTreeSet::from_iter(kept.lines().filter(|it| it.ends_with(".dump")));
    assert_eq!(kept.len(), 1, "{kept:?}");
    until(async || {
        let status = namespace.get("clawgateway/demo").await["status"].take();
        require(status["lastBackupTime"].is_string(), status)
    })
    .await;
    let refusal = run_job(namespace, "demo-restore", "over-data")
        .await
        .unwrap_err();
    assert!(refusal.contains("already exists"), "{refusal}");

    namespace
        .kubectl("delete clawgateway/demo pvc/data-demo-postgres-0 secret/demo-postgres")
        .await;
    namespace.gateway("demo", spec(0)).await;
    namespace
        .becomes(
            "statefulset/demo-postgres",
            json!({"status": {"readyReplicas": 1}}),
        )
        .await;
    run_job(namespace, "demo-restore", "restore").await.unwrap();
    namespace.gateway("demo", spec(1)).await;
    namespace.rolled("demo", 1, &[]).await;
    let (client, _forward) = port_forward(namespace, "demo").await;
    assert_eq!(texts(&talk::history(&client, &session).await), before);
}

#[tokio::test]
#[ignore = "needs a cluster: tests/run cluster"]
async fn a_dump_on_the_second_volume_is_restored() {
    survives_the_loss_of_its_volume(&namespace().await, json!({"keep": 1})).await;
}

#[tokio::test]
#[ignore = "needs a cluster: tests/run cluster"]
async fn a_dump_in_object_storage_is_restored() {
    let namespace = namespace().await;
    let server = "mkdir -p /tmp/data/dumps && exec rclone serve s3 /tmp/data --addr :9000 --auth-key backups,key";
    let container =
        json!({"image": "docker.io/rclone/rclone:1.73", "command": ["sh", "-c", server]});
    serve(&namespace, "s3", 9000, container, json!({})).await;
    namespace
        .secret(
            "bucket",
            json!({"AWS_ACCESS_KEY_ID": "backups", "AWS_SECRET_ACCESS_KEY": "key"}),
        )
        .await;
    let s3 = json!({"bucket": "dumps", "endpoint": "http://s3:9000", "secretName": "bucket"});
    survives_the_loss_of_its_volume(&namespace, json!({"keep": 1, "s3": s3})).await;
}
