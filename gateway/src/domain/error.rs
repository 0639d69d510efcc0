//! Why a request is refused. Each way in translates these into its own codes.

use claw_config::TenantLimits;

use super::{Exhausted, Limit, Scope};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("missing scope: {}", .0.name())]
    MissingScope(Scope),
    #[error("only a credential with crossTenant may name a tenant")]
    OtherTenant,
    #[error("only the user who created this session, or an admin, may do that")]
    NotSessionOwner,
    #[error("another user has a run in progress or waiting in this session")]
    RunOfAnotherUser,
    #[error("unauthorized")]
    NotRunStarter,
    #[error("this user has been disabled, or can no longer log in")]
    NoSuchUser,
    /// The caller's groups do not give it, or it needs `crossTenant`.
    #[error("{0}")]
    NotAllowed(String),

    #[error("session not found")]
    SessionNotFound,
    #[error("the session has changed: reload it and try again")]
    SessionChanged,
    #[error("the session's active branch has changed: reload it and send again")]
    BranchChanged,
    #[error("the session has a run in progress or waiting: let it end, or abort it")]
    SessionBusy,
    #[error("the session is not archived")]
    NotArchived,
    #[error("send blocked by session policy")]
    SendBlocked,
    #[error("this idempotencyKey was already used for another message in this session")]
    KeyReused,
    #[error("this runId is active in more than one session: add a sessionKey")]
    AmbiguousRunId,
    #[error("leafEntryId is not the end of one of this session's branches")]
    BranchNotFound,
    #[error("entryId is not on the active branch")]
    EntryNotFound,
    #[error("entryId is not a user message")]
    NotUserMessage,
    #[error("checkpoint not found")]
    CheckpointNotFound,
    #[error("unknown or expired approval id")]
    ApprovalNotFound,
    #[error("approval already resolved")]
    ApprovalResolved,
    #[error("you already always allow {0} calls: take one back, or allow this one once")]
    TooManyStandingApprovals(usize),

    #[error("{0}")]
    InvalidFile(String),
    #[error("{0}")]
    UnsupportedFile(String),
    #[error("{0}")]
    FileTooLarge(String),
    #[error("{0}")]
    FileMissing(String),
    #[error("the workspace has no such file or folder")]
    PathNotFound,
    #[error("the file has been changed since it was read")]
    FileChanged,
    #[error("the file comes from the agent's configured folder, and cannot be changed here")]
    FileReadOnly,

    #[error("{0} messages are already waiting in this session")]
    QueueFull(usize),
    #[error("the tenant already has {0} runs in progress, its maxConcurrentRuns")]
    RunLimit(u32),
    #[error(
        "the tenant has used its dailyTokenBudget of {budget} tokens, which is renewed at 00:00 UTC"
    )]
    TokenBudget { budget: u64, renewed_in_ms: u64 },
    #[error("{message}")]
    MonthlyBudget {
        /// `member`, `tenant` or `gateway`.
        holder: &'static str,
        message: String,
        renewed_in_ms: u64,
    },
    #[error(
        "the tenant has no room for this within its maxStorageBytes of {0}: delete sessions or files that are no longer needed"
    )]
    StorageLimit(u64),
    #[error(transparent)]
    Exhausted(#[from] Exhausted),

    /// Any other fault in the request.
    #[error("{0}")]
    Invalid(String),
    /// The same request may succeed soon.
    #[error("{0}")]
    Unavailable(String),
    /// A fault on the gateway's side that waiting does not fix.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    pub fn file_missing() -> Self {
        Self::FileMissing("the file is no longer stored".to_owned())
    }

    /// The refusal for the limit on runs or on storage.
    pub fn at_limit(limit: Limit, limits: &TenantLimits) -> Self {
        match limit {
            Limit::MaxConcurrentRuns => {
                Self::RunLimit(limits.max_concurrent_runs.unwrap_or_default())
            }
            _ => Self::StorageLimit(limits.max_storage_bytes.unwrap_or_default()),
        }
    }

    /// Which of the limits that hold on all pods together it reports, if any.
    pub fn tenant_limit(&self) -> Option<Limit> {
        match self {
            Self::RunLimit(_) => Some(Limit::MaxConcurrentRuns),
            Self::TokenBudget { .. } => Some(Limit::DailyTokenBudget),
            Self::MonthlyBudget { .. } => Some(Limit::MonthlyBudget),
            Self::StorageLimit(_) => Some(Limit::MaxStorageBytes),
            _ => None,
        }
    }
}
