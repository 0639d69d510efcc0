//! Holds the lease, and starts a task for each conversation that has something to handle or to post.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use claw_config::SlackMode;
use tokio::task::{Id, JoinSet};
use tokio::time::{sleep, timeout};

use super::api::{Called, Failure};
use super::metrics::METRICS;
use super::{Slack, delivery, incoming, socket};
use crate::domain::{Result, SessionKey, SlackReply};
use crate::metrics::InternalError;

const POLL_EVERY: Duration = Duration::from_secs(1);
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);
const MAX_TASKS: usize = 500;

/// Never returns.
pub async fn run(slack: Option<Arc<Slack>>) {
    if let Some(slack) = &slack {
        let listening = async {
            match (
                slack.config.mode.unwrap_or_default(),
                &slack.config.app_token,
            ) {
                (SlackMode::Socket, Some(token)) => socket::keep_connected(slack, token).await,
                // The first event should not have to wait for this, and a wrong token should be logged at once.
                _ => drop(
                    slack
                        .bot()
                        .await
                        .inspect_err(|it| InternalError::Slack.report(it)),
                ),
            }
        };
        tokio::join!(listening, keep_dispatching(slack));
    }
    std::future::pending().await
}

async fn keep_dispatching(slack: &Arc<Slack>) {
    let pods = &slack.service.membership;
    let (mut holder, mut tasks) = (String::new(), Tasks::default());
    let mut claimed_at: Option<Instant> = None;
    loop {
        // While the holder lives, the other pods ask the database nothing.
        let may_claim =
            holder == pods.id() || (!pods.is_draining() && pods.rank_of(&holder).is_none());
        let round = async {
            if may_claim && claimed_at.is_none_or(|at| at.elapsed() >= POLL_EVERY) {
                claimed_at = Some(Instant::now());
                holder = slack.service.claim_slack().await?;
            }
            METRICS.has_lease.set((holder == pods.id()).into());
            if holder != pods.id() {
                tasks = Tasks::default();
                return Ok(());
            }
            tasks.start_due(slack).await
        };
        if let Err(error) = round.await {
            InternalError::Slack.report(format_args!("cannot look for Slack's work: {error}"));
        }
        sleep(SHORTEST_PAUSE).await;
        let _ = timeout(POLL_EVERY - SHORTEST_PAUSE, slack.has_work.notified()).await;
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Work {
    Incoming(String),
    Replies(SessionKey),
}

/// The id of each reply that a session owes, with the session's revision.
type Seen = Vec<(i64, i64)>;

#[derive(Default)]
struct Tasks {
    /// A task gives what it has seen, if nothing is to be done until that changes.
    running: JoinSet<Option<Seen>>,
    work: HashMap<Id, Work>,
    idle: HashMap<SessionKey, Seen>,
}

impl Tasks {
    async fn start_due(&mut self, slack: &Arc<Slack>) -> Result<()> {
        // This comes before the reads, so that no task starts from progress that another has since changed.
        while let Some(ended) = self.running.try_join_next_with_id() {
            let (id, seen) = ended.unwrap_or_else(|panic| (panic.id(), None));
            if let (Some(Work::Replies(key)), Some(seen)) = (self.work.remove(&id), seen) {
                self.idle.insert(key, seen);
            }
        }
        let busy: HashSet<Work> = self.work.values().cloned().collect();
        for conversation in slack.service.waiting_slack_conversations().await? {
            let (work, slack) = (Work::Incoming(conversation.clone()), slack.clone());
            if !busy.contains(&work) {
                self.start(work, async move {
                    incoming::handle_waiting(&slack, &conversation)
                        .await
                        .map(|()| None)
                });
            }
        }
        let mut owed = HashMap::<SessionKey, Vec<SlackReply>>::new();
        for reply in slack.service.owed_slack_replies().await? {
            owed.entry(reply.key.clone()).or_default().push(reply);
        }
        self.idle.retain(|key, _| owed.contains_key(key));
        let active = owed.len() - self.idle.len();
        for (key, replies) in owed {
            let seen = Vec::from_iter(replies.iter().map(|it| (it.id, it.session_rev)));
            let (work, slack) = (Work::Replies(key.clone()), slack.clone());
            if !busy.contains(&work) && self.idle.get(&key) != Some(&seen) {
                self.idle.remove(&key);
                self.start(work, async move {
                    let is_idle = delivery::advance(&slack, &replies, active).await?;
                    Ok(is_idle.then_some(seen))
                });
            }
        }
        Ok(())
    }

    fn start(
        &mut self,
        work: Work,
        task: impl Future<Output = Called<Option<Seen>>> + Send + 'static,
    ) {
        if self.work.len() >= MAX_TASKS {
            return;
        }
        let started = self.running.spawn(async move {
            match task.await {
                Ok(seen) => return seen,
                Err(Failure::Limited(_)) => {}
                Err(failure) => InternalError::Slack.report(failure),
            }
            sleep(PAUSE_AFTER_FAILURE).await;
            None
        });
        self.work.insert(started.id(), work);
    }
}
