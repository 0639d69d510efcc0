//! Whether a call runs, is refused, or needs a user's approval.

mod allowlist;
mod shell;

use aws_lc_rs::digest::{SHA256, digest};
use claw_config::{ExecAsk, ExecSecurity, ToolsConfig};
use serde_json::{Map, Value, json};

use super::budgets::Budgets;
use super::{ToolContext, ToolHost};
use crate::domain::Question;
use crate::transcript::ToolCall;

const DEFAULT_TIMEOUT_SECONDS: u32 = 1800;
const MAX_ARGUMENT_BYTES: usize = 64 * 1024;
const NOT_LISTED: &str = "Exec denied (allowlist miss): nothing was run. Each program must be on the allowlist, \
    and the command may hold no substitution, variable, redirection or backslash.";

/// Returns the rules under which the user must be asked, or `None` if the command may just run.
pub async fn screen_command(
    config: &ToolsConfig,
    budgets: &Budgets,
    context: &ToolContext<'_>,
    arguments: &Map<String, Value>,
    host: &impl ToolHost,
) -> Result<Option<(ExecSecurity, ExecAsk)>, String> {
    let (exec, own) = (&config.exec, host.exec_rules().await?.of(&context.agent.id));
    let configured = exec.approval.policy();
    let mut security = configured.0.min(own.security.unwrap_or(ExecSecurity::Full));
    let mut ask = configured.1.max(own.ask.unwrap_or(ExecAsk::Off));
    if own.ask == Some(ExecAsk::OnMiss) && own.security.is_none() {
        security = security.min(ExecSecurity::Allowlist);
    }
    let text = |name| {
        arguments
            .get(name)
            .and_then(Value::as_str)
            .unwrap_or_default()
    };
    let is_listed = async |entries| {
        allowlist::admits(
            entries,
            text("command"),
            text("host").trim().is_empty(),
            &exec.env,
            budgets.allowlist_check(&context.session.key.tenant),
        )
        .await
    };
    if security == ExecSecurity::Deny {
        return Err("Exec denied (security=deny): no command may run here.".to_owned());
    }
    // A named tenant's admin may narrow what the operator admits, and may not widen it.
    if configured == (ExecSecurity::Allowlist, ExecAsk::Off)
        && !context.session.key.tenant.is_default()
        && !is_listed(exec.approval.allowlist.clone()).await
    {
        return Err(NOT_LISTED.to_owned());
    }
    if ask != ExecAsk::Always {
        let entries = [exec.approval.allowlist.as_slice(), &own.allowlist].concat();
        if security == ExecSecurity::Full || is_listed(entries).await {
            ask = ExecAsk::Off;
        } else if ask == ExecAsk::Off {
            return Err(NOT_LISTED.to_owned());
        }
    }
    Ok((ask != ExecAsk::Off).then_some((security, ask)))
}

/// What to ask the user, or `None` if they always allow this call.
pub async fn question(
    config: &ToolsConfig,
    context: &ToolContext<'_>,
    (call, tool, arguments): (&ToolCall, &str, &Map<String, Value>),
    policy: Option<(ExecSecurity, ExecAsk)>,
    host: &impl ToolHost,
) -> Result<Option<Question>, String> {
    let mut telling = arguments.clone();
    if policy.is_some() {
        telling.retain(|_, value| !value.is_null() && *value != false && *value != "");
    }
    let mut identity = json!([context.agent.id, tool, telling]);
    identity.sort_all_objects();
    let identity = identity.to_string();
    if identity.len() + call.id.len() + call.name.len() > MAX_ARGUMENT_BYTES {
        return Err(format!(
            "Nothing was done: a call that needs the user's approval can have at most {} KiB. Put long text in a file first.",
            MAX_ARGUMENT_BYTES / 1024
        ));
    }
    let fingerprint = hex::encode(digest(&SHA256, identity.as_bytes()));
    if host.is_always_allowed(&fingerprint).await? {
        return Ok(None);
    }
    let seconds = config
        .approval_timeout_seconds
        .unwrap_or(DEFAULT_TIMEOUT_SECONDS);
    Ok(Some(Question {
        call_id: call.id.clone(),
        call_name: call.name.clone(),
        tool: tool.to_owned(),
        arguments: arguments.clone(),
        agent: context.agent.id.clone(),
        fingerprint,
        policy,
        timeout_ms: i64::from(seconds) * 1000,
    }))
}
