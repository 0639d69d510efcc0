//! Replies that are still streaming, saved piece by piece so that a long one is written once.

use sqlx::{AssertSqlSafe, Row};

use crate::domain::{SavedDraft, Tenant};
use crate::store::{Result, Store};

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
        let mut db = self.for_pod().write_in_one_statement().await?;
        while !pieces.is_empty() {
            let (batch, rest) = pieces.split_at(MAX_ROWS_PER_INSERT.min(1 << pieces.len().ilog2()));
            pieces = rest;
            let rows = (0..batch.len()).map(|row| {
                let columns = [1, 2, 3, 4, 5].map(|column| format!("${}", row * 5 + column));
                format!("({})", columns.join(", "))
            });
            let sql = format!(
                "INSERT INTO drafts (run, draft, start, entry_id, piece) VALUES {}
                 ON CONFLICT (run, draft, start) DO UPDATE SET piece = excluded.piece",
                rows.collect::<Vec<_>>().join(", ")
            );
            let mut insert = sqlx::query(AssertSqlSafe(sql));
            for piece in batch {
                insert = insert.bind(piece.run).bind(piece.draft);
                insert = insert.bind(piece.start as i64).bind(&*piece.entry_id);
                insert = insert.bind(piece.text.as_bytes());
            }
            db.execute(insert).await?;
        }
        db.commit().await
    }

    pub async fn draft(&self, tenant: &Tenant, run: i64) -> Result<Option<SavedDraft>> {
        let select = sqlx::query(
            "SELECT entry_id, piece FROM drafts
            WHERE run = $1 AND draft = (SELECT MAX(draft) FROM drafts WHERE run = $1) ORDER BY start",
        );
        let rows = self.for_commit(tenant).rows(select.bind(run)).await?;
        let Some(first) = rows.first() else {
            return Ok(None);
        };
        let pieces = rows
            .iter()
            .map(|row| Ok(String::from_utf8_lossy(row.try_get("piece")?)));
        Ok(Some(SavedDraft {
            entry_id: first.try_get("entry_id")?,
            text: pieces.collect::<Result<_>>()?,
        }))
    }
}
