//! The same work at two sizes.

use std::time::Duration;

use anyhow::{Result, ensure};
use claw_protocol::client::Client;
use claw_tests::{items, new_session};
use futures_util::future::try_join_all;
use serde_json::json;

use super::{
    note, repeat,
    requests::{Aborters, PAGE, add_notes, read_notes},
    timed,
};
use crate::{
    Bench,
    connection::{Connection, call},
    gateway::{Gateway, WIDTH, pooled},
    reply::Reply,
    report::Recorder,
    script::{CHUNK_BYTES, Script},
};

const SIZES: [&str; 2] = ["small", "large"];
const BULK_NOTE_BYTES: usize = 20_000;
/// More than a compaction keeps, so that both sessions are left with the same context.
const SMALL_SESSION_NOTES: usize = 10;
/// 500 kB a second. A reply that came at once would make too few deltas to show their cost.
const LARGE_REPLY_GAP: Duration = Duration::from_micros(24);

pub async fn large_session(bench: &Bench, out: &mut Recorder<'_>) -> Result<()> {
    let gateway = bench.gateway().await?;
    let notes = bench.count(5000).max(SMALL_SESSION_NOTES);
    let mut sessions = [
        seed(&gateway, SMALL_SESSION_NOTES).await?,
        seed(&gateway, notes).await?,
    ];
    out.put("size", (notes * BULK_NOTE_BYTES) as f64 / 1e6, "MB");

    let pages = in_turn(bench, 500, &mut sessions, async |it| {
        read_notes(&it.client, &it.session, PAGE).await
    })
    .await?;
    compare("history", &pages, |&time| time, out);

    let turns = in_turn(bench, 100, &mut sessions, async |it| it.turn().await).await?;
    compare("ack", &turns, |turn| turn.acknowledged, out);
    compare("turn", &turns, |turn| turn.ended, out);
    for (size, turn) in SIZES.into_iter().zip(&turns[0]) {
        out.under("context")
            .put(size, turn.request_bytes as f64, "bytes");
    }

    let aborters = Aborters::connect(&gateway).await?;
    let aborts = in_turn(bench, 40, &mut sessions, async |it| {
        aborters.abort_a_run(it, Duration::ZERO).await
    })
    .await?;
    compare("abort", &aborts, |abort| abort.event, out);
    Ok(())
}

/// A session with `notes` large notes behind a compaction, and a page of small ones after it.
async fn seed(gateway: &Gateway, notes: usize) -> Result<Connection> {
    let session = new_session();
    gateway.follow(0, &session).await?.turn().await?;
    let writer = gateway.client(0).await?;
    pooled(notes, 4, async |number| {
        let params = json!({"sessionKey": session, "message": note(number, BULK_NOTE_BYTES)});
        call(&writer, "chat.inject", params).await
    })
    .await?;
    let mut connection = gateway.follow(0, &session).await?;
    connection.turn().await?;
    call(&writer, "sessions.compact", json!({"key": session})).await?;
    add_notes(&connection, PAGE).await?;
    Ok(connection)
}

/// Alternates between the sessions, so that a change in the machine's load falls on both.
async fn in_turn<T>(
    bench: &Bench,
    most: usize,
    [small, large]: &mut [Connection; 2],
    job: impl AsyncFn(&mut Connection) -> Result<T>,
) -> Result<Vec<[T; 2]>> {
    let pair = async |_| Ok([job(small).await?, job(large).await?]);
    repeat(bench.count(most), bench.seconds(10.0), pair).await
}

fn compare<T>(name: &str, pairs: &[[T; 2]], time: impl Fn(&T) -> Duration, out: &mut Recorder) {
    let mut out = out.under(name);
    let [small, large] =
        [0, 1].map(|size| out.times(SIZES[size], pairs.iter().map(|pair| time(&pair[size]))));
    out.ratio("growth", large, small);
}

