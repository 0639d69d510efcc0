//! What a pod does each second so that nothing depends on a message arriving, or on a pod living.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use tokio::time::MissedTickBehavior;

use super::tasks::Stop;
use super::{Runner, ending, queue};
use crate::cluster::Order;
use crate::metrics::METRICS;
use crate::model::text_tokens;
use crate::store::{Assignment, Due, Ending, Locked, Outcome, Result, RunKind, Spending};
use crate::transcript::{Reply, Usage, new_id};

const SWEEP_EVERY: Duration = Duration::from_secs(1);
const PRUNE_EVERY: Duration = Duration::from_secs(10);
/// A run that outlives more pods than this may be what kills them.
const MAX_RESUMES: i64 = 2;
const INDEX_AFTER_MS: i64 = 60_000;
const TAKEOVERS_AT_ONCE: usize = 4;

impl Runner {
    /// Each job has its own loop, so that a slow takeover cannot delay an abort.
    pub async fn keep_sweeping(self: Arc<Self>) {
        tokio::join!(
            every(SWEEP_EVERY, || self.reconcile()),
            every(SWEEP_EVERY, || self.adopt_orphans()),
            every(SWEEP_EVERY, || self.save_drafts()),
            every(SWEEP_EVERY, || self.expire_idle_sessions()),
            every(PRUNE_EVERY, || self.prune()),
            every(PRUNE_EVERY, || self.index_idle_sessions()),
        );
    }

    /// Starts this pod's runs that have no task, and stops tasks whose run is aborted or gone.
    async fn reconcile(self: &Arc<Self>) -> Result<()> {
        // Listed before the read: a task that starts after it is rightly missing from the result.
        let tasks = self.tasks.all();
        if self.membership.has_given_up() {
            tasks.iter().for_each(|task| task.stop(Stop::HandBack));
        }
        let held = self.store.runs_held_by(self.membership.id()).await?;
        METRICS
            .runs_queued
            .set(held.iter().map(|held| held.queued).sum());
        let attempts: HashSet<_> = held
            .iter()
            .map(|held| (held.assignment.run, held.assignment.attempt))
            .collect();
        for task in tasks
            .iter()
            .filter(|task| !attempts.contains(&(task.assignment.run, task.assignment.attempt)))
        {
            task.stop(Stop::Fenced);
        }
        for held in held {
            let task = self.start(held.assignment);
            if let Some(cause) = held.abort {
                task.stop(Stop::Abort(cause));
            }
        }
        Ok(())
    }

    async fn adopt_orphans(&self) -> Result<()> {
        let me = self.membership.id();
        let mut orphans = self
            .store
            .orphaned_runs(me, self.membership.dead_before())
            .await?;
        orphans.retain(|orphan| self.membership.place(&orphan.key).as_deref() == Some(me));
        let adoptions = stream::iter(orphans)
            .map(async |orphan| match self.adopt(&orphan).await {
                Err(error) if !error.is_transient() => {
                    tracing::error!(run = orphan.run, "a run cannot be taken over: {error}");
                    self.end_unstorable(&orphan, error.summary(), Reply::default())
                        .await
                }
                adopted => adopted,
            })
            .buffer_unordered(TAKEOVERS_AT_ONCE);
        // One that fails must not keep the others waiting.
        let results: Vec<_> = adoptions.collect().await;
        results.into_iter().collect()
    }

    /// Resumes a run whose pod is gone, or ends it with its saved draft.
    async fn adopt(&self, orphan: &Assignment) -> Result<()> {
        let Some(mut locked) = self.store.lock(&orphan.key).await? else {
            return Ok(());
        };
        let Some(run) = locked.held(orphan).cloned() else {
            return Ok(());
        };
        let me = Some(self.membership.id().to_owned());
        let pod_died = run.pod.is_some();
        if pod_died {
            self.count_lost_call(&mut locked, run.row).await?;
        }
        let outcome = match run.abort {
            Some(cause) => Some(Outcome::Aborted { cause }),
            None if run.kind == RunKind::Background => {
                Some(Outcome::error("the gateway that ran it has stopped"))
            }
            None if pod_died && run.resumes >= MAX_RESUMES => Some(Outcome::error(format!(
                "the run was given up after its pod died {} times",
                MAX_RESUMES + 1
            ))),
            None => None,
        };
        if let Some(outcome) = outcome {
            let partial =
                ending::store_partial(&mut locked, &run, &outcome, new_id(), Reply::default())
                    .await?;
            locked
                .end_run(
                    run.row,
                    Ending {
                        outcome,
                        answers: partial.into_iter().collect(),
                    },
                )
                .await?;
            queue::start_next(&mut locked, me).await?;
        } else {
            ending::close_open_calls(&mut locked, &run).await?;
            locked.reassign(run.row, me, pod_died).await?;
        }
        self.commit(locked).await?;
        if pod_died {
            METRICS.takeovers.inc();
            tracing::info!(run = run.row, "took over a run from a dead pod");
        }
        // The pod may only be cut off from the database, and still be streaming.
        self.tell_holder(orphan.clone(), Order::Release);
        Ok(())
    }

    /// Estimates the model call that a dead pod was in, from its saved draft and the call before it.
    async fn count_lost_call(&self, locked: &mut Locked, run: i64) -> Result<()> {
        let Some((entry_id, text)) = locked.draft(run).await? else {
            return Ok(());
        };
        if locked.entry(&entry_id).await?.is_some() {
            return Ok(());
        }
        let session = &locked.session;
        let prompt = session.details.last_usage.map_or(0, |usage| usage.total());
        let call = Spending {
            model: self.agents.model_of(session).reference(),
            reported: Usage::default(),
            estimated: prompt.saturating_add(text_tokens(&text)),
        };
        locked.spend(&call).await
    }

    async fn save_drafts(&self) -> Result<()> {
        let unsaved = self
            .tasks
            .all()
            .into_iter()
            .filter_map(|task| Some((task.stream.unsaved()?, task)));
        let (pieces, tasks): (Vec<_>, Vec<_>) = unsaved.unzip();
        if !pieces.is_empty() {
            self.store.save_drafts(&pieces).await?;
        }
        for (task, piece) in tasks.iter().zip(&pieces) {
            task.stream.mark_saved(piece);
        }
        Ok(())
    }

    /// A session in use is left until it rests, or until its tenant searches.
    async fn index_idle_sessions(&self) -> Result<()> {
        while self.membership.is_first() {
            let (began, due) = (
                Instant::now(),
                Due::IdleSince(self.membership.now_ms() - INDEX_AFTER_MS),
            );
            if !self.store.index_batch(due).await? {
                break;
            }
            // A backlog, as after an import, takes a quarter of one connection's time.
            tokio::time::sleep(3 * began.elapsed()).await;
        }
        Ok(())
    }

    async fn prune(&self) -> Result<()> {
        self.store.forget_idle_contexts();
        if self.membership.is_first() {
            self.store.prune().await
        } else {
            Ok(())
        }
    }
}

async fn every<F: Future<Output = Result<()>>>(period: Duration, job: impl Fn() -> F) {
    let mut ticks = tokio::time::interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut last_error = String::new();
    loop {
        ticks.tick().await;
        match job().await {
            // The lease's renewal reports an outage once. This would repeat it each second.
            Err(error) if error.is_transient() => tracing::debug!("sweep: {error}"),
            Err(error) if error.to_string() == last_error => {}
            Err(error) => {
                tracing::error!("sweep: {error}");
                last_error = error.to_string();
            }
            Ok(()) => last_error.clear(),
        }
    }
}
