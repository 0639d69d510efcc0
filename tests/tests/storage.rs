//! Databases that are full, pooled, ahead of this release, or restored.

use std::process::Command;

use claw_tests::{
    postgres::{PgBouncer, Postgres, fresh_database},
    *,
};
use futures_util::future::join_all;
use serde_json::json;
use sqlx::{AnyConnection, Connection};

/// Makes every write to a file fail, the log's included, as on a full disk. Or lets them pass.
fn limit_file_size(pod: &Pod, bytes: &str) {
    let mut prlimit = Command::new("prlimit");
    prlimit.args([format!("--pid={}", pod.id()), format!("--fsize={bytes}:")]);
    assert!(prlimit.status().unwrap().success());
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs prlimit")]
async fn a_full_disk_refuses_writes_keeps_replies_and_needs_no_restart() {
    let (mut gateway, key) = (Plan::new(Shape::Single).prepare().await, new_session());
    // A write past the limit then fails, and does not end the process.
    let (serve, mut shell) = (gateway.serve("full"), Command::new("sh"));
    shell
        .args(["-c", r#"trap '' XFSZ; exec "$0" serve"#])
        .arg(serve.get_program());
    let variables = serve
        .get_envs()
        .filter_map(|(name, value)| Some((name, value?)));
    shell
        .env_clear()
        .envs(variables)
        .current_dir(serve.get_current_dir().unwrap());
    gateway.pods.push(Pod::spawn("full", &mut shell));
    gateway.settled().await;
    let [client] = gateway.clients().await;
    let (running, refused) = (client.hang(&key).await, Run::answering(&key, "later"));

    limit_file_size(&gateway.pods[0], "0");
    running.release();
    client.sees(&running, "partial rest").await;
    for _ in 0..3 {
        let refusal = client.refused("chat.send", refused.params.clone()).await;
        assert_has!(refusal, {"code": "UNAVAILABLE", "retryable": true});
    }
    assert_eq!(texts(&client.history(&key).await), [running.cue.as_str()]);
    assert!(client.events("chat", json!({"state": "final"})).is_empty());

    limit_file_size(&gateway.pods[0], "unlimited");
    client.ends(&running, "final", "partial rest").await;
    let accepted = client.start(refused).await;
    client.ends(&accepted, "final", "later").await;
    assert_eq!(running.requests().len(), 1);
    gateway.restart().await;
    let [client] = gateway.clients().await;
    let expected = [&running.cue, "partial rest", &accepted.cue, "later"];
    assert_eq!(texts(&client.history(&key).await), expected);
}

#[tokio::test]
async fn three_pods_work_through_pgbouncer_in_transaction_mode() {
    let postgres = Postgres::running().await;
    let pooler = PgBouncer::in_front_of(&postgres, PgBouncer::USUAL).await;
    let plan = Plan::new(Shape::Cluster).variable("CLAW_DATABASE_URL", &pooler.url());
    let mut gateway = plan.start().await;
    let clients = gateway.clients::<3>().await;
    join_all((0..6).map(async |number| {
        let (a, b, key) = (
            &clients[number % 3],
            &clients[(number + 1) % 3],
            new_session(),
        );
        let stopped = a.hang(&key).await;
        let queued = b.start(Run::answering(&key, "next")).await;
        b.abort(&stopped).await;
        a.ends(&queued, "final", "next").await;
        let expected = [&stopped.cue, "partial", &queued.cue, "next"];
        assert_eq!(texts(&b.idle(&key).await), expected);
    }))
    .await;

    let (key, [first, ..]) = (new_session(), &clients);
    let run = first.hang(&key).await;
    gateway.take_holder(&run).kill().await;
    let [survivor] = gateway.clients().await;
    run.release();
    survivor.ends(&run, "final", "partial rest").await;
    for pod in &gateway.pods {
        assert!(!pod.stderr().contains("error returned from database"));
    }
}

#[tokio::test]
async fn a_pooler_is_told_from_postgres_whatever_its_settings() {
    let postgres = Postgres::running().await;
    let with = |setting: &str| format!("{}\n{setting}", PgBouncer::USUAL);
    for (settings, is_found) in [
        (with("server_round_robin = 0"), true),
        (with("default_pool_size = 1"), true),
        (with("pool_mode = session\ndefault_pool_size = 20"), false),
    ] {
        let pooler = PgBouncer::in_front_of(&postgres, &settings).await;
        let plan = Plan::new(Shape::Single).variable("CLAW_DATABASE_URL", &pooler.url());
        let gateway = plan.start().await;
        let [client] = gateway.clients().await;
        client.turn(&new_session(), "ok").await;
        assert_eq!(
            gateway.pods[0].stderr().contains("PgBouncer"),
            is_found,
            "{settings}"
        );
    }

    let pooler = PgBouncer::in_front_of(&postgres, "pool_mode = transaction").await;
    let plan = Plan::new(Shape::Single).variable("CLAW_DATABASE_URL", &pooler.url());
    let gateway = plan.prepare().await;
    let pod = Process::spawn(&mut gateway.serve("pod"));
    assert_eq!(pod.exit_status().await.code(), Some(1));
    assert!(
        pod.stderr()
            .contains("ignore_startup_parameters in pgbouncer.ini")
    );
}

async fn connect(url: &str) -> AnyConnection {
    sqlx::any::install_default_drivers();
    AnyConnection::connect(url).await.unwrap()
}

/// A migration, columns, fields and a kind of entry that this release has never heard of.
const NEWER_RELEASE: &str = r#"
    INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
        SELECT 9999, 'the future', success, checksum, 0 FROM _sqlx_migrations WHERE version = 1;
    CREATE TABLE novelties (id BIGINT PRIMARY KEY);
    ALTER TABLE sessions ADD COLUMN mood TEXT NOT NULL DEFAULT 'calm';
    ALTER TABLE runs ADD COLUMN priority BIGINT;
    ALTER TABLE entries ADD COLUMN language TEXT;
    UPDATE sessions SET details = '{"novel":1,' || substr(details, 2);
    UPDATE entries SET body = replace(body, '"type":"note"', '"type":"hologram"');
    UPDATE entries SET body = '{"novel":1,' || substr(body, 2);
"#;

async fn carries_on_after_a_newer_release(plan: Plan, url: &str) {
    let (mut gateway, key) = (plan.start().await, new_session());
    let [client] = gateway.clients().await;
    let before = client.turn(&key, "before").await;
    client.seed(&key, &["of a new kind"]).await;
    let mut database = connect(url).await;
    sqlx::raw_sql(NEWER_RELEASE)
        .execute(&mut database)
        .await
        .unwrap();
    database.close().await.unwrap();

    let during = client.turn(&key, "an old pod in the rollout").await;
    gateway.restart().await;
    let [client] = gateway.clients().await;
    let after = client.turn(&key, "a rollback").await;
    assert_eq!(
        texts(&client.idle(&key).await),
        [
            &before.cue,
            "before",
            &during.cue,
            "an old pod in the rollout",
            &after.cue,
            "a rollback"
        ]
    );
}

#[tokio::test]
async fn pods_run_and_start_on_postgres_migrated_by_a_newer_release() {
    let database = fresh_database().await;
    let plan = Plan::new(Shape::Cluster).variable("CLAW_DATABASE_URL", database.url());
    carries_on_after_a_newer_release(plan, database.url()).await;
}

#[tokio::test]
async fn a_process_runs_and_starts_on_sqlite_migrated_by_a_newer_release() {
    let data = scratch_dir();
    let folder = data.path().to_str().unwrap();
    let plan = Plan::new(Shape::Single).variable("CLAW_DATA_DIR", folder);
    carries_on_after_a_newer_release(plan, &format!("sqlite://{folder}/gateway.sqlite")).await;
}

/// `back_up` copies a live gateway's data to where `restored` will look for it.
async fn a_backup_carries_on(original: Plan, back_up: impl AsyncFnOnce(), restored: Plan) {
    let (gateway, key) = (original.start().await, new_session());
    let [client] = gateway.clients().await;
    let (finished, running) = (client.turn(&key, "kept").await, client.hang(&key).await);
    back_up().await;
    drop((client, gateway));

    running.release();
    let gateway = restored.start().await;
    let [client] = gateway.clients().await;
    let expected = [&finished.cue, "kept", &running.cue, "partial rest"];
    assert_eq!(texts(&client.idle(&key).await), expected);
    assert_has!(client.send(&finished).await, {"status": "ok"});
    client.turn(&key, "next").await;
}

#[tokio::test]
async fn a_dump_of_postgres_is_a_backup() {
    let (from, to) = (fresh_database().await, fresh_database().await);
    let plan = |url| Plan::new(Shape::Cluster).variable("CLAW_DATABASE_URL", url);
    let back_up = async || {
        let copy = r#"pg_dump --format=custom "$0" | pg_restore --no-owner --dbname "$1""#;
        let shell = Process::spawn(Command::new("sh").args(["-c", copy, from.url(), to.url()]));
        assert!(shell.exit_status().await.success());
    };
    a_backup_carries_on(plan(from.url()), back_up, plan(to.url())).await;
}

#[tokio::test]
async fn a_vacuumed_copy_of_sqlite_is_a_backup() {
    let folders = [scratch_dir(), scratch_dir()];
    let [from, to] = folders.each_ref().map(|it| it.path().to_str().unwrap());
    let plan = |folder| Plan::new(Shape::Single).variable("CLAW_DATA_DIR", folder);
    let back_up = async || {
        let mut database = connect(&format!("sqlite://{from}/gateway.sqlite")).await;
        let copy = sqlx::query("VACUUM INTO $1").bind(format!("{to}/gateway.sqlite"));
        copy.execute(&mut database).await.unwrap();
    };
    a_backup_carries_on(plan(from), back_up, plan(to)).await;
}

#[tokio::test]
async fn a_run_limit_is_exact_under_a_stricter_default_isolation() {
    let database = fresh_database().await;
    let strict = "options=-c%20default_transaction_isolation%3Dserializable";
    let plan = Plan::new(Shape::Cluster)
        .variable("CLAW_DATABASE_URL", &format!("{}?{strict}", database.url()))
        .config(json!({"tenants": {"defaults": {"maxConcurrentRuns": 3}}}));
    let gateway = plan.start().await;
    let clients = gateway.clients::<3>().await;
    clients[0].turn(&new_session(), "ok").await;
    let sends = (0..24).map(|number| {
        let run = Run::hanging(&new_session());
        let client = &clients[number % 3];
        async move { (client.request("chat.send", run.params.clone()).await, run) }
    });
    let answers = join_all(sends).await;
    let refusals = answers
        .iter()
        .filter_map(|(answer, _)| answer.as_ref().err());
    for refusal in refusals.clone() {
        assert_has!(json!(refusal), {"details": {"limit": "maxConcurrentRuns"}});
    }
    assert_eq!(refusals.count(), 21);
}

on_both!(own: a_run_in_a_state_of_a_newer_release_is_left_to_that_release);

async fn a_run_in_a_state_of_a_newer_release_is_left_to_that_release(plan: Plan) {
    let (gateway, key) = (plan.start().await, new_session());
    let [client] = gateway.clients().await;
    let waiting = client.hang(&key).await;
    let mut database = gateway.database().await;
    let change =
        sqlx::raw_sql("UPDATE runs SET state = 'waiting'; UPDATE sessions SET rev = rev + 1");
    change.execute(&mut database).await.unwrap();
    waiting.disconnected(0).await;

    let next = client.start(Run::answering(&key, "next")).await;
    assert_has!(client.history(&key).await["pendingInputs"], {"total": 1});
    assert_has!(client.send(&waiting).await, {"status": "in_flight"});
    assert_has!(client.abort(&waiting).await, {"runIds": [waiting.id]});
    let flagged = "SELECT COUNT(*) FROM runs WHERE state = 'waiting' AND abort_cause IS NOT NULL";
    let count = sqlx::query_scalar::<_, i64>(flagged).fetch_one(&mut database);
    assert_eq!((count.await.unwrap(), next.requests().len()), (1, 0));
}