pub async fn many_sessions(bench: &Bench, out: &mut Recorder<'_>) -> Result<()> {
    let gateway = bench.gateway().await?;
    let clients = pooled(WIDTH, WIDTH, async |index| gateway.client(index).await).await?;
    let (mut created, mut medians) = (0, Vec::new());
    for (size, count) in SIZES.into_iter().zip([1000, 100_000]) {
        let count = bench.count(count).max(PAGE);
        pooled(count - created, 4 * WIDTH, async |index| {
            let params = json!({"key": new_session()});
            call(&clients[index % WIDTH], "sessions.create", params)
                .await
                .map(drop)
        })
        .await?;
        created = count;
        let lists = repeat(bench.count(1000), bench.seconds(2.0), async |_| {
            list(&clients[0], count).await
        })
        .await?;
        let mut out = out.under(size);
        out.put("sessions", count as f64, "");
        medians.push(out.times("list", lists));
    }
    out.ratio("growth", medians[1], medians[0]);
    Ok(())
}

async fn list(client: &Client, sessions: usize) -> Result<Duration> {
    let (time, page) = timed(call(client, "sessions.list", json!({"limit": PAGE}))).await?;
    let (listed, total) = (items(&page["sessions"]).len(), &page["totalCount"]);
    let is_right = listed == PAGE && total.as_u64() >= Some(sessions as u64);
    ensure!(
        is_right,
        "sessions.list gave {listed} of {total}, not {PAGE} of {sessions}"
    );
    Ok(time)
}

/// Both sizes come to the same number of bytes, so a linear cost gives a growth of 1.
pub async fn large_reply(bench: &Bench, out: &mut Recorder<'_>) -> Result<()> {
    let gateway = bench.gateway().await?;
    gateway.warm_up().await?;
    let (mut cpu, mut traffic) = (Vec::new(), Vec::new());
    for (size, (bytes, replies)) in SIZES.into_iter().zip([(250_000, 8), (1_000_000, 2)]) {
        let chunks = bench.count(bytes / CHUNK_BYTES);
        let megabytes = (chunks * CHUNK_BYTES * replies) as f64 / 1e6;
        let before = nats_bytes(&gateway).await?;
        let meter = gateway.processes().meter();
        for _ in 0..replies {
            stream_to_every_pod(&gateway, chunks).await?;
        }
        let mut out = out.under(size);
        out.put("size", (chunks * CHUNK_BYTES) as f64 / 1e3, "kB");
        cpu.push(meter.stop(megabytes, "MB", &mut out));
        let bytes = nats_bytes(&gateway).await?.zip(before);
        let per_byte = bytes.map(|(after, before)| (after - before) / 1e6 / megabytes);
        out.put("nats", per_byte, "bytes/byte");
        traffic.push(per_byte);
    }
    out.ratio("cpu-growth", cpu[1], cpu[0]);
    out.ratio("nats-growth", traffic[1], traffic[0]);
    Ok(())
}

async fn stream_to_every_pod(gateway: &Gateway, chunks: usize) -> Result<()> {
    let (session, script) = (new_session(), Script::new(chunks, LARGE_REPLY_GAP));
    let mut readers = pooled(gateway.urls.len(), WIDTH, async |index| {
        gateway.follow(index, &session).await
    })
    .await?;
    readers[0].send(&script).await?;
    let reading = readers
        .iter_mut()
        .map(async |reader| reader.read_to_end(&mut Reply::new(&script), "final").await);
    try_join_all(reading).await.map(drop)
}

/// What NATS has taken in and sent out.
async fn nats_bytes(gateway: &Gateway) -> Result<Option<f64>> {
    let Some(servers) = &gateway.servers else {
        return Ok(None);
    };
    let page = servers.nats_page("varz").await?;
    Ok(["in_bytes", "out_bytes"]
        .into_iter()
        .map(|name| page[name].as_f64())
        .sum())
}
