//! Listing, editing and following sessions.

use claw_protocol::{ErrorShape, Scope};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_128;

use super::attachments::{self, AttachmentParams};
use super::params::{Id, Int, Key, Prose, Text, Thinking, nullable};
use super::views::session_entry;
use super::{Answer, Call, ok};
use crate::clock;
use crate::cluster::Topic;
use crate::run::{Message, Patch};
use crate::store::{RunOptions, SendPolicy, SessionFilter, SessionKey};
use crate::transcript::new_id;

const DEFAULT_LIST_LIMIT: i64 = 100;
const MAX_LIST_LIMIT: i64 = 1000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct KeyParams {
    key: Key,
    agent_id: Option<Id>,
}

impl KeyParams {
    pub(super) fn read(call: Call<'_>, unused: &str) -> Result<SessionKey, ErrorShape> {
        let params: Self = call.params(unused)?;
        call.key(&params.key, &params.agent_id)
    }
}

pub async fn list(call: Call<'_>) -> Answer {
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
    struct Params {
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
    let params: Params = call.params(
        "requireLastInteraction sortBy includeGlobal includeUnknown configuredAgentsOnly includeDerivedTitles includeLastMessage \
         includeActivitySummary excludeSubagents excludeCron excludeSystem workspaceDir creatorId ownerId ownerFirst involvingMe \
         involvingProfileId profileRelation includePeople",
    )?;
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
        "defaults": call.api.defaults(&agent.id),
        "sessions": sessions.iter().map(|session| call.api.session_info(&session.key, Some(session))).collect::<Value>(),
    }))
}

pub async fn describe(call: Call<'_>) -> Answer {
    let key = KeyParams::read(call, "includeDerivedTitles includeLastMessage")?;
    let session = call.runner.store.session(&key).await?;
    ok(json!({"session": session.map(|session| call.api.session_info(&key, Some(&session)))}))
}

pub async fn create(call: Call<'_>) -> Answer {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        key: Option<Key>,
        agent_id: Option<Id>,
        idempotency_key: Option<Id>,
        label: Option<Key>,
        model: Option<Id>,
        thinking_level: Option<Thinking>,
        #[serde(alias = "task")]
        message: Option<Prose>,
        attachments: Option<Vec<AttachmentParams>>,
        fork: Option<bool>,
        incognito: Option<bool>,
    }
    let params: Params = call.params(
        "displayName category contextWindow fastMode permissionMode toolOverrides visibility catalogId parentSessionKey spawnDepth \
         forkFrom emitCommandHooks succeedsParent projectId projectGitUrl worktree worktreeBaseRef worktreeName execNode cwd \
         titleSource agentRuntime timeoutMs mentions repository worktreeSource",
    )?;
    // Passing over either would give the user something other than what they think they have.
    if params.fork == Some(true) || params.incognito == Some(true) {
        return Err(call
            .invalid("incognito sessions are not supported, and a fork is made by sessions.fork")
            .into());
    }
    let uploads = attachments::decode(params.attachments.unwrap_or_default())?;
    let run_id = params.idempotency_key.map_or_else(new_id, String::from);
    // A repeated request arrives at the same key.
    let spelling = params.key.map_or_else(
        || uuid::Uuid::from_u128(xxh3_128(run_id.as_bytes())).to_string(),
        String::from,
    );
    let key = call.writable_key(&spelling, &params.agent_id)?;
    let patch = Patch {
        label: params.label.map(|label| Some(label.trim().to_owned())),
        model: model_reference(call, params.model)?.map(Some),
        thinking_level: params.thinking_level.map(|Thinking(level)| Some(level)),
        ..Patch::default()
    };
    let session = call.runner.patch(&key, patch, "create").await?;
    let mut result = json!({"ok": true, "key": key.as_str(), "sessionId": session.session_id, "entry": session_entry(&session)});

    let text = params.message.map(String::from).unwrap_or_default();
    if !text.trim().is_empty() || !uploads.is_empty() {
        let message = Message {
            uploads,
            ..Message::plain(key, run_id.clone(), text, RunOptions::default())
        };
        let sent = call.runner.send(call.caller, message).await;
        result["runStarted"] = sent.is_ok().into();
        match sent {
            Ok(_) => result["runId"] = run_id.into(),
            Err(error) => result["runError"] = json!(error),
        }
    }
    ok(result)
}

