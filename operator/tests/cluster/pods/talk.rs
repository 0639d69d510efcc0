//! Calls that are repeated after a retryable error. On a busy node, a pod may need longer to
//! open a database connection than a request waits for one.

use claw_tests::{Client, Run, has, new_session};
use serde_json::{Value, json};

use crate::support::{require, until};

pub async fn call(client: &Client, method: &str, params: Value) -> Value {
    until(async || {
        client
            .request(method, params.clone())
            .await
            .map_err(|refusal| {
                assert!(refusal.retryable, "{method} was refused: {refusal:?}");
                refusal.message
            })
    })
    .await
}

/// A whole turn in a new session, in which the model answers `text`.
pub async fn turn(client: &Client, text: &str) -> Run {
    let run = Run::answering(&new_session(), text);
    call(client, "chat.send", run.params.clone()).await;
    client.ends(&run, "final", text).await;
    run
}

/// Starts [`Run::hanging`], and waits for its first text.
pub async fn hang(client: &Client, session: &str) -> Run {
    let run = Run::hanging(session);
    call(client, "chat.send", run.params.clone()).await;
    client.sees(&run, "partial").await;
    run
}

pub async fn abort(client: &Client, run: &Run) {
    call(client, "chat.abort", json!({"runId": run.id})).await;
}

/// The history that `read` gives once nothing runs or waits in the session.
pub async fn once_idle(mut read: impl AsyncFnMut() -> Value) -> Value {
    let idle = json!({"sessionInfo": {"hasActiveRun": false}, "pendingInputs": {"total": 0}});
    until(async || {
        let history = read().await;
        require(has(&history, &idle), "the turn to end").map(|()| history)
    })
    .await
}

pub async fn history(client: &Client, session: &str) -> Value {
    once_idle(async || call(client, "chat.history", json!({"sessionKey": session})).await).await
}
