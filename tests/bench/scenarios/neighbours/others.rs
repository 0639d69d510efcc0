//! The tenants that chat at a fixed pace, and must not notice the noisy one.

use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use futures_util::future::join_all;
use serde_json::json;
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout};

use super::{
    config::{OTHER_TENANTS, USERS_OF_ANOTHER, token},
    tally::Causes,
};
use crate::{
    connection::{Connection, call, history},
    gateway::Gateway,
    report::Recorder,
    scenarios::timed,
    script::Script,
};

/// From one turn of a user to the next.
const PACE: Duration = Duration::from_millis(500);
const REPLY_CHUNKS: usize = 20;
const REPLY_GAP: Duration = Duration::from_millis(1);
/// What takes longer has failed.
const DEADLINE: Duration = Duration::from_secs(30);

pub struct Others(Vec<User>);

struct User {
    token: String,
    /// Also chooses the pod.
    index: usize,
    /// Users begin at different counts, so that their other requests are spread out.
    turns: usize,
    connection: Option<Connection>,
}

/// What the users saw in one stretch of time.
#[derive(Default)]
pub struct Seen {
    turns: Vec<Duration>,
    /// History, lists, searches and new sockets.
    requests: Vec<Duration>,
    failures: Causes,
}

impl Others {
    pub fn new() -> Self {
        let tokens = OTHER_TENANTS
            .iter()
            .flat_map(|tenant| (0..USERS_OF_ANOTHER).map(|user| token(tenant, user)));
        let users = tokens.enumerate().map(|(index, token)| User {
            token,
            index,
            turns: index,
            connection: None,
        });
        Self(users.collect())
    }

    /// Every user takes at least one turn, and finishes the one that it has begun.
    pub async fn chat_during<T>(
        &mut self,
        gateway: &Gateway,
        work: impl Future<Output = T>,
    ) -> (Seen, T) {
        let (seen, is_over) = (RefCell::new(Seen::default()), Cell::new(false));
        let spacing = PACE / self.0.len() as u32;
        let chats = self.0.iter_mut().map(async |user| {
            let gateway = gateway.with_token(&user.token);
            let mut pace = interval_at(Instant::now() + spacing * user.index as u32, PACE);
            pace.set_missed_tick_behavior(MissedTickBehavior::Skip);
            pace.tick().await;
            loop {
                let outcome = timeout(DEADLINE, user.act(&gateway, &seen)).await;
                if let Err(error) = outcome.context("no answer").flatten() {
                    seen.borrow_mut().failures.add(format!("{error:#}"));
                }
                pace.tick().await;
                if is_over.get() {
                    break;
                }
            }
        });
        let work = async {
            let result = work.await;
            is_over.set(true);
            result
        };
        let (_, result) = tokio::join!(join_all(chats), work);
        (seen.take(), result)
    }
}

impl User {
    /// A turn, and after every third one another request. A failure drops the connection.
    async fn act(&mut self, gateway: &Gateway, seen: &RefCell<Seen>) -> Result<()> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => gateway.follow_new(self.index).await?,
        };
        let turn = connection.turn_with(Script::new(REPLY_CHUNKS, REPLY_GAP));
        let time = turn.await?.ended;
        // The turns that were due meanwhile count too, or a long stall would be a single sample.
        let waits = std::iter::successors(Some(time), |it| it.checked_sub(PACE));
        seen.borrow_mut().turns.extend(waits);
        self.turns += 1;
        if self.turns.is_multiple_of(3) {
            let (time, ()) = timed(self.other_request(gateway, &mut connection)).await?;
            seen.borrow_mut().requests.push(time);
        }
        self.connection = Some(connection);
        Ok(())
    }

    async fn other_request(&self, gateway: &Gateway, connection: &mut Connection) -> Result<()> {
        let client = &connection.client;
        let found = match self.turns / 3 % 4 {
            0 => history(client, &connection.session).await?.len(),
            1 => {
                let list = call(client, "sessions.list", json!({"limit": 50})).await?;
                list["sessions"].as_array().map_or(0, Vec::len)
            }
            2 => {
                // Every message has this word.
                let page = call(client, "sessions.search", json!({"query": "bench"})).await?;
                let results = page["results"].as_array().map_or(0, Vec::len);
                results + usize::from(page["indexing"] == true)
            }
            _ => {
                *connection = gateway.follow_new(self.index).await?;
                return Ok(());
            }
        };
        ensure!(found > 0, "a history, list or search came back empty");
        Ok(())
    }
}

impl Seen {
    /// Returns the median time of a turn, in milliseconds.
    pub fn record(self, quiet_ms: Option<f64>, out: &mut Recorder<'_>) -> Option<f64> {
        out.put("failures", self.failures.total() as f64, "");
        self.failures.record(out);
        out.put("turns", self.turns.len() as f64, "");
        let median = out.times("turn", self.turns);
        out.ratio("slowdown", median, quiet_ms);
        out.times("request", self.requests);
        median
    }
}
