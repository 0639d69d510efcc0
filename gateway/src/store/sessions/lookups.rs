//! Reading what a decision has asked for.

use std::collections::HashMap;

use sqlx::Row;
use sqlx::any::AnyRow;

use crate::domain::{Lookup, Lookups, Session};
use crate::store::database::JsonColumns;
use crate::store::transcript::entries;
use crate::store::{Result, Store, StoreError};
use crate::transcript::Entry;

impl Store {
    /// Fails with a conflict if the answer shows that the session has changed since it was loaded.
    pub async fn look_up(
        &self,
        session: &Session,
        lookup: Lookup,
        found: &mut Lookups,
    ) -> Result<()> {
        let tenant = &session.key.tenant;
        match lookup {
            Lookup::Entry(id) => {
                let mut db = self.for_commit(tenant).read().await?;
                let entry = entries::find(&mut db, session.row, &id).await?;
                found.entries.insert(id, entry);
            }
            Lookup::Draft(run) => found.draft = Some(self.draft(tenant, run).await?),
            Lookup::LastStep(after) => {
                found.last_step = Some(self.last_step(session, &after).await?)
            }
            Lookup::Approvals(run, wait) => {
                found.approvals = Some(self.approvals_of_wait(tenant, run, wait).await?)
            }
            Lookup::Branch(leaf_id) => found.branch = Some(self.branch(session, leaf_id).await?),
            Lookup::Files(ids) => {
                let mut files = HashMap::new();
                for id in ids {
                    let file = self.file(tenant, &id).await?;
                    files.extend(file.map(|file| (id, file.into_attachment())));
                }
                found.files = Some(files);
            }
            Lookup::Inputs(runs) => {
                // `<> 'ended'` lets the planner use the index of open runs, and `+ 0` keeps it off the primary key.
                let select = sqlx::query(
                    "SELECT id, entry_id, input FROM runs WHERE session = $1 AND state <> 'ended' AND state = 'queued' AND id + 0 BETWEEN $2 AND $3",
                );
                let select = select.bind(session.row).bind(runs.start());
                let mut db = self.for_commit(tenant).read().await?.for_bulk_work();
                let rows = db.rows(select.bind(runs.end())).await?;
                let is_first = |row: &AnyRow| row.get::<i64, _>("id") == *runs.start();
                if !rows.iter().any(is_first) {
                    return Err(StoreError::Conflict);
                }
                for row in rows {
                    let input = row.json("input").map_err(|error| {
                        tracing::error!("a waiting message is lost: {error}");
                        error.summary()
                    });
                    let entry_id = row.try_get("entry_id")?;
                    found.inputs.entry(entry_id).or_insert(input);
                }
            }
        }
        Ok(())
    }

    /// After a refused commit, tries each of its waiting messages alone and marks those that are
    /// refused, so that one of them cannot block its session. It stores nothing. Returns whether it marked any.
    pub async fn mark_refused_inputs(
        &self,
        session: &Session,
        found: &mut Lookups,
    ) -> Result<bool> {
        let mut has_marked = false;
        for (id, input) in &mut found.inputs {
            let Ok(body) = input.clone() else { continue };
            let entry = Entry {
                id: id.clone(),
                depth: 0,
                body,
            };
            let (insert, _) = entries::insert(&session.row.into(), None, &entry, false);
            let mut db = self.for_commit(&session.key.tenant).write().await?;
            match db.execute(insert.into_statement(&[])).await {
                Err(refusal @ StoreError::Refused(_)) => {
                    tracing::error!("a waiting message is lost: {refusal}");
                    (*input, has_marked) = (Err(refusal.summary()), true);
                }
                tried => _ = tried?,
            }
        }
        Ok(has_marked)
    }
}
