//! How a pod's connections are divided among tenants and kinds of work.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::domain::{Exhausted, Limit, Tenant};
use crate::shares::{Budget, Reserved};

/// A tenant's bulk work queues behind its own, so this is much longer than the wait for a connection.
const BULK_WAIT: Duration = Duration::from_secs(30);
/// While other tenants are active, a tenant's bulk work gets one part in this many of a connection's
/// time. The connections alone would not protect the database's processors and disk.
const BULK_TIME_PARTS: u32 = 4;
/// Bulk work is not slowed until it is this far ahead of its pace, so that one search never is.
const BULK_BURST: Duration = Duration::from_secs(1);
/// A tenant counts as active for this long after it has loaded or changed a session.
const ACTIVE_FOR: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// The sweep and the like.
    Pod,
    /// A commit, and the reads that decide it.
    Commit(&'a Tenant),
    /// The same for a group, whose members are the ones that count as active.
    GroupCommit(&'a Tenant),
    Read(&'a Tenant),
    /// Work whose cost follows the size of a session, a file or a tenant.
    Bulk(&'a Tenant),
}

/// Bulk work counts as a read too, and a read as a connection. So reads always leave room for commits.
pub struct Shares {
    connections: Budget,
    reads: Budget,
    bulk: Budget,
    pace: Arc<Mutex<Pace>>,
}

#[derive(Default)]
struct Pace {
    /// The last two tenants that were active, newest first.
    active: [Option<(Tenant, Instant)>; 2],
    /// When each tenant's bulk work so far would have ended at its pace.
    due: HashMap<Tenant, Instant>,
}

/// What a connection holds for as long as it is in use.
#[derive(Default)]
pub struct Permits {
    _connection: Option<Reserved>,
    _read: Option<Reserved>,
    bulk: Option<BulkPermit>,
}

struct BulkPermit {
    reserved: Reserved,
    tenant: Tenant,
    since: Instant,
    pace: Arc<Mutex<Pace>>,
}

impl Shares {
    /// Each argument is the pod's budget and a tenant's share.
    pub fn new([connections, reads, bulk]: [(usize, usize); 3]) -> Self {
        let budget = |limit, (total, share)| Budget::new(limit, total, share);
        Self {
            connections: budget(Limit::DatabaseConnections, connections),
            reads: budget(Limit::DatabaseReads, reads),
            bulk: budget(Limit::DatabaseBulkWork, bulk),
            pace: Arc::default(),
        }
    }

    pub fn note_active(&self, tenant: &Tenant) {
        self.pace.lock().note_active(tenant);
    }

    /// Also returns the deadline for getting the connection, which is `wait` after any wait for bulk work.
    /// `may_write` says whether the connection is one that commits could use.
    pub async fn admit(
        &self,
        purpose: Purpose<'_>,
        may_write: bool,
        wait: Duration,
    ) -> Result<(Permits, Instant), Exhausted> {
        let mut permits = Permits::default();
        let tenant = match purpose {
            Purpose::Pod => return Ok((permits, Instant::now() + wait)),
            Purpose::Commit(tenant) => {
                self.note_active(tenant);
                tenant
            }
            Purpose::Read(tenant) | Purpose::GroupCommit(tenant) => tenant,
            Purpose::Bulk(tenant) => {
                permits.bulk = Some(BulkPermit {
                    reserved: (self.bulk.reserve_by(tenant, 1, Instant::now() + BULK_WAIT)).await?,
                    tenant: tenant.clone(),
                    since: Instant::now(),
                    pace: self.pace.clone(),
                });
                tenant
            }
        };
        let deadline = Instant::now() + wait;
        if !matches!(purpose, Purpose::Commit(_) | Purpose::GroupCommit(_)) {
            permits._read = Some(self.reads.reserve_by(tenant, 1, deadline).await?);
        }
        if may_write {
            permits._connection = Some(self.connections.reserve_by(tenant, 1, deadline).await?);
        }
        // Waiting is no work.
        permits
            .bulk
            .iter_mut()
            .for_each(|it| it.since = Instant::now());
        Ok((permits, deadline))
    }
}

impl Pace {
    fn note_active(&mut self, tenant: &Tenant) {
        if self.active[0]
            .as_ref()
            .is_some_and(|(last, _)| last != tenant)
        {
            self.active.swap(0, 1);
        }
        self.active[0] = Some((tenant.clone(), Instant::now()));
    }

    /// How long the tenant must pause after it has worked for `worked`.
    fn pause_after(&mut self, tenant: &Tenant, worked: Duration, now: Instant) -> Duration {
        let is_other = |(other, at): &(Tenant, Instant)| other != tenant && now - *at < ACTIVE_FOR;
        if !self.active.iter().flatten().any(is_other) {
            return Duration::ZERO;
        }
        let began = now - worked;
        self.due.retain(|_, due| *due > began);
        let due = self.due.entry(tenant.clone()).or_insert(began);
        // After one very long statement, the tenant's next request must still be in time.
        *due = (*due + worked * BULK_TIME_PARTS).min(now + BULK_WAIT / 3);
        (*due - now).saturating_sub(BULK_BURST)
    }
}

impl Drop for Permits {
    fn drop(&mut self) {
        if let Some(BulkPermit {
            reserved,
            tenant,
            since,
            pace,
        }) = self.bulk.take()
        {
            let now = Instant::now();
            let pause = pace.lock().pause_after(&tenant, now - since, now);
            if !pause.is_zero() {
                reserved.release_after(pause);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bulk_work_is_paced_only_beside_other_tenants_and_after_a_burst() {
        let ([ann, bob], mut pace) = (["ann", "bob"].map(Tenant::new), Pace::default());
        let (step, mut now) = (Duration::from_millis(100), Instant::now());
        let mut pauses = |pace: &mut Pace| {
            [(); 6].map(|()| {
                let pause = pace.pause_after(&ann, step, now + step);
                now += step + pause;
                pause.as_millis()
            })
        };
        pace.note_active(&ann);
        assert_eq!(pauses(&mut pace), [0; 6]);
        pace.note_active(&bob);
        pace.note_active(&ann);
        pace.note_active(&ann);
        assert_eq!(pauses(&mut pace), [0, 0, 0, 200, 300, 300]);
    }
}
