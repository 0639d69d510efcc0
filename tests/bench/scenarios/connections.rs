//! Pods that start and die, and connections that idle or arrive.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use claw_protocol::client::{Client, Error};
use claw_tests::{PATIENCE, new_session, text_of};
use futures_util::{StreamExt, stream::FuturesUnordered};
use serde_json::json;
use tokio::time::sleep;

use super::{note, timed};
use crate::{
    Bench,
    connection::{Connection, call, history, subscribe},
    gateway::{Gateway, WIDTH, pooled},
    report::Recorder,
};

const CONNECTIONS: usize = 10_000;
/// A large frame has this many notes of 7 kB, each of which a history page shows whole.
const FRAME_NOTES: usize = 16;
const FRAME_NOTE_BYTES: usize = 7000;

pub async fn start(bench: &Bench, out: &mut Recorder<'_>) -> Result<()> {
    let mut gateway = bench.company().await?;
    let mut times = Vec::from_iter(gateway.start_time);
    for _ in 0..if gateway.pods.is_empty() {
        0
    } else {
        bench.count(4)
    } {
        gateway.urls.pop();
        if let Some(pod) = gateway.pods.pop() {
            pod.signal(claw_tests::Signal::SIGTERM);
            pod.exit_status().await;
        }
        gateway.add_pod(bench).await?;
        times.extend(gateway.start_time);
    }
    out.times("ready", times);
    sleep(bench.seconds(3.0)).await;
    for (name, kind) in [("idle-rss", "Rss"), ("idle-pss", "Pss")] {
        let total = gateway.processes().memory(kind);
        out.put(
            name,
            total.map(|kb| kb / 1024.0 / gateway.urls.len() as f64),
            "MB/pod",
        );
    }
    Ok(())
}

pub async fn idle(bench: &Bench, out: &mut Recorder<'_>) -> Result<()> {
    let gateway = bench.company().await?;
    gateway.warm_up().await?;
    let (count, before) = (bench.count(CONNECTIONS), at_rest(bench, &gateway).await);
    let each = async || Some((at_rest(bench, &gateway).await? - before?) / count as f64);
    let meter = gateway.processes().meter();
    let clients = pooled(count, WIDTH, async |index| {
        gateway.user(index).client(index).await
    })
    .await?;
    meter.stop(count as f64, "connect", out);
    out.put("connections", count as f64, "");
    out.put("memory", each().await, "kB");
    pooled(count, WIDTH, async |index| {
        subscribe(&clients[index], &new_session()).await
    })
    .await?;
    out.put("memory-with-a-session", each().await, "kB");
    drop((clients, gateway));
    out.put(
        "memory-after-large-frames",
        after_large_frames(bench, count).await?,
        "kB",
    );
    Ok(())
}

async fn at_rest(bench: &Bench, gateway: &Gateway) -> Option<f64> {
    sleep(bench.seconds(2.0)).await;
    gateway.processes().memory("Pss")
}

/// The memory for each connection. All are the owner's, so that they can read one session.
async fn after_large_frames(bench: &Bench, count: usize) -> Result<Option<f64>> {
    let gateway = bench.gateway().await?;
    let mut writer = gateway.follow_new(0).await?;
    writer.turn().await?;
    for number in 0..FRAME_NOTES {
        writer.inject(&note(number, FRAME_NOTE_BYTES)).await?;
    }
    let padding = note(0, FRAME_NOTES * FRAME_NOTE_BYTES);
    let connect_and_carry = async |index| {
        let client = gateway.client(index).await?;
        carry_large_frames(&client, &writer.session, &padding).await?;
        Ok(client)
    };
    // The pools and buffers that a pod needs for such frames belong to no connection.
    pooled(bench.count(200), WIDTH, &connect_and_carry).await?;
    let before = at_rest(bench, &gateway).await;
    let _clients = pooled(count, WIDTH, &connect_and_carry).await?;
    let both = at_rest(bench, &gateway).await.zip(before);
    Ok(both.map(|(after, before)| (after - before) / count as f64))
}

/// One in each direction.
async fn carry_large_frames(client: &Client, session: &str, padding: &str) -> Result<()> {
    // Whether or not the gateway takes the unknown field, it has read the frame.
    match client.call("health", json!({"padding": padding})).await {
        Ok(_) | Err(Error::Refused(_)) => {}
        Err(error) => return Err(error.into()),
    }
    let messages = history(client, session).await?;
    let bytes: usize = messages.iter().map(|message| text_of(message).len()).sum();
    ensure!(
        bytes >= padding.len(),
        "a history page had only {bytes} bytes"
    );
    Ok(())
}

/// With no pod to spare, or another gateway, nothing dies and the connections only arrive.
pub async fn reconnect(bench: &Bench, out: &mut Recorder<'_>) -> Result<()> {
    let mut gateway = bench.gateway().await?;
    gateway.warm_up().await?;
    let bystander = gateway.client(0).await?;
    let sessions: Vec<_> = (0..bench.count(CONNECTIONS))
        .map(|_| new_session())
        .collect();
    if let [_, .., doomed] = gateway.pods.as_slice() {
        let last = gateway.pods.len() - 1;
        let connections = pooled(sessions.len(), WIDTH, async |index| {
            gateway.follow(last, &sessions[index]).await
        })
        .await?;
        doomed.kill().await;
        for connection in connections {
            connection.client.closed().await;
        }
        gateway.pods.pop();
        gateway.urls.pop();
    }

    let (retries, is_over) = (Cell::new(0), Cell::new(false));
    let meter = gateway.processes().meter();
    let began = Instant::now();
    let arriving = async {
        let arrivals = sessions.iter().enumerate().map(async |(index, session)| {
            let connection = come_back(&gateway, index, session, &retries).await?;
            anyhow::Ok((began.elapsed(), connection))
        });
        let arrivals: Vec<_> = arrivals.collect::<FuturesUnordered<_>>().collect().await;
        is_over.set(true);
        arrivals
    };
    let watching = async {
        let mut times = Vec::new();
        while !is_over.get() {
            times.push(timed(call(&bystander, "health", json!({}))).await?.0);
            sleep(Duration::from_millis(10)).await;
        }
        anyhow::Ok(times)
    };
    let (arrivals, health) = tokio::join!(arriving, watching);
    meter.stop(sessions.len() as f64, "connect", out);
    out.put("connections", sessions.len() as f64, "");
    out.times("served", arrivals.iter().flatten().map(|it| it.0));
    out.times("bystander", health?);
    out.put("retries", f64::from(retries.get()), "");
    out.put(
        "unserved",
        arrivals.iter().filter(|it| it.is_err()).count() as f64,
        "",
    );
    arrivals
        .into_iter()
        .try_for_each(|arrival| arrival.map(drop))
}

/// Connects, subscribes and reads the history. Like a real client, it tries again if it is refused.
async fn come_back(
    gateway: &Gateway,
    index: usize,
    session: &str,
    retries: &Cell<u32>,
) -> Result<Connection> {
    let began = Instant::now();
    loop {
        let attempt = async {
            let connection = gateway.follow(index, session).await?;
            history(&connection.client, session).await?;
            Ok(connection)
        };
        match attempt.await {
            Err(_) if began.elapsed() < PATIENCE => retries.set(retries.get() + 1),
            outcome => return outcome,
        }
        sleep(Duration::from_millis(fastrand::u64(250..750))).await;
    }
}
