//! Approvals, the calls that a user always allows, and a tenant's rules for commands.

use serde_json::{Map, Value};

use super::approval_views::{ALLOWED_DECISIONS, ApprovalView, host_of};
use super::declaration::{Call, Id, Int, Key, Payload};
use crate::domain::{Choice, Error, Result};
use crate::service::ExecRulesFile;

params! {
    struct ListParams(session_key: Option<Key>) {}

    struct GetParams {
        id: Id,
    }

    struct ResolveParams {
        id: Id,
        decision: Choice,
    }
    ignores "reviewer"

    struct GrantsParams {
        limit: Option<Int<1, 500>>,
    }

    struct RevokeParams {
        grant_id: Id,
    }

    struct RulesParams {}

    struct SetRulesParams {
        file: Map<String, Value>,
        base_hash: Option<Id>,
    }
}

pub async fn list(call: Call<'_>, params: ListParams) -> Result<impl Payload> {
    let key = call.optional_key(&params)?;
    let pending = call
        .service
        .pending_approvals(call.caller, key.as_ref())
        .await?;
    Ok(Vec::from_iter(
        pending.iter().map(|(key, it)| ApprovalView::new(key, it)),
    ))
}

pub async fn get(call: Call<'_>, params: GetParams) -> Result<impl Payload> {
    let (_, approval) = call.service.approval(call.caller, &params.id).await?;
    if approval.resolution.is_some() {
        return Err(Error::ApprovalNotFound);
    }
    Ok(object! {
        id: approval.id,
        command_text: approval.question.shown(),
        allowed_decisions: ALLOWED_DECISIONS,
        host: host_of(&approval.question),
        agent_id: approval.question.agent,
        expires_at_ms: approval.expires_at,
    })
}

pub async fn resolve(call: Call<'_>, params: ResolveParams) -> Result<impl Payload> {
    call.service
        .decide_approval(call.caller, &params.id, params.decision)
        .await?;
    Ok(object! { ok: true })
}

/// OpenClaw's grants belong to scheduled jobs, so its schema requires fields that mean nothing here.
pub async fn grants(call: Call<'_>, params: GrantsParams) -> Result<impl Payload> {
    let standing = call.service.standing_approvals(call.caller).await?;
    let listed = standing
        .into_iter()
        .take(params.limit.map_or(usize::MAX, Int::size));
    let grants = listed.map(|it| {
        object! {
            grant_id: it.id.clone(),
            minted_by_approval_id: it.id,
            agent_id: it.agent,
            command: it.shown,
            created_at_ms: it.created_at,
            last_used_at_ms: it.used_at,
            use_count: it.uses,
            cron_job_id: "none",
            cron_job_name: (),
            cwd: (),
            expires_at_ms: (),
            revoked_at_ms: (),
            revoked_by: (),
        }
    });
    Ok(object! { grants: Vec::from_iter(grants) })
}

pub async fn revoke(call: Call<'_>, params: RevokeParams) -> Result<impl Payload> {
    let was_there = call
        .service
        .revoke_standing_approval(call.caller, &params.grant_id)
        .await?;
    Ok(object! { outcome: if was_there { "revoked" } else { "not-found" } })
}

pub async fn rules(call: Call<'_>, _: RulesParams) -> Result<impl Payload> {
    call.service.exec_rules(call.caller).await.map(snapshot)
}

pub async fn set_rules(call: Call<'_>, params: SetRulesParams) -> Result<impl Payload> {
    let setting =
        call.service
            .set_exec_rules(call.caller, params.file.into(), params.base_hash.as_deref());
    setting.await.map(snapshot)
}

fn snapshot(rules: ExecRulesFile) -> impl Payload {
    object! { path: "exec-approvals.json", exists: rules.exists, hash: rules.hash, file: rules.file }
}
