//! The core's refusals in OpenClaw's error codes.

use claw_protocol::{ErrorCode, ErrorShape, Scope};
use serde_json::json;

use crate::domain::{Error, Limit};

impl From<Error> for ErrorShape {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        let invalid = |reason| Self::invalid(&message).with_details(json!({"reason": reason}));
        let later = |details| Self::retry_later(&message).with_details(details);
        let naming = |limit: Limit| json!({"reason": "limit", "limit": limit.name()});
        let forbidden = |scope: Scope, reason: Option<&str>| {
            let mut details =
                json!({"code": "MISSING_SCOPE", "missingScope": scope, "requiredScopes": [scope]});
            reason.inspect(|&reason| details["reason"] = reason.into());
            Self::new(ErrorCode::Forbidden, &message).with_details(details)
        };
        match error {
            Error::MissingScope(scope) => forbidden(scope, None),
            Error::NotSessionOwner => forbidden(Scope::Admin, Some("not-owner")),
            Error::RunOfAnotherUser => forbidden(Scope::Admin, Some("run-of-another-user")),
            Error::OtherTenant => Self::new(ErrorCode::Forbidden, &message)
                .with_details(json!({"reason": "cross-tenant"})),
            Error::NotAllowed(_) => Self::new(ErrorCode::Forbidden, &message)
                .with_details(json!({"reason": "not-allowed"})),
            Error::SessionNotFound => invalid("session-not-found"),
            Error::SessionChanged => invalid("session-changed"),
            Error::BranchChanged => invalid("active-leaf-changed"),
            Error::NotArchived => invalid("not-archived"),
            Error::SendBlocked => invalid("send-policy"),
            Error::KeyReused => invalid("chat-request-conflict"),
            Error::AmbiguousRunId => invalid("ambiguous-run-id"),
            Error::BranchNotFound => invalid("branch-not-found"),
            Error::EntryNotFound => invalid("entry-not-found"),
            Error::NotUserMessage => invalid("not-user-message"),
            Error::CheckpointNotFound => invalid("checkpoint-not-found"),
            Error::ApprovalNotFound => invalid("APPROVAL_NOT_FOUND"),
            Error::ApprovalResolved => invalid("APPROVAL_ALREADY_RESOLVED"),
            Error::TooManyStandingApprovals(_) => invalid("APPROVAL_ALLOW_ALWAYS_UNAVAILABLE"),
            Error::InvalidFile(_) => invalid("invalid-attachment"),
            Error::UnsupportedFile(_) => invalid("unsupported-attachment"),
            Error::FileTooLarge(_) => invalid("too-large-attachment"),
            Error::FileMissing(_) => invalid("missing-attachment"),
            Error::PathNotFound => invalid("path-not-found"),
            Error::FileChanged => invalid("file-changed"),
            Error::FileReadOnly => invalid("file-read-only"),
            Error::SessionBusy => later(json!({"reason": "session-busy"})),
            Error::QueueFull(limit) => later(json!({"reason": "queue-full", "limit": limit})),
            Error::RunLimit(_) => later(naming(Limit::MaxConcurrentRuns)),
            Error::TokenBudget { renewed_in_ms, .. } => {
                let mut refusal = later(naming(Limit::DailyTokenBudget));
                refusal.retry_after_ms = Some(renewed_in_ms);
                refusal
            }
            Error::MonthlyBudget {
                holder,
                renewed_in_ms,
                ..
            } => {
                let mut details = naming(Limit::MonthlyBudget);
                details["holder"] = holder.into();
                let mut refusal = later(details);
                refusal.retry_after_ms = Some(renewed_in_ms);
                refusal
            }
            Error::StorageLimit(_) => {
                Self::invalid(&message).with_details(naming(Limit::MaxStorageBytes))
            }
            Error::Exhausted(cause) => later(naming(cause.limit())),
            Error::NotRunStarter | Error::NoSuchUser | Error::Invalid(_) => Self::invalid(message),
            Error::Unavailable(_) => Self::retry_later(message),
            Error::Failed(_) => Self::new(ErrorCode::Unavailable, message),
        }
    }
}
