//! Who makes a request, and what they may do to a session and its runs.

use claw_protocol::{ErrorCode, ErrorShape, Scope};
use serde_json::{Value, json};

use super::Result;
use crate::store::{self, AuditRecord, Locked, Run, RunOptions, SessionKey, Tenant};
use crate::transcript::{Author, Body};

/// Which of its tenant's sessions a caller owns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Owns {
    /// The shared secret stands for many people, so it has only what its scopes give.
    #[default]
    None,
    /// Those that they created, in a tenant that they share.
    Created,
    /// Nobody else writes in the tenant.
    All,
}

#[derive(Clone, Debug)]
pub struct Caller {
    /// The tenant that the request acts in.
    pub tenant: Tenant,
    /// The caller's own tenant, where that is another.
    pub home: Option<Tenant>,
    /// The credential's name.
    pub name: String,
    /// Whose runs and sessions count as the caller's own.
    pub owner: String,
    pub owns: Owns,
    /// The widest scope granted.
    pub scope: Option<Scope>,
}

impl Caller {
    pub fn has(&self, scope: Scope) -> bool {
        self.scope >= Some(scope)
    }

    pub fn require(&self, scope: Scope) -> Result<()> {
        if self.has(scope) {
            return Ok(());
        }
        Err(forbidden(
            format!("missing scope: {}", scope.name()),
            scope,
            None,
        ))
    }

    /// The scope with which this caller may reset, delete, rewind or compact a session of theirs.
    pub fn scope_to_manage(&self) -> Scope {
        match self.owns {
            Owns::None => Scope::Admin,
            Owns::Created | Owns::All => Scope::Write,
        }
    }

    /// The shared secret passes: the scope of its request has decided for it.
    pub(super) fn require_owner(&self, locked: &Locked) -> Result<()> {
        let creator = locked.session.details.created_by.as_ref();
        if self.has(Scope::Admin) || self.owns != Owns::Created || creator == Some(&self.owner) {
            return Ok(());
        }
        let message = "only the user who created this session, or an admin, may do that";
        Err(forbidden(
            message.to_owned(),
            Scope::Admin,
            Some("not-owner"),
        ))
    }

    pub fn may_stop(&self, owner: &str) -> bool {
        self.has(Scope::Admin) || self.owner == owner
    }

    pub(super) fn require_may_stop_all(&self, runs: &[Run]) -> Result<()> {
        if runs.iter().all(|run| self.may_stop(&run.owner)) {
            return Ok(());
        }
        let message = "another user has a run in progress or waiting in this session";
        Err(forbidden(
            message.to_owned(),
            Scope::Admin,
            Some("run-of-another-user"),
        ))
    }

    /// `options` with what a run must remember of its starter.
    pub(super) fn sign(&self, options: RunOptions) -> RunOptions {
        RunOptions {
            admin: self.has(Scope::Admin).then(|| self.name.clone()),
            ..options
        }
    }

    /// `body` with the caller as its author, where there is more than one that it could be.
    pub(super) fn authored(&self, body: Body) -> Body {
        let author = (self.owns == Owns::Created).then(|| Author {
            id: self.owner.clone(),
            name: self.name.clone(),
        });
        Body { author, ..body }
    }

    pub(super) fn record(
        &self,
        action: &str,
        key: Option<&SessionKey>,
        details: Value,
    ) -> AuditRecord {
        AuditRecord {
            action: action.to_owned(),
            actor: self.name.clone(),
            actor_tenant: self.home.as_ref().unwrap_or(&self.tenant).clone(),
            tenant: self.tenant.clone(),
            session_key: key.map(|key| key.as_str().to_owned()),
            details,
        }
    }

    pub(super) async fn audit(
        &self,
        locked: &mut Locked,
        action: &str,
        details: Value,
    ) -> store::Result<()> {
        locked
            .audit(&self.record(action, Some(&locked.session.key), details))
            .await
    }
}

fn forbidden(message: String, scope: Scope, reason: Option<&str>) -> ErrorShape {
    let mut details =
        json!({"code": "MISSING_SCOPE", "missingScope": scope, "requiredScopes": [scope]});
    if let Some(reason) = reason {
        details["reason"] = reason.into();
    }
    ErrorShape::new(ErrorCode::Forbidden, message).with_details(details)
}
