//! What idle jobs cost, and how soon many start that are due together.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use serde_json::json;
use sqlx::{Connection, PgConnection};
use tokio::time::{sleep, timeout};

use crate::{
    Bench,
    connection::call,
    gateway::{Gateway, WIDTH, pooled},
    report::Recorder,
    script::Script,
    servers::Servers,
};

const IDLE_JOBS: usize = 100_000;
const DUE_JOBS: usize = 1000;
const DUE_PER_TENANT: usize = 4;
const IDLE_SECONDS: f64 = 10.0;
/// The time that is left for adding each job before all are due.
const TIME_TO_ADD: Duration = Duration::from_millis(10);

pub async fn jobs(bench: &Bench, out: &mut Recorder<'_>) -> Result<()> {
    let due = bench.count(DUE_JOBS);
    let names =
        Vec::from_iter((0..due.div_ceil(DUE_PER_TENANT)).map(|index| format!("user-{index}")));
    let tokens = Vec::from_iter(
        names
            .iter()
            .map(|name| json!({"name": name, "token": name})),
    );
    let servers = Servers::start().await;
    let mut database = PgConnection::connect(&servers.database_url()).await?;
    let config = json!({"gateway": {"auth": {"tokens": tokens}}});
    let gateway = Gateway::start_configured(bench, servers, &config, None).await?;
    gateway.warm_up().await?;
    let users = pooled(names.len(), WIDTH, async |index| {
        gateway.with_token(&names[index]).client(index).await
    })
    .await?;
    let processes = gateway.processes();

    let without = processes.cores_used(bench.seconds(IDLE_SECONDS)).await;
    let idle = json!({"schedule": {"kind": "at", "at": "2099-01-01"}, "payload": {"message": "Summarise my tickets"}});
    call(&users[0], "cron.add", idle).await?;
    let copy = "INSERT INTO jobs (id, tenant, user_id, rev, body, wake_at)
                SELECT 'copy-' || n, 'idle-' || n / 100, 'token:idle-' || n / 100, rev, body, wake_at + n FROM jobs, generate_series(2, $1) AS n";
    sqlx::query(copy)
        .bind(bench.count(IDLE_JOBS) as i64)
        .execute(&mut database)
        .await?;
    // Postgres would otherwise do this by itself, within the measurement.
    sqlx::raw_sql("VACUUM ANALYZE jobs")
        .execute(&mut database)
        .await?;
    let with = processes.cores_used(bench.seconds(IDLE_SECONDS)).await;
    out.put("cores-with-none", without, "cores");
    out.put("cores-added-by-idle", (with - without).max(0.0), "cores");

    let since_1970 = SystemTime::now().duration_since(UNIX_EPOCH)?;
    let second = (since_1970 + TIME_TO_ADD * due as u32).as_secs() + 2;
    let due_at = Instant::now() + (Duration::from_secs(second) - since_1970);
    let at = jiff::Timestamp::from_second(second as i64)?.to_string();
    let scripts = Vec::from_iter((0..due).map(|_| Script::new(1, Duration::ZERO)));
    pooled(due, WIDTH, async |index| {
        let message = scripts[index].send_params("")["message"].take();
        let job = json!({"schedule": {"kind": "at", "at": at}, "payload": {"message": message}});
        call(&users[index % users.len()], "cron.add", job).await
    })
    .await?;
    sleep(due_at.saturating_duration_since(Instant::now())).await;
    let mut delays = Vec::new();
    for script in &scripts {
        // The reply is one chunk, so it ends as soon as the model has been asked.
        let answered = timeout(claw_tests::PATIENCE, script.closed.wait()).await?;
        delays.push(answered.saturating_duration_since(due_at));
    }
    out.put(
        "last-start",
        delays.iter().max().map(Duration::as_secs_f64),
        "s",
    );
    out.times("start", delays);
    Ok(())
}
