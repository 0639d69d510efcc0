//! Searching what was said.

use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};

use super::params::{Id, Int, Text};
use super::{Answer, Call, ok};
use crate::store::{Due, Hit};
use crate::transcript::terms::{self, Wanted};

const DEFAULT_LIMIT: i64 = 25;
/// A search first indexes what is new in its tenant, but does not wait out a backlog.
const INDEXING_PATIENCE: Duration = Duration::from_millis(300);

pub async fn search(call: Call<'_>) -> Answer {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        query: Text<1, 4096>,
        agent_id: Option<Id>,
        limit: Option<Int<1, 100>>,
    }
    let params: Params = call.params("scope")?;
    let agent = params
        .agent_id
        .map(|id| call.api.agent(Some(&id)))
        .transpose()?;
    let limit = params.limit.map_or(DEFAULT_LIMIT, |Int(limit)| limit);
    let wanted = terms::of_query(&params.query);
    if wanted.is_empty() {
        return ok(json!({"results": [], "sessions": [], "indexing": false, "truncated": false}));
    }

    let (store, tenant) = (&call.runner.store, &call.caller.tenant);
    let (began, mut is_indexing) = (Instant::now(), true);
    while is_indexing && began.elapsed() < INDEXING_PATIENCE {
        is_indexing = store.index_batch(Due::Of(tenant)).await?;
    }
    let agent = agent.map(|agent| agent.id.as_str());
    let mut hits = store.search(tenant, agent, &wanted, limit + 1).await?;
    let is_truncated = hits.len() as i64 > limit;
    hits.truncate(limit as usize);

    let mut sessions: Vec<Value> = Vec::new();
    for Hit { session, .. } in &hits {
        if sessions
            .iter()
            .all(|listed| listed["key"] != session.key.as_str())
        {
            sessions.push(call.api.session_info(&session.key, Some(session)));
        }
    }
    let describing = tokio::task::spawn_blocking(move || {
        Vec::from_iter(hits.iter().filter_map(|hit| result(hit, &wanted)))
    });
    let results = describing.await.unwrap_or_default();
    ok(
        json!({"results": results, "sessions": sessions, "indexing": is_indexing, "truncated": is_truncated}),
    )
}

fn result(Hit { session, message }: &Hit, wanted: &[Wanted]) -> Option<Value> {
    let message = message.as_ref()?.placed()?;
    let snippet = terms::snippet(&message.shown.text, wanted);
    let matches = terms::matches(&snippet, wanted)
        .into_iter()
        .map(|it| [it.start, it.end]);
    Some(json!({
        "sessionKey": session.key.as_str(),
        "sessionId": session.session_id,
        "messageId": message.id,
        "role": message.shown.role,
        "timestamp": message.shown.timestamp(),
        "matches": matches.collect::<Vec<_>>(),
        "snippet": snippet,
        "score": 1,
    }))
}
