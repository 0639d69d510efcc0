//! A pooled connection on which every statement has a deadline.

use std::time::Duration;

use futures_util::TryStreamExt;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::postgres::{PgDatabaseError, PgSeverity};
use sqlx::query::Query;
use sqlx::{Any, AnyConnection, Executor, SqlSafeStr};
use tokio_util::sync::CancellationToken;

use super::Permits;
use super::pool::Pooled;
use crate::store::{Result, StoreError};

/// Longer than a paused pod can keep a lock, and short enough to answer a client within 5 s.
pub const STATEMENT_LIMIT: Duration = Duration::from_secs(4);
const BULK_STATEMENT_LIMIT: Duration = Duration::from_secs(60);
/// The server has become a standby.
const READ_ONLY: &str = "25006";

pub type Statement<'q> = Query<'q, Any, AnyArguments>;

/// Dropping it rolls back an open transaction.
pub struct Connection {
    pooled: Option<Pooled>,
    permits: Permits,
    pub time_limit: Duration,
    in_transaction: bool,
    /// A statement was abandoned or broke the link, so the connection must be closed.
    unusable: bool,
    server_replaced: CancellationToken,
}

impl Connection {
    pub fn new(pooled: Pooled, permits: Permits, server_replaced: CancellationToken) -> Self {
        Self {
            server_replaced,
            pooled: Some(pooled),
            permits,
            time_limit: STATEMENT_LIMIT,
            in_transaction: false,
            unusable: false,
        }
    }

    /// For statements whose cost follows the size of a session.
    pub fn for_bulk_work(mut self) -> Self {
        self.time_limit = BULK_STATEMENT_LIMIT;
        self
    }

    pub async fn begin(mut self, statement: &'static str) -> Result<Self> {
        self.in_transaction = true;
        self.script(statement).await?;
        Ok(self)
    }

    /// Commits the transaction, if one is open.
    pub async fn commit(mut self) -> Result<()> {
        if self.in_transaction {
            self.script("COMMIT").await?;
        }
        self.in_transaction = false;
        Ok(())
    }

    /// Runs SQL that has no parameters, without preparing it.
    pub async fn script(&mut self, sql: impl SqlSafeStr) -> Result<Vec<AnyRow>> {
        let sql = sqlx::raw_sql(sql);
        let (connection, deadline) = self.with_deadline();
        deadline.run(connection.fetch_all(sql)).await
    }

    pub async fn rows(&mut self, statement: Statement<'_>) -> Result<Vec<AnyRow>> {
        let (connection, deadline) = self.with_deadline();
        deadline.run(connection.fetch_all(statement)).await
    }

    /// For more rows than memory should hold. The deadline is for each row.
    pub async fn each_row<E: From<StoreError>>(
        &mut self,
        statement: Statement<'_>,
        mut take: impl FnMut(&AnyRow) -> Result<(), E>,
    ) -> Result<(), E> {
        let (
            connection,
            Deadline {
                limit,
                unusable,
                server_replaced,
            },
        ) = self.with_deadline();
        let mut rows = connection.fetch(statement);
        while let Some(row) = (Deadline {
            limit,
            unusable,
            server_replaced,
        })
        .run(rows.try_next())
        .await?
        {
            *unusable = true;
            take(&row)?;
        }
        Ok(())
    }

    /// Reads the statement to its end, since an error can follow the row.
    pub async fn row(&mut self, statement: Statement<'_>) -> Result<Option<AnyRow>> {
        Ok(self.rows(statement).await?.pop())
    }

    pub async fn only_row(&mut self, statement: Statement<'_>) -> Result<AnyRow> {
        Ok(self.row(statement).await?.ok_or(sqlx::Error::RowNotFound)?)
    }

    /// Returns how many rows it changed.
    pub async fn execute(&mut self, statement: Statement<'_>) -> Result<u64> {
        let (connection, deadline) = self.with_deadline();
        let done = deadline.run(connection.execute(statement)).await?;
        Ok(done.rows_affected())
    }

    fn with_deadline(&mut self) -> (&mut AnyConnection, Deadline<'_>) {
        let (limit, unusable) = (self.time_limit, &mut self.unusable);
        let connection = self.pooled.as_deref_mut().expect("only drop takes it");
        let server_replaced = &self.server_replaced;
        (
            connection,
            Deadline {
                limit,
                unusable,
                server_replaced,
            },
        )
    }
}

struct Deadline<'a> {
    limit: Duration,
    unusable: &'a mut bool,
    server_replaced: &'a CancellationToken,
}

impl Deadline<'_> {
    async fn run<T>(self, statement: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
        *self.unusable = true;
        let result = tokio::time::timeout(
            self.limit,
            self.server_replaced.run_until_cancelled(statement),
        )
        .await;
        let result = result.ok().flatten().ok_or(StoreError::TimedOut)?;
        *self.unusable = result.as_ref().is_err_and(ends_connection);
        Ok(result?)
    }
}

fn ends_connection(error: &sqlx::Error) -> bool {
    error.as_database_error().is_none_or(|refusal| {
        let postgres = refusal.try_downcast_ref::<PgDatabaseError>();
        postgres.is_some_and(|refusal| {
            refusal.severity() != PgSeverity::Error || refusal.code() == READ_ONLY
        })
    })
}

impl Drop for Connection {
    fn drop(&mut self) {
        let Some(pooled) = self.pooled.take() else {
            return;
        };
        if self.unusable {
            // Closing it also rolls back.
            drop(Pooled::take(pooled));
        } else if self.in_transaction {
            let mut db = Self::new(
                pooled,
                std::mem::take(&mut self.permits),
                self.server_replaced.clone(),
            );
            db.unusable = true;
            tokio::spawn(async move {
                db.unusable = db.script("ROLLBACK").await.is_err();
                drop(db);
            });
        }
    }
}
