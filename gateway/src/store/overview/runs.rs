//! The runs of all tenants that have not ended.

use sqlx::any::AnyRow;

use crate::domain::{Run, SessionKey, Tenant};
use crate::store::runs::{run_columns, run_from};
use crate::store::sessions::key_from;
use crate::store::{Result, Store};

pub struct OpenRun {
    pub key: SessionKey,
    pub run: Run,
}

macro_rules! select_open {
    ($rest:literal) => {
        sqlx::query(concat!(
            "SELECT runs.tenant, key, ",
            run_columns!(),
            " FROM runs JOIN sessions ON sessions.id = runs.session WHERE state <> 'ended' AND ",
            $rest
        ))
    };
}

impl Store {
    /// Oldest first, from after the row `after`. With a `tenant`, only its runs.
    pub async fn open_runs(
        &self,
        share: &Tenant,
        tenant: Option<&str>,
        after: i64,
        limit: i64,
    ) -> Result<Vec<OpenRun>> {
        // Adding 0 keeps the planner from reading all ended runs by the primary key.
        let select = select_open!(
            "runs.tenant = COALESCE($1, runs.tenant) AND runs.id + 0 > $2 ORDER BY runs.id + 0 LIMIT $3"
        );
        let select = select.bind(tenant).bind(after).bind(limit);
        let rows = self.for_reading(share).rows_by_index(select).await?;
        rows.iter().map(open_run_from).collect()
    }

    pub async fn open_run(&self, share: &Tenant, row: i64) -> Result<Option<OpenRun>> {
        let found = self
            .for_commit(share)
            .row(select_open!("runs.id = $1").bind(row))
            .await?;
        found.as_ref().map(open_run_from).transpose()
    }
}

fn open_run_from(row: &AnyRow) -> Result<OpenRun> {
    Ok(OpenRun {
        key: key_from(row)?,
        run: run_from(row)?,
    })
}
