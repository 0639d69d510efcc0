//! The same turns in tenant `default` and in a tenant with a run limit and a budget.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use serde_json::json;
use sqlx::{Connection, PgConnection};

use super::{repeat, timed};
use crate::{
    Bench,
    connection::Turn,
    gateway::{Gateway, WIDTH, pooled},
    meter::Spent,
    report::Recorder,
    servers::Servers,
};

const USERS: usize = 50;
const ROUNDS: usize = 4;
const ROUND_SECONDS: f64 = 1.25;
const WARM_UP_SECONDS: f64 = 2.5;
/// Every session is finished, so both tenants have the same share of first turns.
const TURNS_PER_SESSION: usize = 3;
const ADDED_ROUND_TRIP: Duration = Duration::from_millis(20);

pub async fn tenants(bench: &Bench, out: &mut Recorder<'_>) -> Result<()> {
    let direct = Servers::start().await;
    compare(bench, direct, None, &mut out.under("direct")).await?;

    let out = &mut out.under("delayed");
    let servers = Servers::start().await;
    let delayed = servers.with_delayed_database(ADDED_ROUND_TRIP).await?;
    let mut database = PgConnection::connect(&delayed.database_url()).await?;
    let pings = repeat(bench.count(50), bench.seconds(1.0), async |_| {
        Ok(timed(database.ping()).await?.0)
    });
    let round_trip_ms = out.times("round-trip", pings.await?);
    compare(bench, delayed, round_trip_ms, out).await
}

async fn compare(
    bench: &Bench,
    servers: Servers,
    round_trip_ms: Option<f64>,
    out: &mut Recorder<'_>,
) -> Result<()> {
    let names = Vec::from_iter((0..bench.count(USERS)).map(|index| format!("user-{index}")));
    let tokens = names.iter().map(
        |name| json!({"name": name, "token": name, "tenant": "team", "scopes": ["operator.write"]}),
    );
    let limits = json!({"maxConcurrentRuns": 100, "dailyTokenBudget": 1_000_000_000_000_u64});
    let config = json!({
        "gateway": {"auth": {"tokens": Vec::from_iter(tokens)}},
        "tenants": {"entries": {"team": limits}},
    });
    let gateway = Gateway::start_configured(bench, servers, &config, None).await?;
    let default_users = vec![gateway.clone(); names.len()];
    let named_users = Vec::from_iter(names.iter().map(|name| gateway.with_token(name)));

    // A statement's first use on each connection takes an extra exchange to prepare it.
    for users in [&default_users, &named_users] {
        Load::of(users).run(bench.seconds(WARM_UP_SECONDS)).await?;
    }
    for (name, count) in [("many", names.len()), ("one", 1)] {
        let mut loads = [&default_users, &named_users].map(|users| Load::of(&users[..count]));
        alternate(&mut loads, ROUNDS, bench.seconds(ROUND_SECONDS)).await?;
        let out = &mut out.under(name);
        let default = loads[0].record(round_trip_ms, &mut out.under("default"));
        let named = loads[1].record(round_trip_ms, &mut out.under("named"));
        out.ratio("cpu-ratio", named.cpu, default.cpu);
        out.ratio("ack-ratio", named.ack, default.ack);
        out.ratio("first-ack-ratio", named.first_ack, default.first_ack);
    }
    Ok(())
}

pub async fn alternate(loads: &mut [Load<'_>; 2], rounds: usize, time: Duration) -> Result<()> {
    for round in 0..rounds {
        // Each tenant goes first in every other round, so that a steady drift cancels.
        for index in [round % 2, 1 - round % 2] {
            loads[index].run(time).await?;
        }
    }
    Ok(())
}

/// The turns of some users of one tenant, and what they have cost.
pub struct Load<'a> {
    users: &'a [Gateway],
    /// The turns of each session.
    sessions: Vec<Vec<Turn>>,
    spent: Spent,
}

/// In milliseconds: the CPU for a turn, and the median times to an acknowledgement.
pub struct Costs {
    pub cpu: Option<f64>,
    ack: Option<f64>,
    first_ack: Option<f64>,
}

impl<'a> Load<'a> {
    pub fn of(users: &'a [Gateway]) -> Self {
        Self {
            users,
            sessions: Vec::new(),
            spent: Spent::default(),
        }
    }

    /// All users go through sessions at once, and begin no new one after `time`.
    pub async fn run(&mut self, time: Duration) -> Result<()> {
        let connect = async |index: usize| self.users[index].follow_new(index).await;
        let connections = pooled(self.users.len(), WIDTH, connect).await?;
        let meter = self.users[0].processes().meter();
        let loops = connections.into_iter().map(|mut connection| {
            connection.repeats_refused_sends = true;
            repeat(usize::MAX, time, async move |index| {
                if index > 0 {
                    connection.change_session().await?;
                }
                let mut turns = Vec::new();
                for _ in 0..TURNS_PER_SESSION {
                    turns.push(connection.turn().await?);
                }
                Ok(turns)
            })
        });
        let sessions = try_join_all(loops).await?;
        meter.add_to(&mut self.spent);
        self.sessions.extend(sessions.into_iter().flatten());
        Ok(())
    }

    pub fn turns(&self) -> impl Iterator<Item = &Turn> {
        self.sessions.iter().flatten()
    }

    pub fn record(&self, round_trip_ms: Option<f64>, out: &mut Recorder<'_>) -> Costs {
        let turns = (self.sessions.len() * TURNS_PER_SESSION) as f64;
        out.put("turns", turns, "");
        let refusals = self.turns().map(|turn| turn.refusals);
        out.put("refusals", refusals.sum::<usize>() as f64, "");
        let first_turns = self.sessions.iter().map(|turns| &turns[0]);
        let later_turns = self.sessions.iter().flat_map(|turns| &turns[1..]);
        let costs = Costs {
            cpu: self.spent.record(turns, "turn", out),
            ack: out.times("ack", later_turns.map(|turn| turn.acknowledged)),
            first_ack: out.times("first-ack", first_turns.map(|turn| turn.acknowledged)),
        };
        out.ratio("ack-in-trips", costs.ack, round_trip_ms);
        out.ratio("first-ack-in-trips", costs.first_ack, round_trip_ms);
        costs
    }
}
