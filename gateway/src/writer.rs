//! The write path, which requests and runs share: load, decide, commit, announce.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use crate::clock;
use crate::cluster::{Announcement, Bus, Membership, Order};
use crate::domain::{
    Changes, Context, Decided, Decision, Error, Lookups, ModelCalls, ModelInfo, Session,
    SessionKey, SessionState, Undecided, decide,
};
use crate::metrics::METRICS;
use crate::run_log;
use crate::settings::Settings;
use crate::shares::count_refusal;
use crate::store::{self, Committed, Store, StoreError};

/// A command that loses races gives up once its pod has won none for its session for this long.
const CONFLICT_LIMIT: Duration = Duration::from_secs(4);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

pub struct Writer {
    pub store: Arc<Store>,
    pub bus: Arc<Bus>,
    pub membership: Arc<Membership>,
    /// The commands that have lost a race wait here, and try again one at a time for each session.
    /// The lock holds the time at which one of them last succeeded.
    retry_queues: parking_lot::Mutex<HashMap<SessionKey, Weak<Mutex<Instant>>>>,
}

/// The session that a command is for.
pub struct Target<'a> {
    pub key: &'a SessionKey,
    pub idempotency_key: Option<&'a str>,
    /// Saves the load if it is still current. It need not be: the commit checks that.
    pub last_seen: Option<SessionState>,
    /// The row of the run that this pod works on, and its model calls so far.
    pub attempt: Option<(i64, ModelCalls)>,
}

impl<'a> From<&'a SessionKey> for Target<'a> {
    fn from(key: &'a SessionKey) -> Self {
        Self {
            key,
            idempotency_key: None,
            last_seen: None,
            attempt: None,
        }
    }
}

pub struct Applied<T> {
    pub output: T,
    pub state: SessionState,
    has_committed: bool,
}

/// The outer error is the database's, and the inner one is the decision's.
pub type Written<T> = store::Result<Result<Applied<T>, Error>>;

impl Writer {
    pub fn new(store: Arc<Store>, bus: Arc<Bus>, membership: Arc<Membership>) -> Self {
        Self {
            store,
            bus,
            membership,
            retry_queues: Default::default(),
        }
    }

    /// Decides `command` and commits its changes. If another commit came first, it decides again.
    pub async fn apply<'a, T>(
        &self,
        settings: &Settings,
        target: impl Into<Target<'a>>,
        command: impl Fn(&mut Decision<'_>) -> Decided<T>,
    ) -> Written<T> {
        // Without the box, every caller's future would hold room for a commit for as long as it lives.
        let written = Box::pin(self.apply_until_settled(settings, target.into(), command)).await;
        if let Ok(Err(refusal)) = &written
            && let Some(limit) = refusal.tenant_limit()
        {
            count_refusal(limit);
        }
        written
    }

