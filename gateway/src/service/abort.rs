//! Aborting runs, with the database or without it.

use std::time::Instant;

use super::Service;
use crate::cluster::{Order, UnrecordedAbort};
use crate::domain::commands::{self, AbortTarget, Aborted};
use crate::domain::{Caller, Decided, Decision, Error, Permission, Result, SessionKey};
use crate::metrics::METRICS;
use crate::transcript::AbortCause;
use crate::writer::Target;

impl Service {
    /// Returns the ids of the runs that end as aborted. Without a `key`, the target must name a run.
    pub async fn abort(
        &self,
        caller: &Caller,
        key: Option<&SessionKey>,
        target: &AbortTarget,
    ) -> Result<Vec<String>> {
        match key {
            Some(key) => caller.require_for(Permission::Abort, key)?,
            None => caller.require(Permission::Abort)?,
        }
        let cause = AbortCause::Rpc;
        let commit = async {
            let keys = match (key, &target.run_id) {
                (None, Some(run_id)) => self.store.sessions_running(&caller.tenant, run_id).await?,
                _ => Vec::from_iter(key.cloned()),
            };
            match keys.as_slice() {
                [] => Ok(Aborted::default()),
                [key] => {
                    self.commit_abort(key.into(), cause, |it| {
                        commands::abort(it, caller, target, cause)
                    })
                    .await
                }
                _ => Err(Error::AmbiguousRunId),
            }
        };
        self.abort_with(caller, key, target, cause, commit).await
    }

    /// Worker pods are told as soon as the abort is decided, so that the work need not wait for the commit.
    pub(super) async fn commit_abort(
        &self,
        target: Target<'_>,
        cause: AbortCause,
        command: impl Fn(&mut Decision<'_>) -> Decided<Aborted>,
    ) -> Result<Aborted> {
        let tell = |aborted: &Aborted| {
            for run in aborted.running.iter().cloned() {
                self.bus
                    .tell_worker(run, |run| Order::AbortComing(run, cause));
            }
        };
        let applied = self.apply(target, |it| command(it).inspect(tell)).await?;
        Ok(applied.output)
    }

    /// If `commit` cannot reach the database, every pod is told to stop its matching runs all the same.
    pub(super) async fn abort_with(
        &self,
        caller: &Caller,
        key: Option<&SessionKey>,
        target: &AbortTarget,
        cause: AbortCause,
        commit: impl Future<Output = Result<Aborted>>,
    ) -> Result<Vec<String>> {
        let began = Instant::now();
        let tell_all_pods = || {
            self.bus.tell_all(Order::AbortUnrecorded(UnrecordedAbort {
                tenant: caller.tenant.clone(),
                key: key.cloned(),
                run_id: target.run_id.clone(),
                spares_background: target.spares_background,
                owner: caller.stoppable_owner().map(str::to_owned),
                cause,
            }));
        };
        // The work should not go on for the seconds that a commit takes to fail.
        let expects_failure = !self.membership.reaches_database();
        if expects_failure {
            tell_all_pods();
        }
        let aborted = commit.await.inspect_err(|error| {
            if matches!(error, Error::Unavailable(_) | Error::Failed(_)) && !expects_failure {
                tell_all_pods();
            }
        })?;
        let running = aborted.running.len();
        self.bus.abort_runs(aborted.running, cause).await;
        (0..running).for_each(|_| METRICS.abort_latency.observe(began.elapsed().as_secs_f64()));
        Ok(aborted.run_ids)
    }
}
