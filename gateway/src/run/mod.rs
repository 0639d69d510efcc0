//! Runs, and everything else that changes a session: admission, the queue, abort and recovery.

mod abort;
mod branches;
mod commands;
mod compact;
mod ending;
mod holder;
mod inject;
mod queue;
mod send;
mod sessions;
mod stream;
mod sweep;
mod tasks;

use std::sync::Arc;

pub use abort::AbortTarget;
use claw_config::QueueMode;
use claw_protocol::{ErrorCode, ErrorShape, Scope};
pub use commands::COMMANDS;
pub use compact::Compacted;
pub use inject::Injection;
pub use send::{Accepted, Message};
use serde_json::json;
pub use sessions::Patch;
pub use stream::ANSWER_SEPARATOR;
use tasks::Tasks;

use crate::agent::Agents;
use crate::cluster::{Bus, Event, Membership, Order};
use crate::metrics::METRICS;
use crate::store::{self, Assignment, Fact, Locked, Session, Store, StoreError, Tenant};

pub type Result<T, E = ErrorShape> = std::result::Result<T, E>;

impl From<StoreError> for ErrorShape {
    fn from(error: StoreError) -> Self {
        if matches!(error, StoreError::LabelTaken) {
            return Self::invalid(error.to_string());
        }
        // The cause can name hosts and tables, so it goes to the log only.
        tracing::warn!("{error}");
        if error.is_transient() {
            Self::retry_later("the database is unavailable")
        } else {
            Self::new(
                ErrorCode::Unavailable,
                "the session's stored data cannot be read",
            )
        }
    }
}

/// Who makes a request.
#[derive(Clone, Debug)]
pub struct Caller {
    pub tenant: Tenant,
    /// The credential's name.
    pub name: String,
    /// Whose runs count as the caller's own.
    pub owner: String,
    /// The widest scope granted.
    pub scope: Option<Scope>,
}

impl Caller {
    pub fn has(&self, scope: Scope) -> bool {
        self.scope >= Some(scope)
    }

    pub fn require(&self, scope: Scope) -> Result<()> {
        if self.has(scope) {
            return Ok(());
        }
        let details =
            json!({"code": "MISSING_SCOPE", "missingScope": scope, "requiredScopes": [scope]});
        Err(ErrorShape::new(
            ErrorCode::Forbidden,
            format!("missing scope: {}", scope.name()),
        )
        .with_details(details))
    }

    fn may_stop(&self, owner: &str) -> bool {
        self.has(Scope::Admin) || self.owner == owner
    }
}

pub struct Runner {
    pub store: Arc<Store>,
    pub bus: Arc<Bus>,
    pub membership: Arc<Membership>,
    pub agents: Agents,
    default_queue_mode: QueueMode,
    tasks: Tasks,
}

impl Runner {
    pub fn new(
        store: Arc<Store>,
        bus: Arc<Bus>,
        membership: Arc<Membership>,
        agents: Agents,
        default_queue_mode: QueueMode,
    ) -> Self {
        Self {
            store,
            bus,
            membership,
            agents,
            default_queue_mode,
            tasks: Tasks::default(),
        }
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
