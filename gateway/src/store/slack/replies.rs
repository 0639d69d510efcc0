//! Which sessions stand for a place in Slack, and the replies that are owed there.

use sqlx::Row;
use sqlx::any::AnyRow;

use crate::domain::{Session, SessionKey, SlackPlace, SlackReply, Tenant};
use crate::store::database::JsonColumns;
use crate::store::sessions::key_from;
use crate::store::{Result, Store};
use crate::transcript::{Body, Content};

macro_rules! select_replies {
    ($rest:literal) => {
        concat!(
            "SELECT reply.id, reply.tenant, reply.key, run_id, channel, thread, user_id, at, progress, COALESCE(rev, 0) AS rev
             FROM slack_replies AS reply LEFT JOIN sessions ON sessions.tenant = reply.tenant AND sessions.key = reply.key
             WHERE progress IS NOT NULL ",
            $rest
        )
    };
}

impl Store {
    /// Records that the session stands for `conversation`, which is at `home`, and that the run's reply is owed in `thread`.
    pub async fn join_slack_conversation(
        &self,
        (key, run_id): (&SessionKey, &str),
        (conversation, home): (&str, &SlackPlace),
        thread: Option<&str>,
        user_id: Option<&str>,
    ) -> Result<()> {
        let upsert = sqlx::query(
            "INSERT INTO slack_conversations (tenant, key, conversation, channel, thread, user_id, at)
             SELECT $1, $2, $3, $4, $5, $6, now_ms FROM clock WHERE TRUE
             ON CONFLICT (tenant, key) DO UPDATE SET conversation = $3, channel = $4, user_id = $6, at = excluded.at",
        );
        let insert = sqlx::query(
            "INSERT INTO slack_replies (tenant, key, run_id, channel, thread, user_id, at, progress)
             SELECT $1, $2, $3, $4, $5, $6, now_ms, '{}' FROM clock WHERE TRUE ON CONFLICT DO NOTHING",
        );
        let mut db = self.for_commit(&key.tenant).write().await?;
        for (write, name, thread) in [
            (upsert, conversation, home.thread.as_deref()),
            (insert, run_id, thread),
        ] {
            let write = write
                .bind(key.tenant.as_str())
                .bind(key.as_str())
                .bind(name);
            db.execute(write.bind(home.channel.as_str()).bind(thread).bind(user_id))
                .await?;
        }
        db.commit().await
    }

    pub async fn slack_conversation(&self, conversation: &str) -> Result<Option<SessionKey>> {
        let select = sqlx::query(
            "SELECT tenant, key FROM slack_conversations WHERE conversation = $1 LIMIT 1",
        );
        let row = self.for_slack().row(select.bind(conversation)).await?;
        row.as_ref().map(key_from).transpose()
    }

    /// Does nothing unless the session stands for a place in Slack. A repeat counts only until the run has been sent.
    pub async fn reply_in_slack(&self, key: &SessionKey, run_id: &str) -> Result<()> {
        if !key.name().starts_with("slack:") {
            return Ok(());
        }
        let touch = sqlx::query(
            "UPDATE slack_conversations SET at = (SELECT now_ms FROM clock) WHERE tenant = $1 AND key = $2",
        );
        let insert = sqlx::query(
            "INSERT INTO slack_replies (tenant, key, run_id, channel, thread, user_id, at, progress)
             SELECT tenant, key, $3, channel, thread, user_id, at, '{}' FROM slack_conversations
             WHERE tenant = $1 AND key = $2
             ON CONFLICT (tenant, key, run_id) DO UPDATE SET at = excluded.at, progress = '{}' WHERE NOT EXISTS (
                SELECT 1 FROM runs JOIN sessions ON sessions.id = runs.session
                WHERE sessions.tenant = $1 AND sessions.key = $2 AND runs.run_id = $3)",
        );
        let (tenant, name) = (key.tenant.as_str(), key.as_str());
        let mut db = self.for_commit(&key.tenant).write().await?;
        db.execute(touch.bind(tenant).bind(name)).await?;
        db.execute(insert.bind(tenant).bind(name).bind(run_id))
            .await?;
        db.commit().await
    }

    /// Oldest first.
    pub async fn owed_slack_replies(&self) -> Result<Vec<SlackReply>> {
        let select = sqlx::query(select_replies!("ORDER BY reply.id LIMIT 10000"));
        self.for_pod()
            .rows(select)
            .await?
            .iter()
            .map(reply_from)
            .collect()
    }

    pub async fn owed_slack_reply(&self, id: i64) -> Result<Option<SlackReply>> {
        let select = sqlx::query(select_replies!("AND reply.id = $1"));
        let row = self.for_slack().row(select.bind(id)).await?;
        row.as_ref().map(reply_from).transpose()
    }

    /// Without `progress`, nothing more is owed. Returns false if `pod` has lost the lease, or the reply is no longer owed.
    pub async fn save_slack_reply(
        &self,
        pod: &str,
        reply: &SlackReply,
        progress: Option<&str>,
    ) -> Result<bool> {
        let update = sqlx::query(
            "UPDATE slack_replies SET progress = $3 WHERE id = $2 AND progress IS NOT NULL
                AND EXISTS (SELECT 1 FROM slack_lease, clock WHERE pod = $1 AND expires_at > now_ms)",
        );
        let mut db = self
            .for_commit(&reply.key.tenant)
            .write_in_one_statement()
            .await?;
        let saved = db
            .execute(update.bind(pod).bind(reply.id).bind(progress))
            .await?;
        db.commit().await.map(|()| saved > 0)
    }

    /// The first of what a run's `message` tool has sent after the entry `after`, each with its entry's id.
    pub async fn sent_messages(
        &self,
        session: &Session,
        run_id: &str,
        after: &str,
    ) -> Result<Vec<(String, Body)>> {
        let select = sqlx::query(
            r#"SELECT id, body FROM entries WHERE session = $1 AND active = 1
                AND depth > (SELECT depth FROM entries WHERE session = $1 AND id = $2)
                AND body LIKE '%"type":"sent"%' ORDER BY depth LIMIT 100"#,
        );
        let select = select.bind(session.row).bind(after);
        let mut sent = Vec::new();
        for row in self.for_reading(&session.key.tenant).rows(select).await? {
            let body: Body = row.json("body")?;
            if matches!(body.content, Content::Sent { .. })
                && body.run_id.as_deref() == Some(run_id)
            {
                sent.push((row.try_get("id")?, body));
            }
        }
        Ok(sent)
    }
}

fn reply_from(row: &AnyRow) -> Result<SlackReply> {
    let tenant = Tenant::new(&row.try_get::<String, _>("tenant")?);
    Ok(SlackReply {
        id: row.try_get("id")?,
        key: SessionKey::new(tenant, &row.try_get::<String, _>("key")?),
        run_id: row.try_get("run_id")?,
        place: SlackPlace {
            channel: row.try_get("channel")?,
            thread: row.try_get("thread")?,
        },
        user_id: row.try_get("user_id")?,
        at: row.try_get("at")?,
        progress: row.try_get("progress")?,
        session_rev: row.try_get("rev")?,
    })
}
