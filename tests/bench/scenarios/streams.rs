//! Replies that stream at a model's pace.

use std::sync::Arc;

use anyhow::Result;
use claw_tests::{PATIENCE, new_session};
use futures_util::future::{join_all, try_join_all};

use crate::{
    Bench,
    gateway::{Gateway, WIDTH, pooled},
    reader::Reader,
    reply::Reply,
    report::Recorder,
    script::{STREAM_GAP, Script},
};

const CHUNKS: usize = 160;
/// Unmeasured chunks at the end, which push out any text that the gateway holds back.
const TRAILING_CHUNKS: usize = 4;

pub async fn streams(bench: &Bench, count: usize, out: &mut Recorder<'_>) -> Result<()> {
    let gateway = bench.company().await?;
    gateway.warm_up().await?;
    let chunks = bench.count(CHUNKS);
    let readers = pooled(bench.count(count), WIDTH, async |index| {
        let session = new_session();
        let mut reader = gateway.user(index).reader(index, &session).await?;
        let script = start_held(&mut reader, &session, chunks).await?;
        Ok((reader, Reply::new(&script)))
    });
    measure(&gateway, readers.await?, chunks, out).await
}

pub async fn readers(bench: &Bench, out: &mut Recorder<'_>) -> Result<()> {
    let gateway = bench.gateway().await?;
    gateway.warm_up().await?;
    let (session, chunks) = (new_session(), bench.count(CHUNKS));
    let mut connections = pooled(bench.count(1000), WIDTH, async |index| {
        gateway.reader(index, &session).await
    })
    .await?;
    let script = start_held(&mut connections[0], &session, chunks).await?;
    let readers = connections.into_iter().map(|it| (it, Reply::new(&script)));
    measure(&gateway, readers.collect(), chunks, out).await
}

/// Takes a run as far as the model, which waits.
async fn start_held(sender: &mut Reader, session: &str, chunks: usize) -> Result<Arc<Script>> {
    let script = Script::held(chunks + TRAILING_CHUNKS, STREAM_GAP);
    sender
        .call("chat.send", script.send_params(session))
        .await?;
    script.request.wait().await;
    Ok(script)
}

/// Starting and ending the runs is outside the measured time.
async fn measure(
    gateway: &Gateway,
    mut readers: Vec<(Reader, Reply)>,
    chunks: usize,
    out: &mut Recorder<'_>,
) -> Result<()> {
    out.put("connections", readers.len() as f64, "");
    let meter = gateway.processes().meter();
    try_join_all(readers.iter_mut().map(|(reader, reply)| {
        let _ = reply.script.start.set(());
        reader.read(reply, chunks)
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

    let endings = join_all(readers.iter_mut().map(async |(reader, reply)| {
        let _ = reply.script.finish.set(());
        tokio::time::timeout(PATIENCE, reader.read(reply, usize::MAX)).await??;
        reply.check_ending("final")
    }))
    .await;
    out.put(
        "incomplete",
        endings.iter().filter(|it| it.is_err()).count() as f64,
        "replies",
    );
    endings.into_iter().collect()
}
