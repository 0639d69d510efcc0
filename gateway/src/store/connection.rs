//! A pooled connection on which every statement has a deadline.

use std::time::Duration;

use futures_util::TryStreamExt;
use serde::de::DeserializeOwned;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::postgres::{PgDatabaseError, PgSeverity};
use sqlx::query::Query;
use sqlx::{Any, AnyConnection, Database, Executor, Postgres, Row, SqlSafeStr};

use super::pool::{Pool, Pooled};
use super::write::Write;
use super::{Result, StoreError};

/// Long enough to outwait a paused pod's lock, and short enough to answer a client within 5 s.
const STATEMENT_LIMIT: Duration = Duration::from_secs(4);
const BULK_STATEMENT_LIMIT: Duration = Duration::from_secs(60);
/// Postgres's codes for a lock that is not available, and for a serialization failure.
const CONFLICTS: [&str; 2] = ["55P03", "40001"];

pub type Statement<'q> = Query<'q, Any, AnyArguments>;

/// Dropping it rolls back an open transaction.
pub struct Connection {
    pooled: Option<Pooled>,
    limit: Duration,
    in_transaction: bool,
    /// Sent ahead of the next statement, or of the commit.
    deferred: Vec<Write>,
    /// A statement was abandoned or broke the link, so nothing more can be said on it.
    unusable: bool,
}

impl Connection {
    pub async fn acquire(pool: &Pool) -> Result<Self> {
        Ok(Self {
            pooled: Some(pool.acquire().await?),
            limit: STATEMENT_LIMIT,
            in_transaction: false,
            deferred: Vec::new(),
            unusable: false,
        })
    }

    pub fn for_bulk_work(mut self) -> Self {
        self.allow_bulk_work();
        self
    }

    /// For statements whose cost follows the size of a session.
    pub fn allow_bulk_work(&mut self) {
        self.limit = BULK_STATEMENT_LIMIT;
    }

    pub async fn begin(mut self, statement: &'static str) -> Result<Self> {
        self.in_transaction = true;
        self.script(statement).await?;
        Ok(self)
    }

    pub async fn commit(mut self) -> Result<()> {
        self.send_deferred().await?;
        self.script("COMMIT").await?;
        self.in_transaction = false;
        Ok(())
    }

    /// Outside a transaction: commits `lock` and the deferred writes as one statement, and returns
    /// the row of `lock`. Without that row it commits nothing.
    pub async fn commit_behind(mut self, lock: Write) -> Result<AnyRow> {
        let statement = Write::join_behind(lock, std::mem::take(&mut self.deferred));
        match self.row(statement.ok_or(StoreError::NeedsLock)?).await {
            Ok(Some(row)) => Ok(row),
            Ok(None) | Err(StoreError::Duplicate(_)) => Err(StoreError::NeedsLock),
            Err(StoreError::Unavailable(sqlx::Error::Database(refusal)))
                if refusal
                    .code()
                    .is_some_and(|code| CONFLICTS.contains(&&*code)) =>
            {
                Err(StoreError::NeedsLock)
            }
            Err(error) => Err(error),
        }
    }

    /// Runs SQL that has no parameters, without preparing it.
    pub async fn script(&mut self, sql: impl SqlSafeStr) -> Result<Vec<AnyRow>> {
        let sql = sqlx::raw_sql(sql);
        let (connection, watch) = self.watched();
        watch.over(connection.fetch_all(sql)).await
    }

    pub async fn rows(&mut self, statement: Statement<'_>) -> Result<Vec<AnyRow>> {
        self.send_deferred().await?;
        let (connection, watch) = self.watched();
        watch.over(connection.fetch_all(statement)).await
    }

