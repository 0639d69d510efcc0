//! Runs, and everything else that changes a session: admission, the queue, abort and recovery.

mod abort;
mod background;
mod branches;
mod caller;
mod commands;
mod compact;
mod ending;
mod files;
mod holder;
mod idle;
mod inject;
mod limits;
mod pace;
mod queue;
mod retention;
mod send;
mod sessions;
mod stream;
mod sweep;
mod tasks;

use std::sync::Arc;
use std::time::Duration;

pub use abort::AbortTarget;
pub use caller::{Caller, Owns};
use claw_config::{Config, QueueMode, TenantsConfig};
use claw_protocol::{ErrorCode, ErrorShape};
pub use commands::COMMANDS;
pub use compact::Compacted;
pub use files::Upload;
use idle::IdleSessions;
pub use inject::Injection;
pub use send::{Accepted, Message};
use serde_json::json;
pub use sessions::Patch;
pub use stream::ANSWER_SEPARATOR;
use tasks::Tasks;
use tokio::sync::Semaphore;

use crate::agent::Agents;
use crate::cluster::{Bus, Event, Membership, Order};
use crate::metrics::METRICS;
use crate::store::{
    self, Assignment, Change, Fact, Locked, Session, SessionKey, Store, StoreError,
};

const DEFAULT_ACTIVE_RUNS: u32 = 5000;
const HOLDER_PATIENCE: Duration = Duration::from_secs(1);

pub type Result<T, E = ErrorShape> = std::result::Result<T, E>;

impl From<StoreError> for ErrorShape {
    fn from(error: StoreError) -> Self {
        if matches!(error, StoreError::LabelTaken) {
            return Self::invalid(error.to_string());
        }
        tracing::warn!("{error}");
        if error.is_transient() {
            Self::retry_later(error.summary())
        } else {
            Self::new(ErrorCode::Unavailable, error.summary())
        }
    }
}

pub struct Runner {
    pub store: Arc<Store>,
    pub bus: Arc<Bus>,
    pub membership: Arc<Membership>,
    pub agents: Agents,
    idle_sessions: IdleSessions,
    default_queue_mode: QueueMode,
    tenants: TenantsConfig,
    /// How long an idle session is kept.
    retention: Option<Duration>,
    /// One for each run that this pod may work on at once.
    slots: Semaphore,
    tasks: Tasks,
}

impl Runner {
    pub fn new(
        store: Arc<Store>,
        bus: Arc<Bus>,
        membership: Arc<Membership>,
        agents: Agents,
        config: &Config,
    ) -> Self {
        let slots = config
            .agents
            .defaults
            .max_concurrent
            .map_or(DEFAULT_ACTIVE_RUNS, u32::from);
        Self {
            store,
            bus,
            membership,
            agents,
            idle_sessions: IdleSessions::default(),
            default_queue_mode: config.queue_mode(),
            tenants: config.tenants.clone(),
            retention: config
                .session
                .delete_after_idle_seconds
                .map(|seconds| Duration::from_secs(seconds.get().into())),
            slots: Semaphore::new(slots as usize),
            tasks: Tasks::default(),
        }
    }

    /// Hears of each commit that this pod follows, ahead of its clients.
    pub fn note_change(&self, change: &Change) {
        // A limit has to be looked up for each send, which takes the ordinary lock.
        let limits = self.limits_of(&change.head.key.tenant);
        let has_limit = limits.max_concurrent_runs.is_some() || limits.daily_token_budget.is_some();
        if self.store.locks_late() && !has_limit {
            self.idle_sessions.note(change);
        }
    }

    /// Records a request into another tenant, before it is carried out.
    pub async fn audit_access(
        &self,
        caller: &Caller,
        method: &str,
        key: Option<&SessionKey>,
    ) -> Result<()> {
        Ok(self
            .store
            .audit(&caller.record("cross-tenant", key, json!({"method": method})))
            .await?)
    }

    /// Locks the session, which the caller creates if it is missing.
    async fn lock_or_create(&self, caller: &Caller, key: &SessionKey) -> Result<Locked> {
        let mut locked = self.store.lock_or_create(key).await?;
        if locked.is_new() && caller.owns != Owns::None {
            locked.session.details.created_by = Some(caller.owner.clone());
        }
        Ok(locked)
    }

    /// Commits, then tells followers and holders. If the telling is lost, polls and sweeps find out.
    async fn commit(&self, locked: Locked) -> store::Result<Session> {
        let committed = locked.commit().await?;
        if let Some(change) = committed.change {
            for fact in &change.facts {
                if let Fact::Ended { ending, .. } = fact {
                    METRICS
                        .runs
                        .with_label_values(&[ending.outcome.state()])
                        .inc();
                }
            }
            self.bus.publish(Event::Change(Arc::new(change)));
        }
        for assignment in committed.assigned {
            self.tell_holder(assignment, Order::Start);
        }
        Ok(committed.session)
    }

    fn tell_holder(&self, assignment: Assignment, order: impl FnOnce(Assignment) -> Order) {
        if let Some(pod) = assignment.pod.clone() {
            self.bus.tell(&pod, order(assignment));
        }
    }

    /// Returns once the holder's task has ended, or after a second if its pod is silent.
    async fn ask_holder(&self, assignment: Assignment, order: impl FnOnce(Assignment) -> Order) {
        if let Some(pod) = assignment.pod.clone() {
            self.bus.ask(&pod, order(assignment), HOLDER_PATIENCE).await;
        }
    }
}

fn refusal(message: &str, reason: &str) -> ErrorShape {
    ErrorShape::invalid(message).with_details(json!({"reason": reason}))
}

pub fn session_not_found() -> ErrorShape {
    refusal("session not found", "session-not-found")
}

fn unauthorized() -> ErrorShape {
    ErrorShape::invalid("unauthorized")
}
