//! An approval as lists and events show it.

use claw_config::{ExecAsk, ExecSecurity};
use schemars::JsonSchema;
use serde::Serialize;

use crate::domain::{Approval, Choice, Question, Resolution, SessionKey, Verdict};

pub const ALLOWED_DECISIONS: [Choice; 3] = [Choice::AllowOnce, Choice::AllowAlways, Choice::Deny];

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Approval")]
pub struct ApprovalView {
    approval_kind: &'static str,
    id: String,
    request: ApprovalRequest,
    created_at_ms: i64,
    expires_at_ms: i64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ResolvedView {
    id: String,
    decision: Choice,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'static str>,
    resolved_by: String,
    ts: i64,
    request: ApprovalRequest,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ApprovalRequest {
    command: String,
    tool: String,
    background: bool,
    cwd: (),
    host: String,
    security: Option<ExecSecurity>,
    ask: Option<ExecAsk>,
    allowed_decisions: [Choice; 3],
    resolved_path: (),
    agent_id: String,
    session_key: String,
    run_id: String,
    tool_call_id: String,
}

impl ApprovalView {
    pub fn new(key: &SessionKey, approval: &Approval) -> Self {
        Self {
            approval_kind: "exec",
            id: approval.id.clone(),
            request: ApprovalRequest::new(key, approval),
            created_at_ms: approval.created_at,
            expires_at_ms: approval.expires_at,
        }
    }
}

impl ResolvedView {
    pub fn new(key: &SessionKey, approval: &Approval, resolution: &Resolution) -> Self {
        Self {
            id: approval.id.clone(),
            decision: match resolution.verdict {
                Verdict::Chosen(choice) => choice,
                Verdict::TimedOut | Verdict::Withdrawn => Choice::Deny,
            },
            reason: resolution.verdict.refusal(),
            resolved_by: resolution.by.clone(),
            ts: resolution.at,
            request: ApprovalRequest::new(key, approval),
        }
    }
}

impl ApprovalRequest {
    fn new(
        key: &SessionKey,
        Approval {
            question, run_id, ..
        }: &Approval,
    ) -> Self {
        Self {
            command: question.shown(),
            tool: question.tool.clone(),
            background: question.is_background(),
            cwd: (),
            host: host_of(question),
            security: question.policy.map(|(security, _)| security),
            ask: question.policy.map(|(_, ask)| ask),
            allowed_decisions: ALLOWED_DECISIONS,
            resolved_path: (),
            agent_id: question.agent.clone(),
            session_key: key.as_str().to_owned(),
            run_id: run_id.clone(),
            tool_call_id: question.call_id.clone(),
        }
    }
}

/// The prefix keeps an SSH host that is named `gateway` apart from the gateway.
pub fn host_of(question: &Question) -> String {
    question.host().map_or("gateway".to_owned(), |host| {
        format!("ssh:{}", host.escape_debug())
    })
}
