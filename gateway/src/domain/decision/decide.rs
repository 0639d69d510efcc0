//! The pure function that every change to a session goes through, and what a command can read.

use claw_config::{QueueMode, TenantLimits};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::{Changes, Lookup, Lookups, NewEntry, StoredEntry};
use crate::domain::{Budgets, Caller, Error, Fact, Owns, Price, Run, Session, SessionState};
use crate::transcript::{Body, Content, Entry};

/// All that a decision takes from outside the session, the time and randomness included.
pub struct Context<'a> {
    pub now: i64,
    /// New ids are derived from it.
    pub random: u128,
    /// The pod for a run that starts now.
    pub pod_for: &'a dyn Fn(&Session) -> Option<String>,
    /// The pod for a run that has waited: this one, unless it is shutting down.
    pub pod_after_wait: &'a dyn Fn(&Session) -> Option<String>,
    pub limits: TenantLimits,
    pub budgets_of: &'a dyn Fn(&Run) -> Option<Budgets>,
    pub queue_mode: QueueMode,
    /// The session's model, for a member of these groups.
    pub model_of: &'a dyn Fn(&Session, &[String]) -> ModelInfo,
}

pub struct ModelInfo {
    pub reference: String,
    pub takes_images: bool,
    pub price: Option<Price>,
}

#[derive(Debug)]
pub enum Undecided {
    Refused(Error),
    /// Read this into the [`Lookups`], and decide again.
    Needs(Lookup),
}

pub type Decided<T> = Result<T, Undecided>;

impl From<Error> for Undecided {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

/// A decision in the making. Only the functions in [`crate::domain::commands`] can change it.
pub struct Decision<'a> {
    pub(in crate::domain) context: &'a Context<'a>,
    pub(in crate::domain) lookups: &'a Lookups,
    pub(in crate::domain) changes: Changes,
    ids_made: u64,
}

/// Applies `command` to a copy of `state`. The same arguments always give the same result.
pub fn decide<T>(
    state: &SessionState,
    lookups: &Lookups,
    context: &Context<'_>,
    command: impl Fn(&mut Decision<'_>) -> Decided<T>,
) -> Decided<(Changes, T)> {
    let mut decision = Decision {
        context,
        lookups,
        changes: Changes::none(state.clone()),
        ids_made: 0,
    };
    let output = command(&mut decision)?;
    let mut changes = decision.changes;
    let is_unannounced = || changes.facts.is_empty() && changes.state.session != state.session;
    debug_assert!(!is_unannounced(), "an edit of the session needs a fact");
    let SessionState { session, runs } = &mut changes.state;
    session.details.open_runs = runs.iter().map(|run| run.run_id.clone()).collect();
    session.position += i64::from(!changes.facts.is_empty());
    Ok((changes, output))
}

impl<'a> Decision<'a> {
    pub(in crate::domain) fn state(&self) -> &SessionState {
        &self.changes.state
    }

    pub(in crate::domain) fn session(&mut self) -> &mut Session {
        &mut self.changes.state.session
    }

    pub(in crate::domain) fn pod(&self) -> Option<String> {
        (self.context.pod_for)(&self.state().session)
    }

    pub(in crate::domain) fn new_id(&mut self) -> String {
        self.ids_made += 1;
        let bits = xxh3_128_with_seed(&self.context.random.to_le_bytes(), self.ids_made);
        uuid::Builder::from_random_bytes(bits.to_le_bytes())
            .into_uuid()
            .to_string()
    }

    pub(in crate::domain) fn require_session(&mut self) -> Result<(), Error> {
        self.session()
            .is_stored()
            .then_some(())
            .ok_or(Error::SessionNotFound)
    }

    /// Creates the session if it is missing. A damaged one is refused, since it may have had a `sendPolicy`.
    pub(in crate::domain) fn open_session(&mut self, caller: &Caller) -> Result<(), Error> {
        if self.session().details.is_damaged {
            return Err(Error::Failed(
                "the session's stored data cannot be read".to_owned(),
            ));
        }
        if self.session().position == 0 {
            self.apply_storage_limit();
            self.session().session_id = self.new_id();
            self.session().details.created_by =
                (caller.owns != Owns::None).then(|| caller.owner.clone());
        }
        Ok(())
    }

    /// For a commit that adds to what the tenant stores, and starts no run.
    pub(in crate::domain) fn apply_storage_limit(&mut self) {
        self.changes.limits.max_storage_bytes = self.context.limits.max_storage_bytes;
    }

    pub(in crate::domain) fn entry(&self, id: &str) -> Decided<Option<&'a StoredEntry>> {
        let found = self.lookups.entries.get(id).map(Option::as_ref);
        found.ok_or_else(|| Undecided::Needs(Lookup::Entry(id.to_owned())))
    }

    pub(in crate::domain) fn body(&self, run_id: Option<&str>, content: Content) -> Body {
        Body {
            timestamp: self.context.now,
            run_id: run_id.map(str::to_owned),
            injected_by: None,
            author: None,
            content,
        }
    }

    pub(in crate::domain) fn append(&mut self, id: &str, body: Body) {
        let session = self.session();
        let (parent_id, depth) = (session.leaf_id.clone(), session.depth + 1);
        let entry = Entry {
            id: id.to_owned(),
            depth,
            body,
        };
        session.advance_to(&entry);
        self.changes.facts.push(Fact::Appended {
            entry_id: id.to_owned(),
        });
        self.changes.entries.push(NewEntry { entry, parent_id });
    }

    /// Appends under a new id, and returns that.
    pub(in crate::domain) fn append_new(
        &mut self,
        run_id: Option<&str>,
        content: Content,
    ) -> String {
        let id = self.new_id();
        self.append(&id, self.body(run_id, content));
        id
    }

    /// Tells followers that the session has changed, and why.
    pub(in crate::domain) fn announce(&mut self, reason: &str) {
        self.changes.facts.push(Fact::Changed {
            reason: reason.to_owned(),
        });
    }

    pub(in crate::domain) fn audit(&mut self, caller: &Caller, action: &str, details: Value) {
        let record = caller.audit_record(action, Some(&self.session().key), details);
        self.changes.audit.push(record);
    }
}
