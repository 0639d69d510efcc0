//! Finding sessions: by page, by key, by what a link names, and by what was said in them.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::Deserialize;

use super::declaration::{Any, Call, Either, Id, Int, Key, Payload, Text};
use super::views::{SessionInfo, defaults};
use crate::clock;
use crate::domain::{Error, Result, Session};
use crate::service::{Hit, SessionFilter};
use crate::transcript::terms::{self, Wanted};

const DEFAULT_LIST_LIMIT: i64 = 100;
const MAX_LIST_LIMIT: i64 = 1000;
const MAX_CANDIDATES: i64 = 10;
const DEFAULT_SEARCH_LIMIT: usize = 25;

params! {
    struct ListParams {
        limit: Option<Int<1>>,
        offset: Option<Int<0>>,
        agent_id: Option<Id>,
        label: Option<Key>,
        search: Option<Text<0, 1024>>,
        active_minutes: Option<Int<1, 1_000_000_000>>,
        archived: Option<Archived>,
        pinned: Option<bool>,
        active_only: Option<bool>,
        spawned_by: Option<Any>,
        project_id: Option<Any>,
        group: Option<Text<0, 512>>,
        has_board: Option<bool>,
        board_face: Option<Id>,
    }
    ignores "requireLastInteraction sortBy includeGlobal includeUnknown configuredAgentsOnly includeDerivedTitles \
        includeLastMessage includeActivitySummary excludeSubagents excludeCron excludeSystem workspaceDir creatorId \
        ownerId ownerFirst involvingMe involvingProfileId profileRelation includePeople rowMode source \
        ifRowsRevision includeMessageBodies"

    struct DescribeParams(key: Key) {}
    ignores "includeDerivedTitles includeLastMessage"

    struct ResolveParams(key: Option<Key>) {
        reference: Option<Reference>,
        label: Option<Key>,
        short_id: Option<Text<8, 32>>,
        allow_missing: Option<bool>,
    }
    ignores "sessionId slugHint spawnedBy includeGlobal includeUnknown"

    struct SearchParams {
        query: Text<1, 4096>,
        agent_id: Option<Id>,
        limit: Option<Int<1, 100>>,
    }
    ignores "scope"
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "true, false or \"all\"")]
enum Archived {
    Only(bool),
    All(All),
}

#[derive(Deserialize, JsonSchema)]
enum All {
    #[serde(rename = "all")]
    All,
}

#[derive(Deserialize, JsonSchema)]
struct Reference {
    key: Key,
}

pub async fn list(call: Call<'_>, params: ListParams) -> Result<impl Payload> {
    let (service, settings) = (call.service, call.settings);
    let groups = &call.caller.groups;
    let agent = match params.agent_id.as_deref() {
        None => settings.agents.default_for(groups),
        id => settings.agent(id)?,
    };
    let filter = SessionFilter {
        agents: params.agent_id.map(|_| settings.key_parts_of(agent)),
        archived: match params.archived {
            None => Some(false),
            Some(Archived::Only(archived)) => Some(archived),
            Some(Archived::All(All::All)) => None,
        },
        label: params.label.map(Key::trimmed),
        search: params.search.map(Text::trimmed).filter(|it| !it.is_empty()),
        updated_since: params.active_minutes.map(|it| service.minutes_ago(it.0)),
        pinned: params.pinned,
        busy_only: params.active_only == Some(true),
        key_pattern: None,
    };
    let limit = params.limit.map_or(DEFAULT_LIST_LIMIT, |it| it.0);
    let limit = limit.min(MAX_LIST_LIMIT);
    let offset = params.offset.map_or(0, |it| it.0);
    // No session here has a parent, a project, a group or a board.
    let matches_none = params.spawned_by.is_some()
        || params.project_id.is_some()
        || params.group.is_some_and(|group| !group.is_empty())
        || params.has_board == Some(true)
        || params.board_face.is_some_and(|face| &*face != "chat");
    let (sessions, total) = match matches_none {
        true => (Vec::new(), 0),
        false => service.list(call.caller, &filter, limit, offset).await?,
    };
    let next_offset = offset + sessions.len() as i64;
    let has_more = next_offset < total && !sessions.is_empty();
    Ok(object! {
        ts: clock::now_ms(),
        count: sessions.len(),
        total_count: total,
        limit_applied: limit,
        offset,
        has_more,
        next_offset: has_more.then_some(next_offset),
        defaults: defaults(settings, agent, groups),
        sessions: Vec::from_iter(sessions.iter().map(|session| SessionInfo::of(settings, session, groups))),
    })
}

