//! Replies that stream at a model's pace.

use std::sync::Arc;

use anyhow::Result;
use claw_tests::{PATIENCE, new_session};
use futures_util::future::{join_all, try_join_all};

use crate::{
    Bench,
    connection::{Connection, Reply},
    gateway::{Gateway, WIDTH, pooled},
    model::{STREAM_GAP, Script},
    report::Recorder,
};

const CHUNKS: usize = 160;
/// Unmeasured chunks at the end, which push out any text that the gateway holds back.
const TRAILING_CHUNKS: usize = 4;

pub async fn streams(bench: &Bench, count: usize, out: &mut Recorder<'_>) -> Result<()> {
    let gateway = bench.gateway().await?;
    gateway.warm_up().await?;
    let chunks = bench.count(CHUNKS);
    let readers = pooled(bench.count(count), WIDTH, async |index| {
        let connection = gateway.follow_new(index).await?;
        let script = start_held(&connection, chunks).await?;
        Ok((connection, Reply::new(&script)))
    });
    measure(&gateway, readers.await?, chunks, out).await
}

pub async fn readers(bench: &Bench, out: &mut Recorder<'_>) -> Result<()> {
    let gateway = bench.gateway().await?;
    gateway.warm_up().await?;
    let (session, chunks) = (new_session(), bench.count(CHUNKS));
    let connections = pooled(bench.count(1000), WIDTH, async |index| {
        gateway.follow(index, &session).await
    })
    .await?;
    let script = start_held(&connections[0], chunks).await?;
    let readers = connections.into_iter().map(|it| (it, Reply::new(&script)));
    measure(&gateway, readers.collect(), chunks, out).await
}

/// Takes a run as far as the model, which waits.
async fn start_held(connection: &Connection, chunks: usize) -> Result<Arc<Script>> {
    let script = Script::held(chunks + TRAILING_CHUNKS, STREAM_GAP);
    connection.send(&script).await?;
    script.request.wait().await;
    Ok(script)
}

/// Starting and ending the runs is outside the measured time.
async fn measure(
    gateway: &Gateway,
    mut readers: Vec<(Connection, Reply)>,
    chunks: usize,
    out: &mut Recorder<'_>,
) -> Result<()> {
    out.put("connections", readers.len() as f64, "");
    let meter = gateway.processes().meter();
    try_join_all(readers.iter_mut().map(|(connection, reply)| {
        let _ = reply.script.start.set(());
        connection.read(reply, chunks)
    }))
    .await?;
    meter.stop((readers.len() * chunks) as f64, "chunk", out);

    let (mut added, mut behind) = (Vec::new(), Vec::new());
    for (_, reply) in &readers {
        let writes = reply.script.writes.lock();
        for (&arrival, write) in reply.arrivals.iter().zip(writes.iter()).take(chunks) {
            added.push(arrival - write.at);
            behind.push(arrival - write.due);
        }
    }
    out.times("added", added);
    out.times("behind", behind);

    let endings = join_all(readers.iter_mut().map(async |(connection, reply)| {
        let _ = reply.script.finish.set(());
        tokio::time::timeout(PATIENCE, connection.read_to_end(reply, "final")).await?
    }))
    .await;
    out.put(
        "incomplete",
        endings.iter().filter(|it| it.is_err()).count() as f64,
        "replies",
    );
    endings.into_iter().collect()
}
