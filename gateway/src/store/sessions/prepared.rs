//! Turns a decision's changes into a batch of writes, and the batch's result into what was committed.

use std::time::Duration;

use sqlx::Row;
use sqlx::any::AnyRow;
use sqlx::error::ErrorKind;

use super::{approval_writes, commit_log, guard, listing, run_writes};
use crate::domain::{
    Assignment, Changes, Commit, CommitHead, Fact, Limit, Run, Session, SessionState, TreeChange,
};
use crate::store::database::{Argument, Batch, Connection, Write, to_json};
use crate::store::files;
use crate::store::tenants::{audit, usage};
use crate::store::transcript::{branches, entries};
use crate::store::{Result, Store, StoreError};

/// A commit must begin this long before its pod stops waiting for it, or else it does nothing.
const DEADLINE_MARGIN: Duration = Duration::from_millis(1500);

/// A commit with more text than this gets the longer time limit.
const BULK_BYTES: usize = 1 << 20;
/// About what the row of a session or of a run takes, with its indexes.
const ROW_BYTES: usize = 256;

pub struct Committed {
    pub state: SessionState,
    /// What followers are told, if anything.
    pub commit: Option<Commit>,
    /// The attempts that begin with this commit, whose pods must be told.
    pub assigned: Vec<Assignment>,
}

/// A commit that nobody is told of, such as an abort's flag, does not move the session up in lists.
pub fn fixed_time(before: &SessionState, changes: &Changes) -> Option<i64> {
    let unannounced = changes
        .facts
        .is_empty()
        .then_some(before.session.updated_at);
    changes.backdated_to.or(unannounced)
}

/// A commit whose batch has been made.
pub struct Prepared<'a> {
    store: &'a Store,
    before: &'a SessionState,
    changes: Changes,
    /// The stored size of each new entry.
    entry_bytes: Vec<usize>,
    added_bytes: i64,
}

impl<'a> Prepared<'a> {
    pub fn new(
        store: &'a Store,
        before: &'a SessionState,
        mut changes: Changes,
        now: i64,
    ) -> (Self, Batch) {
        let details = &mut changes.state.session.details;
        if !details.is_damaged {
            details.stored = Some(to_json(details).into());
        }
        let session = match before.session.is_stored() {
            true => before.session.row.into(),
            false => Argument::Returned(0, "id"),
        };
        let mut batch = Batch(tree_writes(store, &before.session, &changes, &session));
        let updated_at = Argument::Returned(0, "updated_at");
        let at = match fixed_time(before, &changes) {
            Some(_) => now.into(),
            // Followers expect to see a commit soon after its time, so that is read after the slow writes.
            None if is_switch(&changes) => Argument::Returned(
                batch.add(Write::new("SELECT now_ms FROM clock WHERE TRUE").ordered()),
                "now_ms",
            ),
            None => updated_at.clone(),
        };
        let (new_run, entry_bytes) =
            add_writes(&mut batch, &before.session, &changes, &session, &at);
        batch
            .0
            .extend(usage::additions(&before.session.key, &changes.spent, now));
        let results = [&session, &at, &new_run, &updated_at];
        let added_bytes = added_bytes(before, &changes, &entry_bytes);
        batch.add(guard::result_select(
            &changes,
            results,
            added_bytes,
            now,
            store.is_postgres(),
        ));
        (
            Self {
                store,
                before,
                changes,
                entry_bytes,
                added_bytes,
            },
            batch,
        )
    }

    pub fn counts_runs(&self) -> bool {
        self.changes.limits.max_concurrent_runs.is_some()
    }

    pub fn guard(&self, now: i64, time_limit: Duration) -> Write {
        let Self {
            before, changes, ..
        } = self;
        let deadline = now + (time_limit - DEADLINE_MARGIN).as_millis() as i64;
        guard::session_write(
            &before.session,
            changes,
            fixed_time(before, changes),
            deadline,
            self.added_bytes,
        )
    }

    pub async fn run(self, batch: Batch, mut db: Connection, now: i64) -> Result<Committed> {
        if is_switch(&self.changes) || batch.text_bytes() > BULK_BYTES {
            db = db.for_bulk_work();
        }
        let guard = self.guard(now, db.time_limit);
        let row = match batch.run(guard, &mut db, self.store.is_postgres()).await {
            Err(StoreError::Refused(sqlx::Error::Database(refusal)))
                if matches!(
                    refusal.kind(),
                    ErrorKind::NotNullViolation | ErrorKind::ForeignKeyViolation
                ) && !self.changes.files.is_empty() =>
            {
                // A stored file that was to be attached has been deleted meanwhile.
                return Err(StoreError::Conflict);
            }
            result => result?.ok_or(StoreError::Conflict)?,
        };
        match row.try_get("limit_reached")? {
            Some("runs") => return Err(StoreError::Limit(Limit::MaxConcurrentRuns)),
            Some("storage") => return Err(StoreError::Limit(Limit::MaxStorageBytes)),
            Some(name) if let Ok(kind) = name.parse() => return Err(StoreError::Budget(kind)),
            _ => db.commit().await?,
        }
        self.finish(&row)
    }