    async fn apply_until_settled<T>(
        &self,
        settings: &Settings,
        Target {
            key,
            idempotency_key,
            last_seen,
            attempt,
        }: Target<'_>,
        command: impl Fn(&mut Decision<'_>) -> Decided<T>,
    ) -> Written<T> {
        if let Some(state) = last_seen {
            // Only a commit proves that the state was current, so any other result is checked below.
            match self
                .try_once(settings, state, Lookups::default(), &attempt, &command)
                .await
            {
                Ok(Ok(applied)) if applied.has_committed => return Ok(Ok(applied)),
                Err(
                    error @ (StoreError::Unavailable(_)
                    | StoreError::TimedOut
                    | StoreError::Exhausted(_)),
                ) => {
                    return Err(error);
                }
                _ => {}
            }
        }
        let load_and_try = || async {
            let (state, lookups) = self.store.load(key, idempotency_key).await?;
            self.try_once(settings, state, lookups, &attempt, &command)
                .await
        };
        let began = Instant::now();
        match load_and_try().await {
            Err(StoreError::Conflict) => METRICS.commit_conflicts.inc(),
            written => return written,
        }
        let mut last_success = self.retry_queue(key).lock_owned().await;
        while began.max(*last_success).elapsed() < CONFLICT_LIMIT {
            let tried_at = Instant::now();
            match load_and_try().await {
                Err(StoreError::Conflict) => METRICS.commit_conflicts.inc(),
                written => return written.inspect(|_| *last_success = Instant::now()),
            }
            // Without a random pause, a pod that is one step behind another would lose every time.
            let pause = LONGEST_PAUSE.min(2 * tried_at.elapsed());
            tokio::time::sleep(pause.mul_f64(fastrand::f64())).await;
        }
        Err(StoreError::Conflict)
    }

    async fn try_once<T>(
        &self,
        settings: &Settings,
        state: SessionState,
        mut lookups: Lookups,
        attempt: &Option<(i64, ModelCalls)>,
        command: impl Fn(&mut Decision<'_>) -> Decided<T>,
    ) -> Written<T> {
        // A decision may look up an id that it has made, so it must make the same ids each time.
        let (random, mut has_looked_up) = (uuid::Uuid::new_v4().as_u128(), false);
        loop {
            let (changes, output) = match self.decide(settings, &state, &lookups, random, &command)
            {
                Ok((changes, output)) if changes.is_empty() => {
                    return Ok(Ok(Applied {
                        output,
                        state,
                        has_committed: false,
                    }));
                }
                Ok(decided) => decided,
                // A lookup is read after the state, so it may have seen a later commit.
                Err(Undecided::Refused(_))
                    if has_looked_up && self.store.has_changed(&state.session).await? =>
                {
                    return Err(StoreError::Conflict);
                }
                Err(Undecided::Refused(error)) => return Ok(Err(error)),
                Err(Undecided::Needs(lookup)) => {
                    self.store
                        .look_up(&state.session, lookup, &mut lookups)
                        .await?;
                    has_looked_up = true;
                    continue;
                }
            };
            let (limits, now) = (changes.limits, self.membership.now_ms());
            let (budgets, ended) = (changes.budgets.clone(), run_log::ended_by(&changes));
            return match self.store.commit(&state, changes, now).await {
                Ok(committed) => {
                    let state = self.announce(committed);
                    for run in &ended {
                        let calls = attempt.as_ref().filter(|(row, _)| *row == run.row);
                        run_log::log(
                            &state.session.key,
                            run,
                            calls.map(|it| &it.1),
                            clock::now_ms(),
                        );
                    }
                    Ok(Ok(Applied {
                        output,
                        state,
                        has_committed: true,
                    }))
                }
                Err(StoreError::Limit(limit)) => Ok(Err(Error::at_limit(limit, &limits))),
                Err(StoreError::Budget(used_up)) if let Some(budgets) = &budgets => {
                    Ok(Err(budgets.refusal(used_up, now)))
                }
                Err(StoreError::Refused(_))
                    if self
                        .store
                        .mark_refused_inputs(&state.session, &mut lookups)
                        .await? =>
                {
                    continue;
                }
                Err(error) => Err(error),
            };
        }
    }

    fn decide<T>(
        &self,
        settings: &Settings,
        state: &SessionState,
        lookups: &Lookups,
        random: u128,
        command: impl Fn(&mut Decision<'_>) -> Decided<T>,
    ) -> Decided<(Changes, T)> {
        let model_of = |session: &Session, groups: &[String]| {
            let model = settings.agents.model_of(session, groups);
            ModelInfo {
                reference: model.reference(),
                takes_images: model.takes_images(),
                price: model.price(),
            }
        };
        let pod_for = |session: &Session| {
            // A pod of version 0.1.0 has no connected accounts, and prices no call.
            let needs_new_pod = session.needs_new_pod()
                || settings.config.mcp.server_with_accounts().is_some()
                || settings.agents.models.are_budgeted();
            self.membership.pod_for(&session.key, needs_new_pod)
        };
        let context = Context {
            now: clock::now_ms(),
            random,
            pod_for: &pod_for,
            pod_after_wait: &|session| self.membership.this_pod_for(&session.key),
            limits: settings.limits_of(&state.session.key.tenant),
            budgets_of: &|run| {
                run.payer(&state.session.key.tenant)
                    .budgets(&settings.config)
            },
            queue_mode: settings.config.queue_mode(),
            model_of: &model_of,
        };
        decide(state, lookups, &context, command)
    }

    /// Tells followers and worker pods. If a message is lost, their next poll or sweep finds the commit.
    fn announce(&self, committed: Committed) -> SessionState {
        if let Some(commit) = committed.commit {
            run_log::count(&commit);
            self.bus.publish(Announcement::Commit(Arc::new(commit)));
        }
        for assignment in committed.assigned {
            self.bus.tell_worker(assignment, Order::Start);
        }
        committed.state
    }

    fn retry_queue(&self, key: &SessionKey) -> Arc<Mutex<Instant>> {
        let mut queues = self.retry_queues.lock();
        queues.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let queue = Arc::new(Mutex::new(Instant::now()));
            queues.retain(|_, queue| queue.strong_count() > 0);
            queues.insert(key.clone(), Arc::downgrade(&queue));
            queue
        })
    }
}