    /// For more rows than memory should hold. The deadline is for each row.
    pub async fn each_row<E: From<StoreError>>(
        &mut self,
        statement: Statement<'_>,
        mut take: impl FnMut(&AnyRow) -> Result<(), E>,
    ) -> Result<(), E> {
        self.send_deferred().await?;
        let (connection, Watch { limit, unusable }) = self.watched();
        let mut rows = connection.fetch(statement);
        while let Some(row) = (Watch { limit, unusable }).over(rows.try_next()).await? {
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

    /// For a write to one table. It overtakes the deferred writes to others, which can then go
    /// with later ones.
    pub async fn only_row_of(&mut self, table: &str, statement: Statement<'_>) -> Result<AnyRow> {
        self.check_may_write()?;
        if self
            .deferred
            .iter()
            .any(|write| write.table() == Some(table))
        {
            self.send_deferred().await?;
        }
        let waiting = std::mem::take(&mut self.deferred);
        let row = self.only_row(statement).await;
        self.deferred = waiting;
        row
    }

    /// Returns how many rows it changed.
    pub async fn execute(&mut self, statement: Statement<'_>) -> Result<u64> {
        self.send_deferred().await?;
        self.send(statement).await
    }

    /// Its error, if it has one, comes from a later statement or from the commit.
    pub async fn defer(&mut self, write: Write) -> Result<()> {
        let is_postgres = self.watched().0.backend_name() == Postgres::NAME;
        if !self
            .deferred
            .iter()
            .all(|earlier| is_postgres && earlier.can_join(&write))
        {
            self.send_deferred().await?;
        }
        self.deferred.push(write);
        Ok(())
    }

    /// Returns the refusal if the database will not take this write, and leaves the transaction usable.
    pub async fn try_write(&mut self, write: Write) -> Result<Option<StoreError>> {
        self.check_may_write()?;
        self.send_deferred().await?;
        self.script("SAVEPOINT write").await?;
        match self.send(write.into_statement()).await {
            Ok(_) => Ok(None),
            Err(refusal @ (StoreError::Refused(_) | StoreError::Duplicate(_))) => {
                self.script("ROLLBACK TO write").await?;
                Ok(Some(refusal))
            }
            Err(error) => Err(error),
        }
    }

    async fn send_deferred(&mut self) -> Result<()> {
        let statement = match <[Write; 1]>::try_from(std::mem::take(&mut self.deferred)) {
            Ok([write]) => write.into_statement(),
            Err(none) if none.is_empty() => return Ok(()),
            Err(several) => Write::join(several),
        };
        self.send(statement).await.map(drop)
    }

    /// Outside a transaction a write would be committed by itself.
    fn check_may_write(&self) -> Result<()> {
        self.in_transaction
            .then_some(())
            .ok_or(StoreError::NeedsLock)
    }

    async fn send(&mut self, statement: Statement<'_>) -> Result<u64> {
        self.check_may_write()?;
        let (connection, watch) = self.watched();
        Ok(watch
            .over(connection.execute(statement))
            .await?
            .rows_affected())
    }

    fn watched(&mut self) -> (&mut AnyConnection, Watch<'_>) {
        let connection = self
            .pooled
            .as_deref_mut()
            .expect("only drop takes the connection");
        (
            connection,
            Watch {
                limit: self.limit,
                unusable: &mut self.unusable,
            },
        )
    }
}

struct Watch<'a> {
    limit: Duration,
    unusable: &'a mut bool,
}

impl Watch<'_> {
    async fn over<T>(self, statement: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
        *self.unusable = true;
        let result = tokio::time::timeout(self.limit, statement)
            .await
            .map_err(|_| StoreError::TimedOut)?;
        *self.unusable = result.as_ref().is_err_and(ends_connection);
        Ok(result?)
    }
}

fn ends_connection(error: &sqlx::Error) -> bool {
    error.as_database_error().is_none_or(|refusal| {
        let postgres = refusal.try_downcast_ref::<PgDatabaseError>();
        postgres.is_some_and(|refusal| refusal.severity() != PgSeverity::Error)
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
            let mut db = Self {
                pooled: Some(pooled),
                limit: STATEMENT_LIMIT,
                in_transaction: false,
                deferred: Vec::new(),
                unusable: true,
            };
            tokio::spawn(async move {
                db.unusable = db.script("ROLLBACK").await.is_err();
                drop(db);
            });
        }
    }
}

/// Columns that hold JSON.
pub trait JsonColumns {
    fn json<T: DeserializeOwned>(&self, column: &str) -> Result<T>;
    fn optional_json<T: DeserializeOwned>(&self, column: &str) -> Result<Option<T>>;

    /// Logs JSON that cannot be read and gives `stand_in`, so that one row fails no query for many.
    fn json_or<T: DeserializeOwned>(
        &self,
        column: &str,
        stand_in: impl FnOnce() -> T,
    ) -> Option<T> {
        self.optional_json(column).unwrap_or_else(|error| {
            tracing::error!(column, "a row is damaged: {error}");
            Some(stand_in())
        })
    }
}

impl JsonColumns for AnyRow {
    fn json<T: DeserializeOwned>(&self, column: &str) -> Result<T> {
        Ok(serde_json::from_str(self.try_get(column)?)?)
    }

    fn optional_json<T: DeserializeOwned>(&self, column: &str) -> Result<Option<T>> {
        Ok(self
            .try_get::<Option<&str>, _>(column)?
            .map(serde_json::from_str)
            .transpose()?)
    }
}