    /// `row` is the result of the commit, which has been made.
    pub fn finish(self, row: &AnyRow) -> Result<Committed> {
        let Self {
            store,
            before,
            mut changes,
            entry_bytes,
            ..
        } = self;
        let (at, session) = (row.try_get("at")?, &mut changes.state.session);
        session.rev += i64::from(session.is_stored());
        (session.row, session.updated_at) = (row.try_get("session")?, row.try_get("updated_at")?);
        if changes.changed_runs.iter().any(Run::is_waiting) {
            store.contexts.take(session.row);
        }
        for (new, bytes) in changes.entries.iter().zip(entry_bytes) {
            store.contexts.add(
                session.row,
                new.parent_id.as_deref(),
                || new.entry.clone(),
                bytes,
            );
        }
        Ok(into_committed(before, changes, at, row.try_get("run")?))
    }
}

fn is_switch(changes: &Changes) -> bool {
    matches!(changes.tree, Some(TreeChange::Switch(_)))
}

/// Returns the id of the new run, or 0, and the stored size of each new entry.
fn add_writes(
    batch: &mut Batch,
    before: &Session,
    changes: &Changes,
    session: &Argument,
    at: &Argument,
) -> (Argument, Vec<usize>) {
    let (mut new_run, mut entry_bytes) = (Argument::from(0), Vec::new());
    for run in changes
        .changed_runs
        .iter()
        .filter(|_| !changes.deletes_session())
    {
        batch.add(run_writes::update(run, changes, at));
    }
    if let Some(run) = &changes.new_run {
        new_run = Argument::Returned(
            batch.add(run_writes::insert(run, changes, session, at)),
            "id",
        );
    }
    for new in &changes.entries {
        let (insert, bytes) = entries::insert(session, new.parent_id.clone(), &new.entry, true);
        batch.add(insert);
        entry_bytes.push(bytes);
    }
    batch
        .0
        .extend(changes.audit.iter().flat_map(audit::inserts));
    batch.0.extend(approval_writes::all(changes, session));
    batch
        .0
        .extend(listing::count_update(before, changes, session));
    batch
        .0
        .extend(commit_log::insert(changes, session, at, &new_run));
    (new_run, entry_bytes)
}

/// The writes that switch the branch, delete the session or attach files.
fn tree_writes(
    store: &Store,
    before: &Session,
    changes: &Changes,
    session: &Argument,
) -> Vec<Write> {
    // The rest of a deleted session is removed afterwards, in batches.
    let deletes = [
        "DELETE FROM drafts WHERE TRUE AND run IN (SELECT id FROM runs WHERE session = $1 AND state <> 'ended')",
        "DELETE FROM runs WHERE TRUE AND session = $1 AND state <> 'ended'",
    ];
    let writes = match &changes.tree {
        Some(TreeChange::Switch(branch)) => {
            branches::switch(before, branch, store.is_postgres()).into()
        }
        Some(TreeChange::DeleteSession) => deletes.map(|sql| Write::new(sql).bind(session)).into(),
        None => Vec::new(),
    };
    let files = files::attach(&before.key.tenant, session, &changes.files);
    writes
        .into_iter()
        .chain(files)
        .map(Write::ordered)
        .collect()
}

/// By how much the commit makes the session grow. Files are counted with their blobs.
fn added_bytes(before: &SessionState, changes: &Changes, entry_bytes: &[usize]) -> i64 {
    let rows = usize::from(before.session.position == 0) + usize::from(changes.new_run.is_some());
    let output = changes.output.as_ref().map_or(0, String::len);
    let added = entry_bytes.iter().sum::<usize>()
        + rows * ROW_BYTES
        + output
        + changes.state.waiting_bytes();
    added as i64 - before.waiting_bytes() as i64
}

/// Fills in the new run's row, which only the database could choose.
fn into_committed(before: &SessionState, changes: Changes, at: i64, new_run: i64) -> Committed {
    let is_deleted = changes.deletes_session();
    let Changes {
        mut state,
        mut facts,
        entries,
        named_entries,
        approvals,
        ..
    } = changes;
    let rows_in_facts = facts.iter_mut().filter_map(|fact| match fact {
        Fact::Started { run, .. } | Fact::Ended { run, .. } => Some(run),
        _ => None,
    });
    let rows = rows_in_facts.chain(state.runs.iter_mut().map(|run| &mut run.row));
    rows.filter(|row| **row == 0).for_each(|row| *row = new_run);

    let session = &state.session;
    let running = state.runs.iter().filter(|run| run.attempt().is_some());
    let assignments = running.map(|run| run.assignment(&session.key));
    let commit = (!facts.is_empty()).then(|| Commit {
        head: CommitHead {
            session_row: session.row,
            key: session.key.clone(),
            position: session.position,
            at,
        },
        previous_at: before.session.updated_at,
        facts,
        entries: entries
            .into_iter()
            .map(|new| new.entry)
            .chain(named_entries)
            .collect(),
        approvals,
        session: (!is_deleted).then(|| session.clone()),
    });
    Committed {
        assigned: assignments
            .filter(|it| before.assigned(it).is_none())
            .collect(),
        commit,
        state,
    }
}
