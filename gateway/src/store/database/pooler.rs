//! Telling a pooler in transaction mode from Postgres itself.

use sqlx::{AnyConnection, Executor, Row};

/// Other clients' traffic can hide a pooler in one round, but hardly in all.
const ROUNDS: usize = 4;

/// Whether the two connections share server processes, or one of them moves between several. A
/// statement that one of them prepares might then be run by another client.
pub async fn shares_servers(
    first: &mut AnyConnection,
    second: &mut AnyConnection,
) -> sqlx::Result<bool> {
    let own = [server_of(first).await?, server_of(second).await?];
    if own[0] == own[1] {
        return Ok(true);
    }
    for _ in 0..ROUNDS {
        // Twice in a row, since a pooler may hand out two servers in turn.
        let seen = [
            server_of(first).await?,
            server_of(first).await?,
            server_of(second).await?,
        ];
        if seen != [own[0], own[0], own[1]] {
            return Ok(true);
        }
    }
    Ok(false)
}

/// It prepares no statement.
async fn server_of(connection: &mut AnyConnection) -> sqlx::Result<i32> {
    let rows = connection.fetch_all("SELECT pg_backend_pid()").await?;
    rows.first().ok_or(sqlx::Error::RowNotFound)?.try_get(0)
}
