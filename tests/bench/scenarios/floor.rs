//! The least that a gateway on Postgres and NATS could take on this machine.

use anyhow::{Result, ensure};
use futures_util::StreamExt;
use sqlx::{Connection, PgConnection};
use tokio_util::task::AbortOnDropHandle;

use super::{note, repeat, timed};
use crate::{Bench, report::Recorder, servers::Servers};

pub async fn floor(bench: &Bench, out: &mut Recorder<'_>) -> Result<()> {
    let servers = Servers::start().await;
    let (most, time) = (bench.count(5000), bench.seconds(2.0));

    let mut database = PgConnection::connect(&servers.postgres.url()).await?;
    let durable =
        "SELECT current_setting('fsync') = 'on' AND current_setting('synchronous_commit') = 'on'";
    let is_durable: bool = sqlx::query_scalar(durable).fetch_one(&mut database).await?;
    ensure!(is_durable, "Postgres does not flush its commits");
    let create = "CREATE TABLE floor (id BIGSERIAL PRIMARY KEY, body TEXT)";
    sqlx::query(create).execute(&mut database).await?;
    let row = note(0, 200);
    let commits = repeat(most, time, async |_| {
        let insert = sqlx::query("INSERT INTO floor (body) VALUES ($1)").bind(&row);
        Ok(timed(insert.execute(&mut database)).await?.0)
    });
    out.times("commit", commits.await?);

    let responder = async_nats::connect(servers.nats.url()).await?;
    let mut requests = responder.subscribe("echo").await?;
    let echo = responder.clone();
    let _echoing = AbortOnDropHandle::new(tokio::spawn(async move {
        while let Some(request) = requests.next().await {
            if let Some(reply) = request.reply {
                let _ = echo.publish(reply, request.payload).await;
            }
        }
    }));
    // Its own request is answered only once the server knows of the subscription.
    responder.request("echo", "".into()).await?;
    let asker = async_nats::connect(servers.nats.url()).await?;
    let trips = repeat(most, time, async |_| {
        Ok(timed(asker.request("echo", vec![0; 128].into())).await?.0)
    });
    out.times("nats-round-trip", trips.await?);
    Ok(())
}
