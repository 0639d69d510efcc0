//! Compaction on request, with its result.

use std::time::Duration;

use super::Service;
use crate::cluster::Order;
use crate::domain::{Caller, Error, Outcome, Permission, Result, SessionKey, commands};
use crate::transcript::{Compaction, Content};

pub enum Compacted {
    Done(Compaction),
    NoSession,
    TooLittle,
}

impl Service {
    /// With `keep_entries`, older entries leave the context and no summary is written.
    pub async fn compact(
        &self,
        caller: &Caller,
        key: &SessionKey,
        keep_entries: Option<usize>,
    ) -> Result<Compacted> {
        caller.require_for(Permission::Manage, key)?;
        (self.settings.current().agents).require_turn(key, &caller.groups)?;
        if self.membership.is_draining() {
            return Err(Error::Unavailable("this pod is shutting down".to_owned()));
        }
        // It runs on this pod, so that waiting for its end does not depend on NATS.
        let pod = self.membership.id();
        let starting = self.apply(key, |it| commands::compact(it, caller, keep_entries, pod));
        let state = match starting.await {
            Err(Error::SessionNotFound) => return Ok(Compacted::NoSession),
            started => started?.state,
        };
        let assignment = state.turn().expect("it has just started").assignment(key);
        self.bus
            .ask(pod, Order::Start(assignment.clone()), Duration::MAX)
            .await;

        let run = self.store.run(&assignment).await?;
        let failed = |message: &str| Err(Error::Failed(message.to_owned()));
        let Some(ending) = run.as_ref().and_then(|(run, _)| run.ending()) else {
            return failed(
                "the compaction was interrupted: if the session still exists, another pod is finishing it",
            );
        };
        let stored = match (&ending.outcome, ending.answers.first()) {
            (Outcome::Error { message, .. }, _) => return failed(message),
            (Outcome::Aborted { .. }, _) => return failed("the compaction was aborted"),
            (Outcome::Final, None) => return Ok(Compacted::TooLittle),
            (Outcome::Final, Some(id)) => self.store.entry(&state.session, id).await?,
        };
        Ok(match stored.map(|stored| stored.entry.body.content) {
            Some(Content::Compaction(compaction)) => Compacted::Done(compaction),
            _ => Compacted::NoSession,
        })
    }
}
