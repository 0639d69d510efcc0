//! The jobs of the sweep that one pod does for all: retention, indexing, and the gauges of tenants' limits.

use std::time::Instant;

use super::Worker;
use crate::domain::{DAY_MS, Limit, Money, commands, month_of};
use crate::shares::{Fullness, report};
use crate::store::{Due, Result};
use crate::writer::Writer;

const INDEX_AFTER_MS: i64 = 60_000;
const EXPIRED_PER_SWEEP: i64 = 100;

impl Worker {
    pub(super) async fn expire_idle_sessions(&self) -> Result<()> {
        let retention = self
            .settings
            .current()
            .config
            .session
            .delete_after_idle_seconds;
        match retention.filter(|_| self.writer.membership.is_first()) {
            Some(seconds) => self.expire(false, seconds.get()).await.map(drop),
            None => Ok(()),
        }
    }

    pub(super) async fn expire_one_off_sessions(&self) -> Result<()> {
        let seconds = self.settings.current().config.session.one_off_seconds();
        self.in_batches(|| self.expire(true, seconds)).await
    }

    /// Deletes one batch, and returns whether there was one. A session that cannot be deleted is
    /// skipped, and its error returned at the end.
    async fn expire(&self, one_off_only: bool, idle_seconds: u32) -> Result<bool> {
        let (store, settings) = (&self.writer.store, self.settings.current());
        let before = self.writer.membership.now_ms() - i64::from(idle_seconds) * 1000;
        let (mut deleted, mut kept, mut result) = (0, 0, Ok(()));
        while deleted == 0 {
            let keys = store
                .idle_sessions(one_off_only, before, EXPIRED_PER_SWEEP, kept)
                .await?;
            if keys.is_empty() {
                return result.map(|()| false);
            }
            for key in &keys {
                match self
                    .writer
                    .apply(&settings, key, |it| commands::expire(it, before))
                    .await
                {
                    Ok(Ok(expired)) if expired.output => deleted += 1,
                    Ok(_) => kept += 1,
                    Err(error) if error.is_transient() => return Err(error),
                    Err(error) => (kept, result) = (kept + 1, Err(error)),
                }
            }
        }
        self.remove_remains().await.and(result).map(|()| true)
    }

    /// A session is indexed once it has been idle for a while, or when its tenant searches.
    pub(super) async fn index_idle_sessions(&self) -> Result<()> {
        let Writer {
            store, membership, ..
        } = &*self.writer;
        self.in_batches(|| store.index_batch(Due::IdleSince(membership.now_ms() - INDEX_AFTER_MS)))
            .await
    }

    pub(super) async fn prune(&self) -> Result<()> {
        let (store, settings) = (&self.writer.store, self.settings.current());
        store.forget_idle_contexts();
        self.in_batches(|| store.prune(&settings.config.gateway.retention))
            .await
    }

    /// Removes the rest of deleted sessions and abandoned forks, and the files that nothing refers to.
    pub(super) async fn remove_remains(&self) -> Result<()> {
        let (store, mut result) = (&self.writer.store, Ok(()));
        let mut has_more = self.writer.membership.is_first();
        while std::mem::take(&mut has_more) {
            // All are tried before an error is returned, so that one cannot keep the others from going.
            for session in store.due_removals().await? {
                result = result.and(store.remove_remains(None, session).await);
                has_more = result.is_ok();
            }
            result = result.and(store.remove_unused_blobs(None).await);
        }
        result.and(store.erase_deleted().await)
    }

    /// How near the fullest tenant is to each limit that holds on all pods together.
    pub(super) async fn report_tenants(&self) -> Result<()> {
        let tenants = match self.writer.membership.is_first() {
            true => self.writer.store.tenant_use().await?,
            false => Vec::new(),
        };
        let (settings, mut fullest) = (self.settings.current(), [0.0_f64; 3]);
        for used in tenants {
            let limits = settings.limits_of(&used.tenant);
            let parts = [
                (used.stored_bytes, limits.max_storage_bytes),
                (used.turns, limits.max_concurrent_runs.map(u64::from)),
                (used.tokens_today, limits.daily_token_budget),
            ];
            for (fullest, (used, limit)) in fullest.iter_mut().zip(parts) {
                *fullest =
                    fullest.max(limit.map_or(0.0, |limit| used as f64 / limit.max(1) as f64));
            }
        }
        let limits = [
            Limit::MaxStorageBytes,
            Limit::MaxConcurrentRuns,
            Limit::DailyTokenBudget,
        ];
        for (limit, fullest_tenant) in limits.into_iter().zip(fullest) {
            report(
                limit,
                Fullness {
                    fullest_tenant,
                    ..Fullness::default()
                },
            );
        }
        self.report_spend().await
    }

    /// The gateway's budget counts as the pod's.
    async fn report_spend(&self) -> Result<()> {
        let (
            Writer {
                store, membership, ..
            },
            settings,
        ) = (&*self.writer, self.settings.current());
        if !settings.agents.models.are_budgeted() {
            return Ok(());
        }
        let month = month_of(membership.now_ms() / DAY_MS).start;
        let (spent, total) = match membership.is_first() {
            true => store.spend_of_all(month).await?,
            false => Default::default(),
        };
        let part =
            |cost: Money, limit: Option<f64>| limit.map(|it| cost.part_of(Money::from_units(it)));
        let tenants = &settings.config.tenants;
        let parts = (spent.iter())
            .filter_map(|it| part(it.cost, tenants.limits_of(&it.tenant).monthly_budget));
        let fullness = Fullness {
            pod: part(total, tenants.total.monthly_budget),
            fullest_tenant: parts.fold(0.0, f64::max),
            waiting: 0,
        };
        report(Limit::MonthlyBudget, fullness);
        Ok(())
    }

    /// Calls `batch` until it says that there is no more. A backlog takes a quarter of one connection's time.
    async fn in_batches<F: Future<Output = Result<bool>>>(
        &self,
        batch: impl Fn() -> F,
    ) -> Result<()> {
        while self.writer.membership.is_first() {
            let began = Instant::now();
            if !batch().await? {
                break;
            }
            tokio::time::sleep(3 * began.elapsed()).await;
        }
        Ok(())
    }
}
