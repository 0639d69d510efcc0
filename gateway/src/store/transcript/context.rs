//! The part of a transcript that the model may see. A session's turns go to one pod, which caches
//! that part and reads only what has been added.

use std::sync::Arc;

use sqlx::Row;

use super::context_cache::Stretch;
use super::entries::{COMPACTION, entry_from};
use crate::domain::Session;
use crate::shares::Reserved;
use crate::store::database::Connection;
use crate::store::{Result, Store};
use crate::transcript::Entry;

const ROWS_PER_READ: i64 = 512;
const MIN_ENTRY_BYTES: i64 = 64;

pub struct Context {
    pub session: Session,
    /// Oldest first.
    pub entries: Arc<Vec<Entry>>,
    /// Whether older entries were left unread to keep within the budget.
    pub overflows: bool,
    /// The memory that is set aside for it.
    pub reserved: Option<Reserved>,
}

impl Store {
    /// About the bytes that [`Self::context`] would return, without reading them.
    pub async fn context_bytes(&self, session: &Session, budget: usize) -> Result<usize> {
        if let Some(bytes) = self.contexts.bytes_if_current(session) {
            return Ok(bytes);
        }
        let select = sqlx::query(
            "SELECT CAST(COALESCE(SUM(bytes), 0) AS BIGINT) FROM (
                 SELECT bytes, SUM(bytes) OVER (ORDER BY depth DESC) - bytes AS newer FROM entries
                 WHERE session = $1 AND active = 1 AND depth BETWEEN $2 AND $3
             ) AS sizes WHERE newer < $4",
        );
        let budget = i64::try_from(budget).unwrap_or(i64::MAX);
        let oldest = session
            .context_start
            .max(session.depth - budget / MIN_ENTRY_BYTES);
        let select = select
            .bind(session.row)
            .bind(oldest)
            .bind(session.depth)
            .bind(budget);
        let mut db = self.for_reading(&session.key.tenant).read().await?;
        Ok(db.only_row(select).await?.try_get::<i64, _>(0)? as usize)
    }

    /// The newest entries since the context's start, up to about `budget` bytes.
    pub async fn context(&self, session: Session, budget: usize) -> Result<Context> {
        let known = self.contexts.take(session.row);
        let known = known.filter(|known| known.starts_at(session.context_start));
        let known = known.unwrap_or_default();
        if known.ends_with(session.leaf_id.as_deref()) && known.bytes < budget {
            self.contexts.keep(session.row, known.clone());
            return Ok(Context {
                session,
                entries: known.entries,
                overflows: false,
                reserved: None,
            });
        }
        let mut db = self.for_reading(&session.key.tenant).read().await?;
        let mut stretch = match extend(&mut db, &session, known, budget).await? {
            Some(stretch) => stretch,
            None => read_back(&mut db, &session, session.context_start, budget).await?,
        };
        let first = stretch.entries.first();
        let oldest = first.map_or(session.depth + 1, |first| first.depth);
        let overflows = oldest > session.context_start;
        if overflows {
            // `active + 0` keeps the planner on the index of dividers, off the much longer active path.
            let select = sqlx::query(
                "SELECT id, depth, body FROM entries WHERE session = $1 AND divider = $2 AND active + 0 = 1 ORDER BY depth DESC LIMIT 1",
            );
            let row = db.row(select.bind(session.row).bind(COMPACTION)).await?;
            let summary = row.as_ref().map(entry_from).transpose()?;
            let summary =
                summary.filter(|entry| (session.context_start..oldest).contains(&entry.depth));
            Arc::make_mut(&mut stretch.entries).splice(..0, summary);
        } else {
            self.contexts.keep(session.row, stretch.clone());
        }
        Ok(Context {
            session,
            entries: stretch.entries,
            overflows,
            reserved: None,
        })
    }

    /// Each pod calls this now and then, so that an idle one gives the memory back.
    pub fn forget_contexts(&self) {
        self.contexts.clear();
    }

    pub fn forget_idle_contexts(&self) {
        self.contexts.forget_idle();
    }
}

/// `known` and all that follows it, if that is the session's context and fits the budget.
async fn extend(
    db: &mut Connection,
    session: &Session,
    mut known: Stretch,
    budget: usize,
) -> Result<Option<Stretch>> {
    let Some(last) = known.entries.last() else {
        return Ok(None);
    };
    let newer = read_back(db, session, last.depth, budget.saturating_sub(known.bytes)).await?;
    if newer.entries.first().map(|first| &first.id) != Some(&last.id) {
        return Ok(None);
    }
    // The entry that both hold counts twice, which at worst causes a full read.
    known.bytes += newer.bytes;
    Arc::make_mut(&mut known.entries)
        .extend(Arc::unwrap_or_clone(newer.entries).into_iter().skip(1));
    Ok(Some(known))
}

/// From the leaf back to the depth `oldest`, or until `budget` is spent.
async fn read_back(
    db: &mut Connection,
    session: &Session,
    oldest: i64,
    budget: usize,
) -> Result<Stretch> {
    let (mut entries, mut bytes, mut newest) = (Vec::new(), 0, session.depth);
    while newest >= oldest && bytes < budget {
        // The running sum keeps the bodies beyond the budget from being read at all.
        let select = sqlx::query(
            "SELECT id, depth, bytes, body FROM entries
             WHERE session = $1 AND active = 1 AND depth <= $3 AND depth >= (
                 SELECT MIN(depth) FROM (
                     SELECT depth, SUM(bytes) OVER (ORDER BY depth DESC) - bytes AS newer FROM entries
                     WHERE session = $1 AND active = 1 AND depth BETWEEN $2 AND $3
                 ) AS sizes WHERE newer < $4
             ) ORDER BY depth DESC",
        )
        .bind(session.row)
        .bind(oldest.max(newest + 1 - ROWS_PER_READ))
        .bind(newest)
        .bind(i64::try_from(budget - bytes).unwrap_or(i64::MAX));
        let rows = db.rows(select).await?;
        if rows.is_empty() {
            break;
        }
        for row in &rows {
            bytes += row.try_get::<i64, _>("bytes")? as usize;
            newest = row.try_get::<i64, _>("depth")? - 1;
            entries.push(entry_from(row)?);
        }
    }
    entries.reverse();
    Ok(Stretch {
        entries: Arc::new(entries),
        bytes,
    })
}
