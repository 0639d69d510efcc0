//! Replies that are still streaming, saved piece by piece so that a long one is written once.

use sqlx::{AssertSqlSafe, Row};

use super::connection::Connection;
use super::{Locked, Result, Store};

/// Statements insert a power of two of rows, up to this, so that few need preparing.
const MAX_ROWS_PER_INSERT: usize = 128;

#[derive(Clone, Debug)]
pub struct DraftPiece {
    pub run: i64,
    /// Rises with each model call and each attempt of the run.
    pub draft: i64,
    /// The entry that the reply becomes.
    pub entry_id: String,
    /// Where `text` starts in the raw reply, in bytes.
    pub start: usize,
    pub text: String,
}

impl Store {
    pub async fn save_drafts(&self, mut pieces: &[DraftPiece]) -> Result<()> {
        let mut db = self.write().await?;
        while !pieces.is_empty() {
            let (batch, rest) = pieces.split_at(MAX_ROWS_PER_INSERT.min(1 << pieces.len().ilog2()));
            pieces = rest;
            let rows = (0..batch.len()).map(|row| {
                let columns: Vec<_> = (1..=5)
                    .map(|column| format!("${}", row * 5 + column))
                    .collect();
                format!("({})", columns.join(", "))
            });
            let sql = format!(
                "INSERT INTO drafts (run, draft, start, entry_id, piece) VALUES {}
                 ON CONFLICT (run, draft, start) DO UPDATE SET piece = excluded.piece",
                rows.collect::<Vec<_>>().join(", ")
            );
            let insert = batch
                .iter()
                .fold(sqlx::query(AssertSqlSafe(sql)), |insert, piece| {
                    let placed = insert
                        .bind(piece.run)
                        .bind(piece.draft)
                        .bind(piece.start as i64);
                    placed
                        .bind(piece.entry_id.as_str())
                        .bind(piece.text.as_bytes())
                });
            db.execute(insert).await?;
        }
        db.commit().await
    }

    /// The entry id and raw text of a run's newest saved draft.
    pub async fn draft(&self, run: i64) -> Result<Option<(String, String)>> {
        read(&mut self.read().await?, run).await
    }
}

impl Locked {
    /// See [`Store::draft`].
    pub async fn draft(&mut self, run: i64) -> Result<Option<(String, String)>> {
        read(&mut self.db, run).await
    }
}

async fn read(db: &mut Connection, run: i64) -> Result<Option<(String, String)>> {
    let select = sqlx::query(
        "SELECT entry_id, piece FROM drafts
         WHERE run = $1 AND draft = (SELECT MAX(draft) FROM drafts WHERE run = $1) ORDER BY start",
    );
    let rows = db.rows(select.bind(run)).await?;
    let Some(first) = rows.first() else {
        return Ok(None);
    };
    let pieces = rows
        .iter()
        .map(|row| Ok(String::from_utf8_lossy(row.try_get("piece")?)));
    Ok(Some((
        first.try_get("entry_id")?,
        pieces.collect::<Result<_>>()?,
    )))
}

pub(super) async fn prune(db: &mut Connection) -> Result<()> {
    let delete = "DELETE FROM drafts WHERE NOT EXISTS (SELECT 1 FROM runs WHERE id = drafts.run AND state <> 'ended')";
    db.execute(sqlx::query(delete)).await.map(drop)
}
