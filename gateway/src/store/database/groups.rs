//! Lets requests that come at the same time share a Postgres statement. Most of a small statement's
//! cost is in starting it, in its round trip and in its commit.
//!
//! A request never waits for others to arrive. It waits only while one of its kind is under way, and
//! then goes with all that have come meanwhile. If Postgres refuses a group, each member goes by itself.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sqlx::Row;
use sqlx::any::AnyRow;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::timeout;

use super::{Connection, Part, Pool, Purpose, Shares, Write, group_sql};
use crate::domain::{Exhausted, Tenant};
use crate::metrics::METRICS;
use crate::store::{Result, StoreError};

/// After this long a group starts although the statement before it is still under way.
const LONGEST_WAIT: Duration = Duration::from_millis(10);
const MAX_MEMBERS: usize = 64;
/// Of commits that count runs. Each may take 16 locks, of which Postgres has room for 64 a connection.
const MAX_COUNTING: usize = 24;
/// A tenant's further requests go by themselves, within its share of the connections.
const MAX_OF_A_TENANT: usize = 32;
/// How long a tenant stays out of groups after one of its statements has failed.
const APART_FOR: Duration = Duration::from_secs(1);

pub struct Groups {
    source: Source,
    commits: Arc<Queue>,
    /// By the address of their SQL.
    reads: Mutex<HashMap<usize, Arc<Queue>>>,
    failed_at: Mutex<HashMap<Tenant, Instant>>,
}

/// Where groups get their connections.
#[derive(Clone)]
struct Source {
    pool: Pool,
    shares: Arc<Shares>,
}

pub struct Member {
    pub tenant: Tenant,
    /// One select, or a commit's guard and then its batch.
    pub writes: Vec<Write>,
    /// The row of the session that it changes. `None` for a read.
    pub session: Option<i64>,
    /// It is a commit or a read that decides one, so it must not wait behind other reads.
    pub is_for_commit: bool,
    /// It checks its tenant's limit on runs.
    pub counts_runs: bool,
}

pub enum Outcome {
    Rows(Vec<AnyRow>),
    /// Nothing was done. The caller runs its writes, and holds the turn meanwhile.
    Alone(Vec<Write>, Turn),
}

/// While it is held, requests of the same kind gather.
pub type Turn = Option<OwnedSemaphorePermit>;

struct Queue {
    turn: Arc<Semaphore>,
    /// The newest group. It is empty once it has started.
    gathering: Mutex<Group>,
}

type Group = Arc<Mutex<Vec<Waiting>>>;

struct Waiting {
    member: Member,
    answer: oneshot::Sender<Result<Outcome>>,
}

impl Groups {
    pub fn new(pool: Pool, shares: Arc<Shares>) -> Self {
        Self {
            source: Source { pool, shares },
            commits: Arc::default(),
            reads: Mutex::default(),
            failed_at: Mutex::default(),
        }
    }

    pub async fn join(&self, member: Member) -> Result<Outcome> {
        let failed_at = self.failed_at.lock().get(&member.tenant).copied();
        if failed_at.is_some_and(|at| at.elapsed() < APART_FOR) {
            return Ok(Outcome::Alone(member.writes, None));
        }
        let queue = match member.session {
            Some(_) => self.commits.clone(),
            None => {
                let sql = member.writes[0].sql.as_ptr().addr();
                self.reads.lock().entry(sql).or_default().clone()
            }
        };
        let (answer, answered) = oneshot::channel();
        if let Some(group) = queue.add(Waiting { member, answer }) {
            // In a task of its own, so that no member depends on another's being polled.
            tokio::spawn(run(group, queue.turn.clone(), self.source.clone()));
        }
        // The group's task is dropped only when the pod ends.
        answered.await.unwrap_or(Err(StoreError::TimedOut))
    }

    /// A tenant at a limit would otherwise fail every group that it is in.
    pub fn note_failure(&self, tenant: &Tenant) {
        let mut failed_at = self.failed_at.lock();
        failed_at.retain(|_, at| at.elapsed() < APART_FOR);
        failed_at.insert(tenant.clone(), Instant::now());
    }
}

impl Default for Queue {
    fn default() -> Self {
        Self {
            turn: Arc::new(Semaphore::new(1)),
            gathering: Mutex::default(),
        }
    }
}

impl Queue {
    /// Returns a new group, which the caller must start.
    fn add(&self, new: Waiting) -> Option<Group> {
        let mut gathering = self.gathering.lock();
        let mut members = gathering.lock();
        let counting = members.iter().filter(|it| it.member.counts_runs).count();
        if (1..MAX_MEMBERS).contains(&members.len()) && counting < MAX_COUNTING {
            match new.member.fits_in(&members) {
                true => members.push(new),
                false => new.go_alone(None),
            }
            return None;
        }
        drop(members);
        if let Ok(turn) = self.turn.clone().try_acquire_owned() {
            new.go_alone(Some(turn));
            return None;
        }
        *gathering = Arc::new(Mutex::new(vec![new]));
        Some(gathering.clone())
    }
}