pub async fn patch(call: Call<'_>) -> Answer {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        key: Key,
        agent_id: Option<Id>,
        expected_session_id: Option<Id>,
        #[serde(default, deserialize_with = "nullable")]
        label: Option<Option<Key>>,
        #[serde(default, deserialize_with = "nullable")]
        model: Option<Option<Id>>,
        #[serde(default, deserialize_with = "nullable")]
        thinking_level: Option<Option<Thinking>>,
        #[serde(default, deserialize_with = "nullable")]
        verbose_level: Option<Option<Text<1, 16>>>,
        #[serde(default, deserialize_with = "nullable")]
        send_policy: Option<Option<SendPolicy>>,
        archived: Option<bool>,
        pinned: Option<bool>,
    }
    let params: Params = call.params(
        "expectedLifecycleRevision expectedPermissionMode expectedToolOverrides expectedMarkedUnreadAt icon color category boardFace \
         statusNote attention ttlMinutes unread contextWindow fastMode toolOverrides traceLevel reasoningLevel responseUsage \
         elevatedLevel execHost execSecurity execAsk execNode permissionMode completionOwnerSessionKey inheritedToolPolicyVersion \
         inheritedToolAllow inheritedToolDeny groupActivation expectedSandboxMode expectedNativeRuntimeConsent autoLabel \
         boardPresentation sandboxMode nativeRuntimeConsent agentRuntime",
    )?;
    if params.verbose_level.is_some() || params.send_policy.is_some() {
        call.caller.require(Scope::Admin)?;
    }
    let key = call.writable_key(&params.key, &params.agent_id)?;
    let patch = Patch {
        expected_session_id: params.expected_session_id.map(String::from),
        label: params
            .label
            .map(|label| label.map(|label| label.trim().to_owned())),
        model: params
            .model
            .map(|model| model_reference(call, model))
            .transpose()?,
        thinking_level: params
            .thinking_level
            .map(|level| level.map(|Thinking(level)| level)),
        verbose_level: params.verbose_level.map(|level| level.map(String::from)),
        send_policy: params.send_policy,
        archived: params.archived,
        pinned: params.pinned,
    };
    let session = call.runner.patch(&key, patch, "patch").await?;
    let model = call.runner.agents.model_of(&session);
    let resolved = json!({"modelProvider": model.provider, "model": model.id});
    ok(
        json!({"ok": true, "key": key.as_str(), "entry": session_entry(&session), "resolved": resolved}),
    )
}

fn model_reference(call: Call<'_>, asked: Option<Id>) -> Result<Option<String>, ErrorShape> {
    let Some(asked) = asked else { return Ok(None) };
    let model = call.runner.agents.models.find(asked.trim());
    let model = model.ok_or_else(|| {
        ErrorShape::invalid(format!(
            "unknown model {:?}: models.list has the choices",
            &*asked
        ))
    })?;
    Ok(Some(model.reference()))
}

pub async fn reset(call: Call<'_>) -> Answer {
    let key = KeyParams::read(call, "reason expectedSessionId")?;
    call.api.agent(key.agent_id())?;
    let session = call.runner.reset(call.caller, &key).await?;
    ok(json!({"ok": true, "key": key.as_str(), "entry": session_entry(&session)}))
}

pub async fn delete(call: Call<'_>) -> Answer {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        key: Key,
        agent_id: Option<Id>,
        expected_session_id: Option<Id>,
    }
    let params: Params = call.params("archivedOnly deleteTranscript expectedLifecycleRevision expectedSessionUpdatedAt emitLifecycleHooks")?;
    let key = call.key(&params.key, &params.agent_id)?;
    if key == call.key("main", &None)? {
        return Err(
            ErrorShape::invalid("the main session cannot be deleted: reset it instead").into(),
        );
    }
    let deleted = call
        .runner
        .delete(
            call.caller,
            &key,
            is_archived_only(call.params),
            params.expected_session_id.as_deref(),
        )
        .await?;
    ok(json!({"ok": true, "key": key.as_str(), "deleted": deleted, "archived": []}))
}

/// Such a delete needs only the write scope.
pub(super) fn is_archived_only(params: &str) -> bool {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Flag {
        archived_only: bool,
    }
    super::parse(params, |_| true).is_ok_and(|flag: Flag| flag.archived_only)
}

pub async fn subscribe(call: Call<'_>) -> Answer {
    call.peer
        .follow(Topic::Commits(call.caller.tenant.clone()))
        .await?;
    ok(json!({"subscribed": true}))
}

pub async fn follow(call: Call<'_>) -> Answer {
    let key = KeyParams::read(call, "includeApprovals")?;
    call.peer.follow(Topic::Session(key.clone())).await?;
    ok(json!({"subscribed": true, "key": key.as_str()}))
}

pub async fn unfollow(call: Call<'_>) -> Answer {
    let key = KeyParams::read(call, "")?;
    call.peer.unfollow(&Topic::Session(key.clone()));
    ok(json!({"subscribed": false, "key": key.as_str()}))
}
