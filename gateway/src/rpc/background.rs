//! How a background command is doing.

use serde::Deserialize;
use serde_json::json;

use super::params::{Id, Key};
use super::{Answer, Call, ok, without_nulls};
use crate::store::{Outcome, RunKind};

pub async fn get(call: Call<'_>) -> Answer {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        session_key: Key,
        agent_id: Option<Id>,
        run_id: Id,
    }
    let params: Params = call.params("")?;
    let session = call
        .existing(&call.key(&params.session_key, &params.agent_id)?)
        .await?;
    let run = call.runner.store.find_run(&session, &params.run_id).await?;
    let Some(run) = run.filter(|run| run.kind == RunKind::Background) else {
        return ok(json!({"ok": false, "unavailableReason": "not_found"}));
    };
    let (run, output) = call.runner.background_output(&session.key, run).await?;
    let outcome = run.ending.map(|ending| ending.outcome);
    let error = match &outcome {
        Some(Outcome::Error { message, .. }) => Some(message),
        _ => None,
    };
    let state = outcome.as_ref().map_or("running", Outcome::state);
    ok(without_nulls(
        json!({"ok": true, "state": state, "errorMessage": error, "output": output}),
    ))
}
