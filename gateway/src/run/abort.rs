//! Abort: sent to the run's holder at once, and committed so that it outlives every pod.

use std::time::Instant;

use claw_protocol::{ErrorCode, Scope};
use futures_util::future::join_all;
use serde_json::json;

use super::send::earlier_use;
use super::tasks::Stop;
use super::{Caller, Result, Runner, refusal, unauthorized};
use crate::cluster::{Order, UnrecordedAbort};
use crate::metrics::METRICS;
use crate::store::{Assignment, NewRun, Outcome, RunKind, RunState, SessionKey};
use crate::transcript::AbortCause;

/// A run, a session's runs, or a run that must be in that session.
pub struct AbortTarget {
    pub key: Option<SessionKey>,
    pub run_id: Option<String>,
    /// Leaves background runs alone, unless `run_id` names one.
    pub spares_background: bool,
}

#[derive(Default)]
struct Recorded {
    run_ids: Vec<String>,
    running: Vec<Assignment>,
}

impl Runner {
    /// Returns the ids of the runs that will end as `aborted`.
    pub async fn abort(&self, caller: &Caller, target: AbortTarget) -> Result<Vec<String>> {
        self.abort_once(caller, target, AbortCause::Rpc, None).await
    }

    /// With a `receipt`, a repeat of the request aborts nothing, least of all a later run.
    pub(super) async fn abort_once(
        &self,
        caller: &Caller,
        target: AbortTarget,
        cause: AbortCause,
        receipt: Option<NewRun>,
    ) -> Result<Vec<String>> {
        let began = Instant::now();
        let stop_without_database = || {
            self.bus.tell_all(Order::AbortUnrecorded(UnrecordedAbort {
                tenant: caller.tenant.clone(),
                key: target.key.clone(),
                run_id: target.run_id.clone(),
                spares_background: target.spares_background,
                owner: (!caller.has(Scope::Admin)).then(|| caller.owner.clone()),
                cause,
            }));
        };
        // The work should not go on for the seconds that a commit takes to fail.
        let expects_failure = !self.membership.reaches_database();
        if expects_failure {
            stop_without_database();
        }
        let recorded = self
            .record_abort(caller, &target, cause, receipt)
            .await
            .inspect_err(|error| {
                if error.code == ErrorCode::Unavailable && !expects_failure {
                    stop_without_database();
                }
            })?;
        let stopping = recorded.running.into_iter().map(|assignment| async move {
            // Waiting means that the caller's next request finds the run ended.
            self.ask_holder(assignment, |assignment| Order::Abort { assignment, cause })
                .await;
            METRICS.abort_latency.observe(began.elapsed().as_secs_f64());
        });
        join_all(stopping).await;
        Ok(recorded.run_ids)
    }

    async fn record_abort(
        &self,
        caller: &Caller,
        target: &AbortTarget,
        cause: AbortCause,
        receipt: Option<NewRun>,
    ) -> Result<Recorded> {
        let Some(key) = self.session_of(caller, target).await? else {
            return Ok(Recorded::default());
        };
        let Some(mut locked) = self.store.lock(&key).await? else {
            return Ok(Recorded::default());
        };
        if let Some(mut receipt) = receipt {
            if earlier_use(&mut locked, &receipt).await?.is_some() {
                return Ok(Recorded::default());
            }
            receipt.options.silent = true;
            locked.record_ended(receipt, Outcome::Final.into()).await?;
        }
        let matching = locked.runs().iter().filter(|run| match &target.run_id {
            Some(run_id) => *run_id == run.run_id,
            None => !(target.spares_background && run.kind == RunKind::Background),
        });
        let (allowed, others): (Vec<_>, Vec<_>) = matching
            .cloned()
            .partition(|run| caller.may_stop(&run.owner));
        if allowed.is_empty() && !others.is_empty() {
            return Err(unauthorized());
        }
        let mut recorded = Recorded::default();
        for run in allowed {
            if run.state == RunState::Queued {
                locked
                    .end_run(run.row, Outcome::Aborted { cause }.into())
                    .await?;
            } else {
                locked.flag_abort(run.row, cause).await?;
                // The work need not wait for the commit, though its ending will, behind this lock.
                self.tell_holder(run.assignment(&key), |assignment| Order::Abort {
                    assignment,
                    cause,
                });
                recorded.running.push(run.assignment(&key));
            }
            recorded.run_ids.push(run.run_id);
        }
        if !recorded.run_ids.is_empty() {
            caller
                .audit(
                    &mut locked,
                    "abort",
                    json!({"runIds": recorded.run_ids, "cause": cause}),
                )
                .await?;
        }
        self.commit(locked).await?;
        Ok(recorded)
    }

    async fn session_of(
        &self,
        caller: &Caller,
        target: &AbortTarget,
    ) -> Result<Option<SessionKey>> {
        let (None, Some(run_id)) = (&target.key, &target.run_id) else {
            return Ok(target.key.clone());
        };
        let mut keys = self.store.sessions_running(&caller.tenant, run_id).await?;
        if keys.len() > 1 {
            return Err(refusal(
                "this runId is active in more than one session: add a sessionKey",
                "ambiguous-run-id",
            ));
        }
        Ok(keys.pop())
    }

    pub(super) fn obey_unrecorded(&self, abort: &UnrecordedAbort) {
        for task in self.tasks.all() {
            let Assignment {
                key,
                run_id,
                owner,
                is_background,
                ..
            } = &task.assignment;
            if key.tenant == abort.tenant
                && abort.key.as_ref().is_none_or(|wanted| wanted == key)
                && abort
                    .run_id
                    .as_ref()
                    .map_or(!(abort.spares_background && *is_background), |wanted| {
                        wanted == run_id
                    })
                && abort.owner.as_ref().is_none_or(|caller| caller == owner)
            {
                task.stop(Stop::Abort(abort.cause));
            }
        }
    }
}
