//! Messages from Slack that are acknowledged and wait to be handled, and the lease of the pod that handles them.

use sqlx::Row;

use crate::domain::SlackEvent;
use crate::store::{Result, Store};

const MAX_WAITING_PER_SENDER: i64 = 100;

impl Store {
    /// Takes or renews the lease, unless another pod has it. Returns the pod that has it now.
    pub async fn claim_slack(&self, pod: &str, lease_ms: i64) -> Result<String> {
        let update = sqlx::query(
            "UPDATE slack_lease SET pod = $1, expires_at = (SELECT now_ms FROM clock) + $2
             WHERE pod = $1 OR expires_at < (SELECT now_ms FROM clock)",
        );
        let mut db = self.for_pod().write_in_one_statement().await?;
        let holder = match db.execute(update.bind(pod).bind(lease_ms)).await? {
            0 => (db
                .only_row(sqlx::query("SELECT pod FROM slack_lease"))
                .await?)
                .try_get(0)?,
            _ => pod.to_owned(),
        };
        db.commit().await.map(|()| holder)
    }

    /// Returns false for a repeat, for a sender with too many waiting, and with `needs_conversation`
    /// for a conversation that has not begun.
    pub async fn add_slack_event(
        &self,
        event: &SlackEvent,
        needs_conversation: bool,
    ) -> Result<bool> {
        let insert = sqlx::query(
            "INSERT INTO slack_events (channel, ts, conversation, sender, at, message)
             SELECT $1, $2, $3, $4, $5, $6
             WHERE (SELECT COUNT(*) FROM slack_events WHERE message IS NOT NULL AND sender = $4) < $7
                AND ($8 = 0 OR EXISTS (SELECT 1 FROM slack_conversations WHERE conversation = $3)
                    OR EXISTS (SELECT 1 FROM slack_events WHERE message IS NOT NULL AND conversation = $3))
             ON CONFLICT DO NOTHING",
        )
        .bind(event.channel.as_str())
        .bind(event.ts.as_str())
        .bind(event.conversation.as_str())
        .bind(event.sender.as_str())
        .bind(event.at)
        .bind(event.message.as_str())
        .bind(MAX_WAITING_PER_SENDER)
        .bind(i64::from(needs_conversation));
        let mut db = self.for_slack().write_in_one_statement().await?;
        let added = db.execute(insert).await?;
        db.commit().await.map(|()| added > 0)
    }

    /// The conversations with a waiting event, those that have waited longest first.
    pub async fn waiting_slack_conversations(&self) -> Result<Vec<String>> {
        let select = sqlx::query(
            "SELECT conversation FROM slack_events WHERE message IS NOT NULL
             GROUP BY conversation ORDER BY MIN(at) LIMIT 1000",
        );
        let rows = self.for_pod().rows(select).await?;
        rows.iter().map(|row| Ok(row.try_get(0)?)).collect()
    }

    pub async fn next_slack_event(&self, conversation: &str) -> Result<Option<SlackEvent>> {
        let select = sqlx::query(
            "SELECT channel, ts, sender, at, message FROM slack_events
             WHERE message IS NOT NULL AND conversation = $1 ORDER BY ts LIMIT 1",
        );
        let Some(row) = self.for_slack().row(select.bind(conversation)).await? else {
            return Ok(None);
        };
        Ok(Some(SlackEvent {
            channel: row.try_get("channel")?,
            ts: row.try_get("ts")?,
            conversation: conversation.to_owned(),
            sender: row.try_get("sender")?,
            at: row.try_get("at")?,
            message: row.try_get("message")?,
        }))
    }

    pub async fn close_slack_event(&self, event: &SlackEvent) -> Result<()> {
        let update =
            sqlx::query("UPDATE slack_events SET message = NULL WHERE channel = $1 AND ts = $2");
        let update = update.bind(event.channel.as_str()).bind(event.ts.as_str());
        self.for_slack().execute(update).await
    }
}
