//! Pages of a tenant's sessions.

use claw_protocol::ErrorShape;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::params::{Id, Int, Key, Text};
use super::{Answer, Call, ok};
use crate::clock;
use crate::store::SessionFilter;

const DEFAULT_LIST_LIMIT: i64 = 100;
const MAX_LIST_LIMIT: i64 = 1000;

#[derive(Deserialize)]
#[serde(untagged, expecting = "true, false or \"all\"")]
enum Archived {
    Only(bool),
    All(All),
}

#[derive(Deserialize)]
enum All {
    #[serde(rename = "all")]
    All,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Params {
    limit: Option<Int<1>>,
    offset: Option<Int<0>>,
    agent_id: Option<Id>,
    label: Option<Key>,
    search: Option<Text<0, 1024>>,
    active_minutes: Option<Int<1, 1_000_000_000>>,
    archived: Option<Archived>,
    pinned: Option<bool>,
    active_only: Option<bool>,
    spawned_by: Option<IgnoredAny>,
    project_id: Option<IgnoredAny>,
    group: Option<Text<0, 512>>,
    has_board: Option<bool>,
    board_face: Option<Id>,
}

impl Params {
    pub fn read(call: Call<'_>) -> Result<Self, ErrorShape> {
        call.params(
            "requireLastInteraction sortBy includeGlobal includeUnknown configuredAgentsOnly includeDerivedTitles \
             includeLastMessage includeActivitySummary excludeSubagents excludeCron excludeSystem workspaceDir creatorId \
             ownerId ownerFirst involvingMe involvingProfileId profileRelation includePeople rowMode source \
             ifRowsRevision includeMessageBodies",
        )
    }
}

pub async fn list(call: Call<'_>) -> Answer {
    let params = Params::read(call)?;
    let agent = call.api.agent(params.agent_id.as_deref())?;
    let is_default = agent.id == call.runner.agents.default_agent().id;
    let filter = SessionFilter {
        // `global` has no agent in its key, and is the default agent's.
        agents: params.agent_id.map(|_| {
            [
                agent.id.clone(),
                if is_default {
                    String::new()
                } else {
                    agent.id.clone()
                },
            ]
        }),
        archived: match params.archived {
            None => Some(false),
            Some(Archived::Only(archived)) => Some(archived),
            Some(Archived::All(All::All)) => None,
        },
        label: params.label.map(|label| label.trim().to_owned()),
        search: params
            .search
            .map(|search| search.trim().to_owned())
            .filter(|search| !search.is_empty()),
        updated_since: params
            .active_minutes
            .map(|Int(minutes)| call.runner.membership.now_ms() - minutes * 60_000),
        pinned: params.pinned,
        busy_only: params.active_only == Some(true),
        key_pattern: None,
    };
    let limit = params
        .limit
        .map_or(DEFAULT_LIST_LIMIT, |Int(limit)| limit.min(MAX_LIST_LIMIT));
    let offset = params.offset.map_or(0, |Int(offset)| offset);
    // No session here has a parent, a project, a group or a board.
    let matches_none = params.spawned_by.is_some()
        || params.project_id.is_some()
        || params.group.is_some_and(|group| !group.is_empty())
        || params.has_board == Some(true)
        || params.board_face.is_some_and(|face| &*face != "chat");
    let (sessions, total) = if matches_none {
        (Vec::new(), 0)
    } else {
        call.runner
            .store
            .list_sessions(&call.caller.tenant, &filter, limit, offset)
            .await?
    };
    let next_offset =
        Some(offset + sessions.len() as i64).filter(|&next| next < total && !sessions.is_empty());
    ok(json!({
        "ts": clock::now_ms(),
        "count": sessions.len(),
        "totalCount": total,
        "limitApplied": limit,
        "offset": offset,
        "hasMore": next_offset.is_some(),
        "nextOffset": next_offset,
        "defaults": call.api.defaults(agent),
        "sessions": sessions.iter().map(|session| call.api.session_info(&session.key, Some(session))).collect::<Value>(),
    }))
}
