//! Creating and editing sessions.

use claw_protocol::{ErrorShape, Scope};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_128;

use super::attachments::{self, AttachmentParams};
use super::params::{Id, Key, Prose, Text, Thinking};
use super::views::session_entry;
use super::{Answer, Call, ok};
use crate::json::nullable;
use crate::run::{Message, Patch};
use crate::store::{RunOptions, SendPolicy, SessionKey};
use crate::transcript::new_id;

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
    refuse_restrictions(call)?;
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
    let session = call
        .runner
        .patch(call.caller, &key, patch, "create")
        .await?;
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
    refuse_restrictions(call)?;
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
    let session = call.runner.patch(call.caller, &key, patch, "patch").await?;
    let model = call.runner.agents.model_of(&session);
    let resolved = json!({"modelProvider": model.provider, "model": model.id});
    ok(
        json!({"ok": true, "key": key.as_str(), "entry": session_entry(&session), "resolved": resolved}),
    )
}

/// A user who narrows a session's tools must not be told that it worked.
fn refuse_restrictions(call: Call<'_>) -> Result<(), ErrorShape> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Restrictions {
        permission_mode: Option<Id>,
        exec_security: Option<Id>,
        exec_ask: Option<Id>,
        tool_overrides: Option<serde_json::Map<String, Value>>,
        inherited_tool_allow: Option<IgnoredAny>,
        inherited_tool_deny: Option<IgnoredAny>,
    }
    let asked: Restrictions =
        super::parse(call.params, |_| true).map_err(|problem| call.invalid(&problem))?;
    let modes = [
        (asked.permission_mode, "full"),
        (asked.exec_security, "full"),
        (asked.exec_ask, "off"),
    ];
    let restricts = modes
        .iter()
        .any(|(mode, open)| mode.as_deref().is_some_and(|mode| mode != *open))
        || asked
            .tool_overrides
            .is_some_and(|overrides| !overrides.is_empty())
        || asked
            .inherited_tool_allow
            .or(asked.inherited_tool_deny)
            .is_some();
    if restricts {
        return Err(call.invalid("a session cannot restrict its tools: set them for its agent, in the gateway's configuration"));
    }
    Ok(())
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
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        key: Key,
        agent_id: Option<Id>,
        expected_session_id: Option<Id>,
    }
    let params: Params = call.params("reason")?;
    let key = call.key(&params.key, &params.agent_id)?;
    call.api.agent(key.agent_id())?;
    let session = call
        .runner
        .reset(call.caller, &key, params.expected_session_id.as_deref())
        .await?;
    ok(json!({"ok": true, "key": key.as_str(), "entry": session_entry(&session)}))
}

pub async fn delete(call: Call<'_>) -> Answer {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        key: Key,
        agent_id: Option<Id>,
        expected_session_id: Option<Id>,
        delete_transcript: Option<bool>,
    }
    let params: Params = call.params(
        "archivedOnly expectedLifecycleRevision expectedSessionUpdatedAt emitLifecycleHooks",
    )?;
    if params.delete_transcript == Some(false) {
        return Err(call
            .invalid("a transcript cannot outlive its session: archive the session instead")
            .into());
    }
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
