//! A pooled connection on which every statement has a deadline.

use std::time::Duration;

use serde::de::DeserializeOwned;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::pool::PoolConnection;
use sqlx::query::Query;
use sqlx::{Any, AnyConnection, AnyPool, Executor, Row, SqlSafeStr};

use super::{Result, StoreError};

/// Long enough to outwait a paused pod's lock, and short enough to answer a client within 5 s.
const STATEMENT_LIMIT: Duration = Duration::from_secs(4);
const BULK_STATEMENT_LIMIT: Duration = Duration::from_secs(60);

pub type Statement<'q> = Query<'q, Any, AnyArguments>;

/// Dropping it rolls back an open transaction.
pub struct Connection {
    pooled: Option<PoolConnection<Any>>,
    limit: Duration,
    in_transaction: bool,
    /// A statement was abandoned or broke the link, so nothing more can be said on it.
    unusable: bool,
}

impl Connection {
    pub async fn acquire(pool: &AnyPool) -> Result<Self> {
        Ok(Self {
            pooled: Some(pool.acquire().await?),
            limit: STATEMENT_LIMIT,
            in_transaction: false,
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
        self.script("COMMIT").await?;
        self.in_transaction = false;
        Ok(())
    }

    /// Runs SQL that has no parameters, without preparing it.
    pub async fn script(&mut self, sql: impl SqlSafeStr) -> Result<Vec<AnyRow>> {
        let sql = sqlx::raw_sql(sql);
        let (connection, watch) = self.watched();
        watch.over(connection.fetch_all(sql)).await
    }

    pub async fn rows(&mut self, statement: Statement<'_>) -> Result<Vec<AnyRow>> {
        let (connection, watch) = self.watched();
        watch.over(connection.fetch_all(statement)).await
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
        *self.unusable = !matches!(result, Ok(_) | Err(sqlx::Error::Database(_)));
        Ok(result?)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let Some(pooled) = self.pooled.take() else {
            return;
        };
        if self.unusable {
            // The pool would wait on it, perhaps for ever. Closing it also rolls back.
            drop(pooled.detach());
        } else if self.in_transaction {
            let mut db = Self {
                pooled: Some(pooled),
                limit: STATEMENT_LIMIT,
                in_transaction: false,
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
