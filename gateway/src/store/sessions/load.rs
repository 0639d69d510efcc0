//! Reading a session together with its open runs. Each read is one statement, so it sees one moment.

use sqlx::Row;
use sqlx::any::AnyRow;

use super::row::{session_columns, session_from};
use crate::domain::{BudgetKind, Budgets, Lookups, Run, Session, SessionKey, SessionState};
use crate::store::database::{JsonColumns, Write};
use crate::store::runs::{run_columns, run_from};
use crate::store::tenants::budgets::{self, BudgetCheck, spent, tokens_today, used_up};
use crate::store::workspaces::{prompt_listing, prompt_listing_from};
use crate::store::{PromptListing, Result, Store};
use crate::transcript::{Entry, ShownMessage};

/// Takes further columns, and the joins. It gives a row for each run, or one without a run.
macro_rules! session_with_runs {
    ($columns:expr, $joins:literal) => {
        concat!(
            "SELECT found.*, ",
            run_columns!(),
            $columns,
            " FROM (SELECT ",
            session_columns!(),
            " FROM sessions WHERE tenant = $1 AND key = $2) AS found ",
            $joins
        )
    };
}

pub struct SessionView {
    pub session: Session,
    /// The open runs in the order accepted, each with the start of its message if that still waits.
    pub runs: Vec<(Run, Option<ShownMessage>)>,
}

pub struct TurnStart {
    pub state: SessionState,
    pub used_up: Option<BudgetKind>,
    pub prompt_listing: PromptListing,
}

impl Store {
    /// What a decision starts from. A session that does not exist is returned as not stored.
    pub async fn load(
        &self,
        key: &SessionKey,
        idempotency_key: Option<&str>,
    ) -> Result<(SessionState, Lookups)> {
        let select = Write::new(concat!(
            session_with_runs!(
                "",
                "LEFT JOIN runs ON runs.session = found.id AND state <> 'ended'"
            ),
            " UNION ALL ",
            session_with_runs!(
                "",
                "JOIN runs ON runs.session = found.id AND run_id = $3 AND state = 'ended' WHERE TRUE"
            )
        ));
        let select = select
            .bind(key.tenant.as_str())
            .bind(key.as_str())
            .bind(idempotency_key.map(str::to_owned));
        let mut state = state_from(
            key,
            &self.for_commit(&key.tenant).grouped_rows(select).await?,
        )?;
        let has_key = |run: &&Run| Some(&*run.run_id) == idempotency_key;
        let lookups = Lookups {
            earlier_run: state.runs.iter().find(has_key).cloned(),
            ..Lookups::default()
        };
        state.runs.retain(|run| run.ending().is_none());
        Ok((state, lookups))
    }

    /// The same for a pod that is about to call the model, with the one of `budgets` that is used
    /// up. A short newest entry goes into the cached context, which usually lacks only that.
    /// It also lists up to `prompt_files` files in the workspace of `agent`.
    pub async fn load_for_turn(
        &self,
        key: &SessionKey,
        budgets: Option<&Budgets>,
        (agent, prompt_files): (&str, usize),
        now: i64,
    ) -> Result<TurnStart> {
        macro_rules! select {
            ($used_up:expr) => {
                session_with_runs!(
                    concat!(", parent_id, bytes, body, ", prompt_listing!("$1" "$3" "$4"), " AS listing, ", $used_up, " AS used_up"),
                    "LEFT JOIN runs ON runs.session = found.id AND state <> 'ended'
                    LEFT JOIN entries ON entries.session = found.id AND entries.id = leaf_id AND bytes <= 16384 WHERE TRUE"
                )
            };
        }
        let of_session = |sql| {
            Write::new(sql)
                .bind(key.tenant.as_str())
                .bind(key.as_str())
                .bind(agent)
                .bind(prompt_files as i64)
        };
        let select = match budgets {
            None => of_session(select!("''")),
            Some(of_payer) => {
                static CHECK: BudgetCheck = BudgetCheck::new(
                    select!("USED_UP"),
                    used_up!("$5" "$6" "$7" "$8" "$9" "$10" "$11"),
                );
                budgets::bind(of_session(CHECK.sql(of_payer)), of_payer, now)
            }
        };
        let rows = self.for_reading(&key.tenant).grouped_rows(select).await?;
        let state = state_from(key, &rows)?;
        let session = &state.session;
        if let (Some(row), Some(id)) = (rows.first(), session.leaf_id.clone())
            && let Ok(Some(body)) = row.optional_json("body")
        {
            let (depth, bytes) = (session.depth, row.try_get::<i64, _>("bytes")? as usize);
            self.contexts.add_for_turn(
                session.row,
                row.try_get("parent_id")?,
                Entry { id, depth, body },
                bytes,
            );
        }
        let text = |column| {
            rows.first()
                .map_or(Ok(None), |row| row.try_get::<Option<&str>, _>(column))
        };
        Ok(TurnStart {
            state,
            used_up: text("used_up")?.and_then(|name| name.parse().ok()),
            prompt_listing: prompt_listing_from(text("listing")?),
        })
    }

    pub async fn session_view(&self, key: &SessionKey) -> Result<Option<SessionView>> {
        let select = sqlx::query(session_with_runs!(
            ", input_preview",
            "LEFT JOIN runs ON runs.session = found.id AND state <> 'ended'"
        ));
        let select = select.bind(key.tenant.as_str()).bind(key.as_str());
        let rows = self.for_reading(&key.tenant).rows(select).await?;
        let Some(row) = rows.first() else {
            return Ok(None);
        };
        let with_input = |(run, row): (Run, &AnyRow)| {
            (run, row.json_or("input_preview", ShownMessage::unreadable))
        };
        Ok(Some(SessionView {
            session: session_from(&key.tenant, row)?,
            runs: sorted_runs(&rows)?.map(with_input).collect(),
        }))
    }
}

fn state_from(key: &SessionKey, rows: &[AnyRow]) -> Result<SessionState> {
    let session = match rows.first() {
        Some(row) => session_from(&key.tenant, row)?,
        None => Session::unstored(key.clone(), None),
    };
    let runs = sorted_runs(rows)?.map(|(run, _)| run).collect();
    Ok(SessionState { session, runs })
}

/// They are sorted here because with `ORDER BY id` a planner may read all of the table's runs.
fn sorted_runs(rows: &[AnyRow]) -> Result<impl Iterator<Item = (Run, &AnyRow)>> {
    let mut runs = Vec::new();
    for row in rows {
        if row.try_get::<Option<i64>, _>("run")?.is_some() {
            runs.push((run_from(row)?, row));
        }
    }
    runs.sort_by_key(|(run, _)| run.row);
    Ok(runs.into_iter())
}
