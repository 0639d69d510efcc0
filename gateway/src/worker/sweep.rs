//! What a pod does each second, so that nothing depends on a message arriving or on a pod living.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::MissedTickBehavior;

use super::Worker;
use crate::clock;
use crate::cluster::Order;
use crate::domain::{Assignment, Stop, commands};
use crate::metrics::METRICS;
use crate::model::text_tokens;
use crate::store::Result;
use crate::transcript::Reply;
use crate::writer::Writer;

const SWEEP_EVERY: Duration = Duration::from_secs(1);
const PRUNE_EVERY: Duration = Duration::from_secs(10);
const TAKEOVERS_AT_ONCE: usize = 4;
const DUE_WAITS_PER_SWEEP: i64 = 200;

impl Worker {
    /// Each job has its own loop, so that a slow takeover cannot delay an abort.
    pub async fn keep_sweeping(self: Arc<Self>) {
        tokio::join!(
            every(SWEEP_EVERY, || self.reconcile()),
            every(SWEEP_EVERY, || self.take_over_orphans()),
            every(SWEEP_EVERY, || self.end_due_waits()),
            every(SWEEP_EVERY, || self.save_drafts()),
            every(SWEEP_EVERY, || self.expire_idle_sessions()),
            every(PRUNE_EVERY, || self.expire_one_off_sessions()),
            every(PRUNE_EVERY, || self.prune()),
            every(PRUNE_EVERY, || self.remove_remains()),
            every(PRUNE_EVERY, || self.report_tenants()),
            every(PRUNE_EVERY, || self.index_idle_sessions()),
        );
    }

    /// Starts this pod's runs that have no task, and stops tasks whose run is aborted or gone.
    async fn reconcile(self: &Arc<Self>) -> Result<()> {
        let Writer {
            store, membership, ..
        } = &*self.writer;
        // Listed before the read, because a task that starts after it is rightly missing from the result.
        let tasks = self.tasks.all();
        if membership.has_given_up() {
            tasks.iter().for_each(|task| task.stop(Stop::HandBack));
        }
        let runs = store.runs_assigned_to(membership.id()).await?;
        METRICS
            .runs_queued
            .set(runs.iter().map(|run| run.queued).sum());
        let id = |it: &Assignment| (it.run, it.attempt);
        let current: HashSet<_> = runs.iter().map(|run| id(&run.assignment)).collect();
        for task in tasks
            .iter()
            .filter(|it| !current.contains(&id(&it.assignment)))
        {
            task.stop(Stop::Superseded);
        }
        for run in runs {
            let task = self.start(run.assignment);
            run.abort.inspect(|&cause| task.stop(Stop::Abort(cause)));
        }
        Ok(())
    }

    async fn take_over_orphans(&self) -> Result<()> {
        let Writer {
            store, membership, ..
        } = &*self.writer;
        let me = membership.id();
        let mut orphans = store.orphaned_runs(me, membership.dead_before()).await?;
        orphans.retain(|orphan| membership.pod_for(&orphan.key, false).as_deref() == Some(me));
        let takeovers =
            stream::iter(orphans).map(async |orphan| match self.take_over(&orphan).await {
                Err(error) if !error.is_transient() => {
                    tracing::error!(run = orphan.run, "a run cannot be taken over: {error}");
                    self.end_unstorable(&orphan, error.summary(), Reply::default())
                        .await
                }
                taken => taken,
            });
        // All are tried before an error is returned, so that one cannot keep the others waiting.
        let results: Vec<_> = takeovers
            .buffer_unordered(TAKEOVERS_AT_ONCE)
            .collect()
            .await;
        results.into_iter().collect()
    }

    async fn take_over(&self, orphan: &Assignment) -> Result<()> {
        let (me, settings) = (self.writer.membership.id(), self.settings.current());
        let taking = self.writer.apply(&settings, &orphan.key, |it| {
            commands::take_over(it, orphan, me, text_tokens)
        });
        if taking.await?.is_ok_and(|taken| taken.output) && orphan.pod.is_some() {
            METRICS.takeovers.inc();
            tracing::info!(run = orphan.run, "took over a run from a dead pod");
            // The pod may only be cut off from the database, and still be streaming.
            self.writer.bus.tell_worker(orphan.clone(), Order::Release);
        }
        Ok(())
    }

    /// Each pod takes its own part, because a turn goes on where its wait was ended.
    async fn end_due_waits(&self) -> Result<()> {
        let (
            Writer {
                store, membership, ..
            },
            mut result,
        ) = (&*self.writer, Ok(()));
        let settings = self.settings.current();
        for key in store
            .sessions_with_due_waits(clock::now_ms(), DUE_WAITS_PER_SWEEP)
            .await?
        {
            if membership.pod_for(&key, true).as_deref() == Some(membership.id()) {
                let ending = self.writer.apply(&settings, &key, commands::end_due_wait);
                result = result.and(ending.await.map(drop));
            }
        }
        result
    }

    async fn save_drafts(&self) -> Result<()> {
        let unsaved = self
            .tasks
            .all()
            .into_iter()
            .filter_map(|task| Some((task.stream.unsaved()?, task)));
        let (pieces, tasks): (Vec<_>, Vec<_>) = unsaved.unzip();
        if !pieces.is_empty() {
            self.writer.store.save_drafts(&pieces).await?;
        }
        for (task, piece) in tasks.iter().zip(&pieces) {
            task.stream.mark_saved(piece);
        }
        Ok(())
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