impl Member {
    fn fits_in(&self, group: &[Waiting]) -> bool {
        let of_tenant = || {
            group
                .iter()
                .map(|it| &it.member)
                .filter(|it| it.tenant == self.tenant)
        };
        let has_same_session =
            |other: &Member| self.session.is_some() && self.session == other.session;
        of_tenant().count() < MAX_OF_A_TENANT && !of_tenant().any(has_same_session)
    }
}

impl Waiting {
    fn go_alone(self, turn: Turn) {
        let _ = self
            .answer
            .send(Ok(Outcome::Alone(self.member.writes, turn)));
    }
}

impl Source {
    /// All groups together share the connections like one tenant.
    async fn connect(&self, for_commits: bool) -> Result<Connection> {
        let (tenant, pool) = (&Tenant::new("(groups)"), &self.pool);
        let purpose = match for_commits {
            true => Purpose::GroupCommit(tenant),
            false => Purpose::Read(tenant),
        };
        let admitted = self.shares.admit(purpose, true, pool.wait_limit).await;
        // It is not the share of the members' tenants that is full.
        let (permits, deadline) =
            admitted.map_err(|it| StoreError::Exhausted(Exhausted::Pod(it.limit())))?;
        Ok(Connection::new(
            pool.acquire(deadline).await?,
            permits,
            pool.servers().replaced(),
        ))
    }
}

async fn run(group: Group, turn: Arc<Semaphore>, source: Source) {
    let turn = timeout(LONGEST_WAIT, turn.acquire_owned()).await;
    let turn = turn.ok().and_then(Result::ok);
    let only = Some(group.lock())
        .filter(|it| it.len() == 1)
        .and_then(|mut it| it.pop());
    if let Some(only) = only {
        return only.go_alone(turn);
    }
    // Members still join meanwhile, so a slow database gets larger groups and not more of them.
    let for_commits = group.lock()[0].member.is_for_commit;
    let connection = source.connect(for_commits).await;
    let mut members = std::mem::take(&mut *group.lock());
    members.retain(|it| !it.answer.is_closed());
    members.sort_by_key(|it| it.member.session);
    if !members.is_empty() {
        let rows = async { rows_of_each(connection?, &members).await }.await;
        drop(turn);
        answer(members, rows);
    }
}

async fn rows_of_each(mut db: Connection, members: &[Waiting]) -> Result<Vec<Vec<AnyRow>>> {
    let writes = members.iter().map(|it| it.member.writes.as_slice());
    let statement = match are_commits(members) {
        true => group_sql::commits(&Vec::from_iter(writes), &tenant_locks(members)),
        false => group_sql::reads(&Vec::from_iter(writes.map(|it| &it[0]))),
    };
    let mut of_each = Vec::from_iter(members.iter().map(|_| Vec::new()));
    for row in db.rows(statement).await? {
        let place = match are_commits(members) {
            true => {
                let session = row.try_get("session")?;
                members.partition_point(|it| it.member.session < session)
            }
            false => row.try_get::<i64, _>(row.len() - 1)? as usize,
        };
        of_each[place].push(row);
    }
    Ok(of_each)
}

/// None are needed if each tenant starts one run. Otherwise all are locked, in order, so that groups cannot deadlock.
fn tenant_locks(members: &[Waiting]) -> Vec<Write> {
    let counting = || {
        members
            .iter()
            .map(|it| &it.member)
            .filter(|it| it.counts_runs)
    };
    let tenants = BTreeSet::from_iter(counting().map(|it| it.tenant.as_str()));
    let lock = |tenant| {
        Write::new("SELECT lock_tenant($1) WHERE TRUE")
            .bind(tenant)
            .grouped_as(Part::TenantLock)
            .ordered()
    };
    match tenants.len() < counting().count() {
        true => tenants.into_iter().map(lock).collect(),
        false => Vec::new(),
    }
}

fn are_commits(members: &[Waiting]) -> bool {
    members[0].member.session.is_some()
}

fn answer(members: Vec<Waiting>, rows: Result<Vec<Vec<AnyRow>>>) {
    let kind = if are_commits(&members) {
        "commit"
    } else {
        "read"
    };
    let counter = |outcome| METRICS.grouped_requests.with_label_values(&[kind, outcome]);
    match rows {
        Ok(rows) => {
            counter("shared").inc_by(members.len() as u64);
            for (Waiting { answer, .. }, rows) in members.into_iter().zip(rows) {
                let _ = answer.send(Ok(Outcome::Rows(rows)));
            }
        }
        Err(error) if !error.is_refusal() => {
            for Waiting { answer, .. } in members {
                let _ = answer.send(Err(error.copy_for_member()));
            }
        }
        Err(error) => {
            tracing::debug!("a group goes one by one: {error}");
            counter("repeated").inc_by(members.len() as u64);
            members.into_iter().for_each(|it| it.go_alone(None));
        }
    }
}
