//! Creating, editing, resetting and deleting sessions.

use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_128;

use super::attachments::{self, AttachmentParams};
use super::declaration::{Any, Call, Id, Key, Payload, Prose, Refusal, Text, Thinking};
use super::views::changed;
use crate::domain::commands::Patch;
use crate::domain::{Message, Permission, Result, RunOptions, SendPolicy};
use crate::json::nullable;
use crate::transcript::new_id;

/// A user who narrows a session's tools must not be told that it worked.
const NO_RESTRICTIONS: &str =
    "a session cannot restrict its tools: set them for its agent, in the gateway's configuration";

params! {
    struct CreateParams(key: Option<Key>) {
        idempotency_key: Option<Id>,
        label: Option<Key>,
        model: Option<Id>,
        thinking_level: Option<Thinking>,
        #[serde(alias = "task")]
        message: Option<Prose>,
        attachments: Option<Vec<AttachmentParams>>,
        fork: Option<bool>,
        incognito: Option<bool>,
        permission_mode: Option<Id>,
        tool_overrides: Option<HashMap<String, Any>>,
    }
    ignores "displayName category contextWindow fastMode visibility catalogId parentSessionKey spawnDepth \
        forkFrom emitCommandHooks succeedsParent projectId projectGitUrl worktree worktreeBaseRef worktreeName execNode cwd \
        titleSource agentRuntime timeoutMs mentions repository worktreeSource"

    struct PatchParams(key: Key) {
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
        permission_mode: Option<Id>,
        exec_security: Option<Id>,
        exec_ask: Option<Id>,
        tool_overrides: Option<HashMap<String, Any>>,
        inherited_tool_allow: Option<Any>,
        inherited_tool_deny: Option<Any>,
    }
    ignores "expectedLifecycleRevision expectedPermissionMode expectedToolOverrides expectedMarkedUnreadAt icon color category \
        boardFace statusNote attention ttlMinutes unread contextWindow fastMode traceLevel reasoningLevel responseUsage \
        elevatedLevel execHost execNode completionOwnerSessionKey inheritedToolPolicyVersion groupActivation expectedSandboxMode \
        expectedNativeRuntimeConsent autoLabel boardPresentation sandboxMode nativeRuntimeConsent agentRuntime"

    struct ResetParams(key: Key) {
        expected_session_id: Option<Id>,
    }
    ignores "reason"

    struct DeleteParams(key: Key) {
        expected_session_id: Option<Id>,
        archived_only: Option<bool>,
        delete_transcript: Option<bool>,
    }
    ignores "expectedLifecycleRevision expectedSessionUpdatedAt emitLifecycleHooks"
    needs permission_to_delete;
}

pub async fn create(call: Call<'_>, params: CreateParams) -> Result<impl Payload> {
    // Ignoring either would give the user something other than what they think they have.
    if params.fork == Some(true) || params.incognito == Some(true) {
        let problem = "incognito sessions are not supported, and a fork is made by sessions.fork";
        return Err(call.invalid(problem));
    }
    if params.permission_mode.is_some_and(|mode| &*mode != "full")
        || params.tool_overrides.is_some_and(|it| !it.is_empty())
    {
        return Err(call.invalid(NO_RESTRICTIONS));
    }
    let run_id = params.idempotency_key.map_or_else(new_id, String::from);
    // A repeated request arrives at the same key.
    let derived = || uuid::Uuid::from_u128(xxh3_128(run_id.as_bytes())).to_string();
    let spelling = params.key.map_or_else(derived, String::from);
    let agent_id = params.agent_id.as_deref();
    let key = call
        .settings
        .session_key_for(call.caller, &spelling, agent_id)?;
    let patch = Patch {
        label: params.label.map(|label| Some(label.trimmed())),
        model: params.model.map(|model| Some(model.into())),
        thinking_level: params.thinking_level.map(|Thinking(level)| Some(level)),
        ..Patch::default()
    };
    let uploads = attachments::receive(call, params.attachments.unwrap_or_default()).await?;
    let patching = call.service.patch(call.caller, &key, patch, "create");
    let session = attachments::discard_on_error(call, &uploads, patching.await).await?;

    let text = params.message.map(String::from).unwrap_or_default();
    let mut message = Message::plain(key, run_id, text, RunOptions::default());
    message.uploads = uploads;
    let sent = match message.is_empty() {
        true => None,
        false => Some(attachments::send(call, &mut message).await),
    };
    Ok(object! {
        session_id: session.session_id.clone(),
        ?run_started: sent.as_ref().map(Result::is_ok),
        ?run_id: matches!(sent, Some(Ok(_))).then_some(message.run_id),
        ?run_error: sent.and_then(Result::err).map(|error| Refusal(error.into())),
        ..changed(session)
    })
}

pub async fn patch(call: Call<'_>, params: PatchParams) -> Result<impl Payload> {
    let key = call.key(&params);
    if params.permission_mode.is_some_and(|mode| &*mode != "full")
        || params.exec_security.is_some_and(|mode| &*mode != "full")
        || params.exec_ask.is_some_and(|mode| &*mode != "off")
        || params.tool_overrides.is_some_and(|it| !it.is_empty())
        || params.inherited_tool_allow.is_some()
        || params.inherited_tool_deny.is_some()
    {
        return Err(call.invalid(NO_RESTRICTIONS));
    }
    let patch = Patch {
        expected_session_id: params.expected_session_id.map(String::from),
        label: params.label.map(|label| label.map(Key::trimmed)),
        model: params.model.map(|model| model.map(String::from)),
        thinking_level: params.thinking_level.map(|level| Some(level?.0)),
        verbose_level: params.verbose_level.map(|level| level.map(String::from)),
        send_policy: params.send_policy,
        archived: params.archived,
        pinned: params.pinned,
    };
    let (service, caller) = (call.service, call.caller);
    let session = service.patch(caller, &key?, patch, "patch").await?;
    let model = call.settings.agents.model_of(&session, &caller.groups);
    let resolved = object! { model_provider: model.provider.clone(), model: model.id.clone() };
    Ok(object! { resolved, ..changed(session) })
}

pub async fn reset(call: Call<'_>, params: ResetParams) -> Result<impl Payload> {
    let (key, expected) = (call.key(&params)?, params.expected_session_id.as_deref());
    let session = call.service.reset(call.caller, &key, expected).await?;
    Ok(changed(session))
}

pub async fn delete(call: Call<'_>, params: DeleteParams) -> Result<impl Payload> {
    if params.delete_transcript == Some(false) {
        let problem = "a transcript cannot outlive its session: archive the session instead";
        return Err(call.invalid(problem));
    }
    let (key, expected) = (call.key(&params)?, params.expected_session_id.as_deref());
    let (service, archived_only) = (call.service, params.archived_only == Some(true));
    let deleting = service.delete(call.caller, &key, archived_only, expected);
    let deleted = deleting.await?;
    Ok(object! { ok: true, key: key.as_str().to_owned(), deleted, archived: [(); 0] })
}

fn permission_to_delete(params: &DeleteParams) -> Permission {
    Permission::to_delete(params.archived_only == Some(true))
}