pub async fn describe(call: Call<'_>, params: DescribeParams) -> Result<impl Payload> {
    let key = call.key(&params)?;
    let session = call.service.session(call.caller, &key).await?;
    Ok(
        object! { session: session.map(|session| SessionInfo::of(call.settings, &session, &call.caller.groups)) },
    )
}

/// The Control UI needs this to open a page by its address.
pub async fn resolve(call: Call<'_>, mut params: ResolveParams) -> Result<impl Payload> {
    params.key = params.key.or(params.reference.take().map(|it| it.key));
    let mut filter = SessionFilter::default();
    match (&params.key, params.label.take(), &params.short_id) {
        (Some(_), None, None) => {}
        (None, Some(label), None) => filter.label = Some(label.trimmed()),
        (None, None, Some(id)) if id.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
            filter.key_pattern = Some(SessionFilter::uuid_pattern(id));
        }
        (None, None, Some(_)) => return Err(call.invalid("shortId: must be hexadecimal")),
        _ => return Err(call.invalid("give one of key, reference, label and shortId")),
    }
    let (service, caller) = (call.service, call.caller);
    let mut found = match call.optional_key(&params)? {
        Some(key) => Vec::from_iter(service.session(caller, &key).await?),
        None => service.list(caller, &filter, MAX_CANDIDATES, 0).await?.0,
    };
    let candidate = |session: Session| {
        object! {
            key: session.key.as_str().to_owned(),
            agent_id: &call.settings.agents.of(&session.key).id,
            ?display_name: session.label.or(session.details.title),
        }
    };
    match found.len() {
        0 if params.allow_missing != Some(true) => Err(Error::SessionNotFound),
        1 => Ok(Either::Left(
            object! { ok: true, ..candidate(found.remove(0)) },
        )),
        count => Ok(Either::Right(object! {
            ok: false,
            ?candidates: (count > 0).then(|| Vec::from_iter(found.into_iter().map(candidate))),
        })),
    }
}

pub async fn search(call: Call<'_>, params: SearchParams) -> Result<impl Payload> {
    let agent = params.agent_id.map(|id| call.settings.agent(Some(&id)));
    let (agent, wanted) = (agent.transpose()?, terms::of_query(&params.query));
    let limit = params.limit.map_or(DEFAULT_SEARCH_LIMIT, Int::size);
    let searching = call.service.search(call.caller, agent, &wanted, limit);
    let found = searching.await?;

    let mut seen = HashSet::new();
    let sessions = found.hits.iter().filter(|hit| seen.insert(hit.session.row));
    let sessions = Vec::from_iter(
        sessions.map(|hit| SessionInfo::of(call.settings, &hit.session, &call.caller.groups)),
    );
    let results = tokio::task::spawn_blocking(move || {
        Vec::from_iter(found.hits.iter().filter_map(|hit| snippet(hit, &wanted)))
    });
    Ok(object! {
        results: results.await.unwrap_or_default(),
        sessions,
        indexing: found.is_indexing,
        truncated: found.has_more,
    })
}

fn snippet(Hit { session, message }: &Hit, wanted: &[Wanted]) -> Option<impl Payload + use<>> {
    let message = message.as_ref()?.placed()?;
    let snippet = terms::snippet(&message.shown.text, wanted);
    let matches = terms::matches(&snippet, wanted).into_iter();
    Some(object! {
        session_key: session.key.as_str().to_owned(),
        session_id: session.session_id.clone(),
        message_id: message.id.to_owned(),
        role: message.shown.role.clone(),
        timestamp: message.shown.timestamp(),
        matches: Vec::from_iter(matches.map(|it| (it.start, it.end))),
        snippet,
        score: 1,
    })
}
