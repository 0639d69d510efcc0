//! The protocol's events, as they are on the wire.

use std::borrow::Cow;
use std::ops::Not;

use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::methods::{ApprovalView, ResolvedView, SessionInfo, SessionMessage};
use crate::domain::{ErrorKind, JobAction, JobRun};
use crate::transcript::StopReason;

pub const EVENT_NAMES: [&str; 11] = [
    "connect.challenge",
    "chat",
    "agent",
    "tick",
    "cron",
    "shutdown",
    "session.message",
    "sessions.changed",
    "session.operation",
    "exec.approval.requested",
    "exec.approval.resolved",
];

#[derive(Serialize)]
#[serde(tag = "event", content = "payload")]
#[serde(rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum WireEvent<'a> {
    #[serde(rename = "connect.challenge")]
    Challenge {
        nonce: &'a str,
        ts: i64,
    },
    Chat {
        #[serde(flatten)]
        run: RunFields<'a>,
        #[serde(flatten)]
        state: Chat<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        message: Option<ChatMessage<'a>>,
    },
    Agent {
        #[serde(flatten)]
        run: RunFields<'a>,
        #[serde(flatten)]
        stream: Agent<'a>,
        ts: i64,
    },
    Cron {
        action: JobAction,
        #[serde(skip_serializing_if = "Option::is_none")]
        next_run_at_ms: Option<i64>,
        /// A run has the job's id itself.
        #[serde(skip_serializing_if = "Option::is_none")]
        job_id: Option<&'a str>,
        #[serde(flatten)]
        run: Option<&'a JobRun>,
    },
    Tick {
        ts: i64,
    },
    Shutdown {
        reason: &'a str,
        restart_expected_ms: u64,
    },
    #[serde(rename = "exec.approval.requested")]
    ApprovalRequested(ApprovalView),
    #[serde(rename = "exec.approval.resolved")]
    ApprovalResolved(ResolvedView),
    #[serde(rename = "session.message")]
    SessionMessage(SessionMessage<'a>),
    #[serde(rename = "sessions.changed")]
    SessionsChanged {
        session_key: &'a str,
        agent_id: &'a str,
        ts: i64,
        session: SessionInfo,
        #[serde(flatten)]
        cause: ChangeCause<'a>,
    },
    #[serde(rename = "session.operation")]
    SessionOperation {
        operation_id: &'a str,
        operation: &'a str,
        phase: &'a str,
        session_key: &'a str,
        ts: i64,
        #[serde(skip_serializing_if = "Option::is_none")]
        completed: Option<bool>,
    },
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunFields<'a> {
    pub run_id: &'a str,
    pub session_key: &'a str,
    pub agent_id: &'a str,
    pub seq: i64,
}

#[derive(Serialize)]
#[serde(tag = "state")]
#[serde(rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum Chat<'a> {
    Delta {
        delta_text: &'a str,
        #[serde(skip_serializing_if = "Not::not")]
        replace: bool,
    },
    Final {
        stop_reason: StopReason,
        #[serde(skip_serializing_if = "Option::is_none")]
        usage: Option<Value>,
    },
    #[serde(rename = "final")]
    Injected,
    Aborted {
        stop_reason: &'a str,
    },
    Error {
        error_kind: ErrorKind,
        error_message: &'a str,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum ChatMessage<'a> {
    Live {
        role: &'a str,
        content: [Block<'a>; 1],
        timestamp: i64,
    },
    Stored(Box<RawValue>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Block<'a> {
    Text { text: Cow<'a, str> },
}

#[derive(Serialize)]
#[serde(tag = "stream", content = "data", rename_all = "lowercase")]
pub enum Agent<'a> {
    Assistant {
        text: &'a str,
        delta: &'a str,
        #[serde(skip_serializing_if = "Not::not")]
        replace: bool,
    },
    Lifecycle(Lifecycle<'a>),
    Tool(Tool<'a>),
}

#[derive(Serialize)]
#[serde(tag = "phase")]
#[serde(rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum Lifecycle<'a> {
    Start {
        started_at: i64,
    },
    End {
        ended_at: i64,
        #[serde(skip_serializing_if = "Not::not")]
        aborted: bool,
    },
    Error {
        ended_at: i64,
        error: &'a str,
    },
}

#[derive(Serialize)]
#[serde(tag = "phase")]
#[serde(rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum Tool<'a> {
    Start {
        name: &'a str,
        tool_call_id: &'a str,
        args: Value,
    },
    Result {
        name: &'a str,
        tool_call_id: &'a str,
        is_error: bool,
        result: ToolOutput<'a>,
    },
}

#[derive(Serialize)]
pub struct ToolOutput<'a> {
    pub content: [Block<'a>; 1],
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum ChangeCause<'a> {
    Run { phase: &'a str, run_id: &'a str },
    Other { reason: &'a str },
}
