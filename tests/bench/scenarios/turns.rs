//! Whole turns, one after another in each session.

use std::time::Duration;

use anyhow::{Context, Result};
use claw_tests::items;
use futures_util::future::try_join_all;
use serde_json::Value;

use super::repeat;
use crate::{
    Bench,
    connection::{Connection, Turn},
    gateway::{Gateway, Servers, WIDTH, pooled},
    meter::Spent,
    report::Recorder,
};

const SESSIONS: usize = 20;
const MOST_TURNS_EACH: usize = 1000;
const SCALE_OUT_ROUNDS: usize = 4;

pub async fn turns(bench: &Bench, out: &mut Recorder<'_>) -> Result<()> {
    let mut load = Load::warmed_up(bench, bench.gateway().await?).await?;
    load.run(bench, 8.0).await?;
    load.record(out);
    Ok(())
}

pub async fn latency(bench: &Bench, out: &mut Recorder<'_>) -> Result<()> {
    let gateway = bench.gateway().await?;
    gateway.warm_up().await?;
    let connection = gateway.follow_new(0).await?;
    let turns = converse(bench, vec![connection], bench.seconds(8.0)).await?;
    let ack = record_times(&turns, out);
    let commit = out.report.figure("floor.commit.p50").map(|it| it.value);
    out.ratio("ack-in-commits", ack, commit);
    Ok(())
}

pub async fn scale_out(bench: &Bench, out: &mut Recorder<'_>) -> Result<()> {
    let mut one = Load::warmed_up(bench, Gateway::start(bench, 1).await?).await?;
    let mut eight = Load::warmed_up(bench, Gateway::start(bench, 8).await?).await?;
    // What eight processes cost on these cores, with nothing to coordinate.
    let mut apart = Load::warmed_up(bench, Gateway::start_apart(bench, 8).await?).await?;
    // In turns, since a machine's speed can drift by more than the two differ.
    for _ in 0..SCALE_OUT_ROUNDS {
        one.run(bench, 4.0).await?;
        eight.run(bench, 4.0).await?;
        apart.run(bench, 4.0).await?;
    }
    let base = one.record(&mut out.under("one"));
    let cost = eight.record(&mut out.under("eight"));
    let control = apart.record(&mut out.under("apart"));
    out.ratio("growth", cost, base);
    out.ratio("growth-apart", control, base);
    Ok(())
}

pub async fn quiet_pod(bench: &Bench, out: &mut Recorder<'_>) -> Result<()> {
    let mut gateway = bench.gateway().await?;
    let busy = open(bench, &gateway).await?;
    gateway.add_pod(bench).await?;
    let _bystander = gateway.follow_new(gateway.urls.len() - 1).await?;
    let servers = gateway.servers.as_ref().context("no NATS")?;

    let before = Received::by_newest_pod(servers).await?;
    let turns = converse(bench, busy, bench.seconds(2.0)).await?.len() as f64;
    let after = Received::by_newest_pod(servers).await?;
    let orders = after.orders - before.orders;
    out.put("turns", turns, "");
    out.put(
        "events",
        after.messages - before.messages - orders,
        "messages",
    );
    out.put("orders", orders / turns, "messages/turn");
    out.put(
        "received",
        (after.bytes - before.bytes) / turns,
        "bytes/turn",
    );
    Ok(())
}

/// What NATS has sent to a pod.
struct Received {
    messages: f64,
    bytes: f64,
    /// Messages addressed to the pod, as the holder of its share of the runs.
    orders: f64,
}

impl Received {
    async fn by_newest_pod(servers: &Servers) -> Result<Self> {
        let page = servers.nats_page("connz?subs=detail&sort=cid").await?;
        let pod = items(&page["connections"])
            .last()
            .context("no pod on NATS")?;
        let count = |value: &Value| value.as_f64().context("NATS gave no count");
        let is_for_orders = |it: &&Value| {
            it["subject"]
                .as_str()
                .is_some_and(|it| !it.contains(".session."))
        };
        let orders = items(&pod["subscriptions_list_detail"])
            .iter()
            .filter(is_for_orders);
        Ok(Self {
            messages: count(&pod["out_msgs"])?,
            bytes: count(&pod["out_bytes"])?,
            orders: orders.map(|it| count(&it["msgs"])).sum::<Result<_>>()?,
        })
    }
}

/// Turns of all sessions at once, and what they have cost.
struct Load {
    gateway: Gateway,
    turns: Vec<Turn>,
    spent: Spent,
}

impl Load {
    async fn warmed_up(bench: &Bench, gateway: Gateway) -> Result<Self> {
        gateway.warm_up().await?;
        // Only concurrent turns open all of the pods' connections to Postgres, each of which plans a
        // statement anew the first six times.
        converse(bench, open(bench, &gateway).await?, bench.seconds(5.0)).await?;
        Ok(Self {
            gateway,
            turns: Vec::new(),
            spent: Spent::default(),
        })
    }

    async fn run(&mut self, bench: &Bench, seconds: f64) -> Result<()> {
        let connections = open(bench, &self.gateway).await?;
        let meter = self.gateway.processes().meter();
        self.turns
            .extend(converse(bench, connections, bench.seconds(seconds)).await?);
        meter.add_to(&mut self.spent);
        Ok(())
    }

    /// Returns the CPU for a turn.
    fn record(&self, out: &mut Recorder<'_>) -> Option<f64> {
        let cpu = self.spent.record(self.turns.len() as f64, "turn", out);
        record_times(&self.turns, out);
        cpu
    }
}

async fn open(bench: &Bench, gateway: &Gateway) -> Result<Vec<Connection>> {
    pooled(bench.count(SESSIONS), WIDTH, async |index| {
        gateway.follow_new(index).await
    })
    .await
}

/// Sessions are replaced as they grow, or a faster gateway would be measured on longer prompts.
async fn converse(
    bench: &Bench,
    connections: Vec<Connection>,
    time: Duration,
) -> Result<Vec<Turn>> {
    let session_turns = bench.options.session_turns as usize;
    let loops = connections.into_iter().map(|mut connection| {
        repeat(bench.count(MOST_TURNS_EACH), time, async move |index| {
            if index > 0 && index % session_turns == 0 {
                connection.change_session().await?;
            }
            connection.turn().await
        })
    });
    Ok(try_join_all(loops).await?.into_iter().flatten().collect())
}

/// Returns the median time to the acknowledgement.
fn record_times(turns: &[Turn], out: &mut Recorder) -> Option<f64> {
    out.put("turns", turns.len() as f64, "");
    let ack = out.times("ack", turns.iter().map(|turn| turn.acknowledged));
    out.times("first-delta", turns.iter().map(|turn| turn.first_delta));
    out.times("final", turns.iter().map(|turn| turn.ended));
    ack
}
