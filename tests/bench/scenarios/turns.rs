//! Whole turns, one after another in each session.

use std::time::Duration;

use anyhow::{Context, Result};
use claw_tests::items;
use futures_util::future::try_join_all;
use serde_json::{Value, json};

use super::{note, repeat};
use crate::{
    Bench,
    connection::{Connection, Turn},
    gateway::{Gateway, WIDTH, pooled},
    meter::Spent,
    report::Recorder,
    script::FILE_MARK,
    servers::Servers,
};

const SESSIONS: usize = 20;
const MANY_SESSIONS: usize = 200;
const MOST_TURNS_EACH: usize = 1000;
const ROUNDS: usize = 4;
const FILES_READ: usize = 5;
const FILE_BYTES: usize = 1000;

pub async fn turns(bench: &Bench, out: &mut Recorder<'_>) -> Result<()> {
    let mut load = Load::new(bench.company().await?).warmed_up(bench).await?;
    load.run(bench, 8.0).await?;
    load.record(out);
    Ok(())
}

pub async fn many_turns(bench: &Bench, out: &mut Recorder<'_>) -> Result<()> {
    let mut few = Load::new(bench.company().await?);
    let many = Load {
        sessions: MANY_SESSIONS,
        ..Load::new(few.gateway.clone())
    };
    let mut many = many.warmed_up(bench).await?;
    for _ in 0..ROUNDS / 2 {
        few.run(bench, 4.0).await?;
        many.run(bench, 6.0).await?;
    }
    let base = few.record(&mut out.under("few"));
    let cost = many.record(&mut out.under("many"));
    out.ratio("cpu-ratio", cost, base);
    Ok(())
}

pub async fn tool_turns(bench: &Bench, out: &mut Recorder<'_>) -> Result<()> {
    let gateway = bench.company().await?;
    let write = |number| {
        let content = format!("{FILE_MARK}{}", note(number, FILE_BYTES));
        (
            "write",
            json!({"path": file_path(number), "content": content}),
        )
    };
    pooled(gateway.colleagues.max(1), WIDTH, async |index| {
        let mut user = gateway.user(index).follow_new(index).await?;
        user.turn_after((0..FILES_READ).map(write)).await
    })
    .await?;
    let load = Load {
        files_read: FILES_READ,
        ..Load::new(gateway)
    };
    let mut load = load.warmed_up(bench).await?;
    load.run(bench, 8.0).await?;
    load.record(out);
    Ok(())
}

fn file_path(number: usize) -> String {
    format!("notes-{number}.md")
}

pub async fn latency(bench: &Bench, out: &mut Recorder<'_>) -> Result<()> {
    let gateway = bench.company().await?;
    gateway.warm_up().await?;
    let connection = gateway.follow_new(0).await?;
    let turns = converse(bench, vec![vec![connection]], 0, bench.seconds(8.0)).await?;
    let ack = record_times(&turns, out);
    let commit = out.report.figure("floor.commit.p50").map(|it| it.value);
    out.ratio("ack-in-commits", ack, commit);
    Ok(())
}

pub async fn scale_out(bench: &Bench, out: &mut Recorder<'_>) -> Result<()> {
    let start = async |pods, is_apart| {
        let gateway = Gateway::start_for_colleagues(bench, pods, is_apart).await?;
        Load::new(gateway).warmed_up(bench).await
    };
    let (mut one, mut eight) = (start(1, false).await?, start(8, false).await?);
    // What eight processes cost on these cores, with nothing to coordinate.
    let mut apart = start(8, true).await?;
    // In turns, since a machine's speed can drift by more than the two differ.
    for _ in 0..ROUNDS {
        one.run(bench, 4.0).await?;
        eight.run(bench, 4.0).await?;
        apart.run(bench, 4.0).await?;
    }
    let base = one.record(&mut out.under("one"));
    let cost = eight.record(&mut out.under("eight"));
    let control = apart.record(&mut out.under("apart"));
    out.ratio("growth", cost, base);
    out.ratio("against-apart", cost, control);
    Ok(())
}

pub async fn quiet_pod(bench: &Bench, out: &mut Recorder<'_>) -> Result<()> {
    let mut gateway = bench.company().await?;
    let busy = open(&gateway, bench.count(SESSIONS)).await?;
    gateway.add_pod(bench).await?;
    let _bystander = gateway.follow_new(gateway.urls.len() - 1).await?;
    let servers = gateway.servers.as_ref().context("no NATS")?;

    let before = Received::by_newest_pod(servers).await?;
    let turns = converse(bench, busy, 0, bench.seconds(2.0)).await?.len() as f64;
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
    sessions: usize,
    /// In each turn.
    files_read: usize,
    turns: Vec<Turn>,
    spent: Spent,
}

impl Load {
    fn new(gateway: Gateway) -> Self {
        Self {
            gateway,
            sessions: SESSIONS,
            files_read: 0,
            turns: Vec::new(),
            spent: Spent::default(),
        }
    }

    /// Only concurrent turns open all of the pods' connections to Postgres, each of which plans a
    /// statement anew the first six times.
    async fn warmed_up(mut self, bench: &Bench) -> Result<Self> {
        self.gateway.warm_up().await?;
        self.run(bench, 5.0).await?;
        Ok(Self {
            turns: Vec::new(),
            spent: Spent::default(),
            ..self
        })
    }

    async fn run(&mut self, bench: &Bench, seconds: f64) -> Result<()> {
        let groups = open(&self.gateway, bench.count(self.sessions)).await?;
        let meter = self.gateway.processes().meter();
        let turns = converse(bench, groups, self.files_read, bench.seconds(seconds)).await?;
        meter.add_to(&mut self.spent);
        self.turns.extend(turns);
        Ok(())
    }

    /// Returns the CPU for a turn.
    fn record(&self, out: &mut Recorder<'_>) -> Option<f64> {
        let cpu = self.spent.record(self.turns.len() as f64, "turn", out);
        record_times(&self.turns, out);
        cpu
    }
}

/// A connection for each user, in as many groups as there are to be sessions at once.
async fn open(gateway: &Gateway, sessions: usize) -> Result<Vec<Vec<Connection>>> {
    let connect = async |index| gateway.user(index).follow_new(index).await;
    let connections = pooled(gateway.colleagues.max(sessions), WIDTH, connect).await?;
    let mut groups = Vec::from_iter((0..sessions).map(|_| Vec::new()));
    for (index, connection) in connections.into_iter().enumerate() {
        groups[index % sessions].push(connection);
    }
    Ok(groups)
}

/// The users of a group talk one after another, each time in a new session. If sessions grew, a
/// faster gateway would be measured on longer prompts.
async fn converse(
    bench: &Bench,
    groups: Vec<Vec<Connection>>,
    files_read: usize,
    time: Duration,
) -> Result<Vec<Turn>> {
    let session_turns = bench.options.session_turns as usize;
    let loops = groups.into_iter().map(|mut users| {
        repeat(bench.count(MOST_TURNS_EACH), time, async move |index| {
            if index > 0 && index % session_turns == 0 {
                users.rotate_left(1);
                users[0].change_session().await?;
            }
            let read = |number| ("read", json!({"path": file_path(number)}));
            users[0].turn_after((0..files_read).map(read)).await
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
