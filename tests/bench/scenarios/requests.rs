//! Aborts and history pages, one at a time.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use claw_protocol::client::Client;
use claw_tests::text_of;
use serde_json::json;

use super::{note, repeat, timed};
use crate::{
    Bench,
    connection::{self, Connection, call},
    gateway::{Gateway, WIDTH, pooled},
    reply::Reply,
    report::Recorder,
    script::{STREAM_GAP, Script},
};

pub const PAGE: usize = 50;
const NOTE_BYTES: usize = 200;

pub async fn abort(bench: &Bench, out: &mut Recorder<'_>) -> Result<()> {
    let gateway = bench.company().await?;
    gateway.warm_up().await?;
    let aborters = Aborters::connect(&gateway).await?;
    let aborts = repeat(bench.count(40), bench.seconds(30.0), async |index| {
        let mut sender = gateway.follow_new(index).await?;
        aborters
            .abort_a_run(&mut sender, Duration::from_millis(150))
            .await
    })
    .await?;
    out.times("model-closed", aborts.iter().map(|it| it.model_closed));
    out.times("event", aborts.iter().map(|it| it.event));
    Ok(())
}

/// A connection to each pod.
pub struct Aborters(Vec<Client>);

/// Times are from the request.
pub struct Abort {
    pub model_closed: Duration,
    pub event: Duration,
}

impl Aborters {
    pub async fn connect(gateway: &Gateway) -> Result<Self> {
        let clients = pooled(gateway.urls.len(), WIDTH, async |index| {
            gateway.client(index).await
        });
        Ok(Self(clients.await?))
    }

    /// Starts a run, lets it stream for `pause`, and aborts it through a pod that does not hold it.
    pub async fn abort_a_run(&self, sender: &mut Connection, pause: Duration) -> Result<Abort> {
        let script = Script::new(2400, STREAM_GAP);
        let mut reply = Reply::new(&script);
        sender.send(&script).await?;
        sender.read(&mut reply, 1).await?;
        tokio::time::sleep(pause + STREAM_GAP.mul_f64(fastrand::f64())).await;
        let holder = script.request.get().and_then(|request| request.pod);
        let aborter = &self.0[holder.map_or(0, |pod| pod + 1) % self.0.len()];
        let params = json!({"sessionKey": sender.session, "runId": script.id});

        let asked = Instant::now();
        let ending = timed(sender.read_to_end(&mut reply, "aborted"));
        let ((event, ()), _) =
            tokio::try_join!(biased; ending, call(aborter, "chat.abort", params))?;
        let closed = *script.closed.wait().await;
        ensure!(closed > asked, "the model's socket closed before the abort");
        Ok(Abort {
            model_closed: closed - asked,
            event,
        })
    }
}

pub async fn history(bench: &Bench, out: &mut Recorder<'_>) -> Result<()> {
    let gateway = bench.company().await?;
    let mut user = gateway.follow_new(0).await?;
    user.turn().await?;
    let writer = gateway.admin().follow(0, &user.session).await?;
    drop(user);
    let notes = bench.count(1198).max(PAGE);
    out.times("inject", add_notes(&writer, notes).await?);
    let reader = gateway.client(1).await?;
    let meter = gateway.processes().meter();
    let pages = repeat(bench.count(2000), bench.seconds(3.0), async |_| {
        read_notes(&reader, &writer.session, notes).await
    })
    .await?;
    meter.stop(pages.len() as f64, "page", out);
    out.times("page", pages);
    Ok(())
}

pub async fn add_notes(writer: &Connection, count: usize) -> Result<Vec<Duration>> {
    pooled(count, 1, async |number| {
        Ok(timed(writer.inject(&note(number, NOTE_BYTES))).await?.0)
    })
    .await
}

/// Times one page, which must be the last of the `count` notes that [`add_notes`] wrote.
pub async fn read_notes(reader: &Client, session: &str, count: usize) -> Result<Duration> {
    let (time, messages) = timed(connection::history(reader, session)).await?;
    let expected = (count - PAGE..count).map(|number| note(number, NOTE_BYTES));
    ensure!(
        messages.iter().map(text_of).eq(expected),
        "a history page is wrong"
    );
    Ok(time)
}
