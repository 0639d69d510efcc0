//! Reads the database itself, since clients cannot see what a reset or a rewind has hidden.

use serde_json::Value;
use sqlx::{PgConnection, Row, postgres::PgRow};

use super::cluster::{PLANNER, VISITOR};
use super::record::{Entry, File, Run, Session};

pub async fn is_idle(database: &mut PgConnection) -> bool {
    let open = sqlx::query("SELECT 1 FROM runs WHERE state <> 'ended' LIMIT 1");
    open.fetch_optional(database).await.unwrap().is_none()
}

pub async fn runs(database: &mut PgConnection) -> Vec<Run> {
    let select = "SELECT runs.*, key, row_number() OVER (ORDER BY accepted_at, runs.id) AS place
                  FROM runs JOIN sessions ON sessions.id = runs.session WHERE kind = 'turn' AND runs.tenant <> ALL($1) ORDER BY place";
    let rows = sqlx::query(select)
        .bind([PLANNER, VISITOR])
        .fetch_all(database)
        .await
        .unwrap();
    let runs = rows.iter().map(|row| {
        let ending = json(row, "ending");
        let outcome = &ending["outcome"];
        Run {
            id: row.get("run_id"),
            session: session(row),
            place: row.get("place"),
            input_entry: row.get("entry_id"),
            resumes: row.get("resumes"),
            accepted: row.get("accepted_at"),
            started: row.get("started_at"),
            ended: row.get("ended_at"),
            state: text(&outcome["state"]),
            cause: text(&outcome["cause"]) + &text(&outcome["message"]),
            answers: list(&ending["answers"]).map(text).collect(),
        }
    });
    runs.collect()
}

/// Each comes after its parent.
pub async fn entries(database: &mut PgConnection) -> Vec<Entry> {
    let select =
        "SELECT entries.*, tenant, key FROM entries JOIN sessions ON sessions.id = entries.session
                  WHERE tenant <> ALL($1) ORDER BY entries.depth";
    let rows = sqlx::query(select)
        .bind([PLANNER, VISITOR])
        .fetch_all(database)
        .await
        .unwrap();
    let entries = rows.iter().map(|row| {
        let body = json(row, "body");
        let (content, reply) = (&body["content"], &body["content"]["reply"]);
        let said = text(&content["text"]) + &text(&reply["text"]);
        let is_input = matches!(content["type"].as_str(), Some("user" | "system" | "note"));
        let is_whole = matches!(reply["stopReason"].as_str(), Some("stop" | "toolUse"));
        let number = said.split([' ', '#']).nth(2).filter(|_| is_whole);
        Entry {
            id: row.get("id"),
            session: session(row),
            parent: row.get("parent_id"),
            active: row.get::<i64, _>("active") == 1,
            at: body["timestamp"].as_i64().unwrap(),
            run: body["runId"].as_str().map(Into::into),
            input: said.rsplit(' ').next().filter(|_| is_input).map(Into::into),
            model_call: number.and_then(|it| it.parse().ok()),
            tool_calls: list(&reply["toolCalls"])
                .map(|it| text(&it["id"]))
                .collect(),
            succeeded: content["callId"]
                .as_str()
                // Without the database a command succeeds, and the model is told that its file is not saved.
                .filter(|_| {
                    content["isError"] != true && !content.to_string().contains("[Not saved")
                })
                .map(Into::into),
            text: said,
        }
    });
    entries.collect()
}

pub async fn files(database: &mut PgConnection) -> Vec<File> {
    let select = "SELECT tenant, path, (SELECT convert_from(content, 'UTF8') FROM blob_chunks WHERE blob_chunks.blob = workspace_files.blob) AS text
                  FROM workspace_files";
    let rows = sqlx::query(select).fetch_all(database).await.unwrap();
    let files = rows.iter().map(|row| File {
        tenant: row.get("tenant"),
        path: row.get("path"),
        text: row.get::<Option<String>, _>("text").unwrap_or_default(),
    });
    files.collect()
}

fn session(row: &PgRow) -> Session {
    Session {
        tenant: row.get("tenant"),
        key: row.get("key"),
    }
}

fn json(row: &PgRow, column: &str) -> Value {
    let text: Option<&str> = row.get(column);
    serde_json::from_str(text.unwrap_or("null")).unwrap()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
