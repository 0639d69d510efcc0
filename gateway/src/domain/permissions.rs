//! Who may do what. No other file compares scopes or owners.

use super::Scope;

use super::{Approval, Caller, Error, Owns, Result, Run, Session, SessionKey, Tenant};

/// The shared secret has another owner on each connection, so all who use it count as one person.
const SHARED_SECRET: &str = "shared-secret";

/// The kinds of request, as far as they differ in who may make them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    Read,
    Write,
    /// Stopping runs. Unlike other writing, it is also allowed in another tenant.
    Abort,
    /// Seeing and deciding approvals.
    Approve,
    /// Resetting, deleting, rewinding or compacting a session. The caller must also own it.
    Manage,
    /// Reading what the whole tenant has used.
    Usage,
    Admin,
}

impl Permission {
    /// Deleting a session that is archived already counts as ordinary writing.
    pub fn to_delete(archived_only: bool) -> Self {
        if archived_only {
            Self::Write
        } else {
            Self::Manage
        }
    }
}

impl Caller {
    pub fn is_admin(&self) -> bool {
        self.scope >= Some(Scope::Admin)
    }

    pub fn require(&self, permission: Permission) -> Result<()> {
        let scope = match permission {
            Permission::Read => Scope::Read,
            Permission::Usage if self.owns == Owns::All => Scope::Read,
            Permission::Usage => Scope::Admin,
            Permission::Manage if self.owns == Owns::None => Scope::Admin,
            Permission::Write | Permission::Abort | Permission::Approve | Permission::Manage => {
                Scope::Write
            }
            Permission::Admin => Scope::Admin,
        };
        if self.scope_for(permission) < Some(scope) {
            return Err(Error::MissingScope(scope));
        }
        match permission {
            Permission::Write | Permission::Approve | Permission::Manage
                if self.crossed_from.is_some() =>
            {
                Err(Error::OtherTenant)
            }
            _ => Ok(()),
        }
    }

    /// For what concerns all tenants, such as disabling a user.
    pub fn require_gateway_admin(&self) -> Result<()> {
        self.require(Permission::Admin)?;
        let refusal = || Error::NotAllowed("only an admin with crossTenant may do that".to_owned());
        self.may_cross_tenants.then_some(()).ok_or_else(refusal)
    }

    fn scope_for(&self, permission: Permission) -> Option<Scope> {
        self.scope.max(
            self.approvals_scope
                .filter(|_| permission == Permission::Approve),
        )
    }

    /// The same for a request about one session, which must be in the tenant that the caller acts in.
    pub fn require_for(&self, permission: Permission, key: &SessionKey) -> Result<()> {
        self.require(permission)?;
        (key.tenant == self.tenant)
            .then_some(())
            .ok_or(Error::OtherTenant)
    }

    /// The same caller, acting in `tenant`. `Service::enter_tenant` also puts that on record.
    pub fn in_tenant(&self, tenant: Tenant) -> Result<Self> {
        if !self.may_cross_tenants {
            return Err(Error::OtherTenant);
        }
        if tenant == self.tenant {
            return Ok(self.clone());
        }
        Ok(Self {
            tenant,
            crossed_from: Some(self.tenant.clone()),
            owns: Owns::Created,
            ..self.clone()
        })
    }

    /// The scope of a personal token that the caller makes, and whether it may cross tenants.
    pub fn rights_to_delegate(&self, asked: Option<Scope>) -> Result<(Scope, bool)> {
        self.require(Permission::Write)?;
        match asked.unwrap_or(Scope::Write) {
            scope if self.scope < Some(scope) => Err(Error::MissingScope(scope)),
            scope => Ok((scope, self.may_cross_tenants && scope == Scope::Admin)),
        }
    }

    /// Takes away what a personal token with these rights does not allow.
    pub fn narrow_to(&mut self, scope: Scope, may_cross_tenants: bool) {
        self.scope = self.scope.min(Some(scope));
        self.approvals_scope =
            (self.approvals_scope.min(Some(scope))).filter(|&it| it >= Scope::Write);
        self.may_cross_tenants &= may_cross_tenants;
    }

    /// The same user, as one of the members of a channel's `tenant`.
    pub fn in_channel(&self, tenant: Tenant) -> Result<Self> {
        if !tenant.is_channel() {
            return Err(Error::OtherTenant);
        }
        Ok(Self {
            tenant,
            payer: Some(self.tenant.clone()),
            owns: Owns::Created,
            ..self.clone()
        })
    }

    /// For jobs, hooks and Slack, which need no more. Whoever administers Slack can pose as its
    /// members, and must not become an admin here by that.
    pub fn at_most_write(self) -> Self {
        Self {
            scope: self.scope.min(Some(Scope::Write)),
            approvals_scope: None,
            may_cross_tenants: false,
            ..self
        }
    }

    /// The shared secret passes, because its scope alone decides what it may do.
    pub fn require_owner(&self, session: &Session) -> Result<()> {
        let is_creator = session.details.created_by.as_ref() == Some(&self.owner);
        let is_allowed = self.is_admin() || self.owns != Owns::Created || is_creator;
        is_allowed.then_some(()).ok_or(Error::NotSessionOwner)
    }

    /// The owner whose runs the caller may stop or steer, or `None` for everybody's.
    pub fn stoppable_owner(&self) -> Option<&str> {
        (!self.is_admin()).then_some(&self.owner)
    }

    pub fn may_stop(&self, run: &Run) -> bool {
        self.stoppable_owner()
            .is_none_or(|owner| owner == run.owner)
    }

    /// The owner whose runs' approvals the caller may decide, or `None` for everybody's.
    pub fn decidable_owner(&self) -> Option<&str> {
        (self.scope_for(Permission::Approve) < Some(Scope::Admin)).then_some(&self.owner)
    }

    /// Nobody else is shown it.
    pub fn may_decide(&self, approval: &Approval) -> bool {
        self.require(Permission::Approve).is_ok()
            && self
                .decidable_owner()
                .is_none_or(|owner| owner == approval.owner)
    }

    /// For whom the caller's "always" is remembered.
    pub fn person(&self) -> &str {
        if self.owns == Owns::None {
            SHARED_SECRET
        } else {
            &self.owner
        }
    }

    /// The user whose connected accounts the caller may use. The shared secret names nobody.
    pub fn account_user(&self) -> Option<&str> {
        (self.owns != Owns::None && self.crossed_from.is_none()).then_some(&self.owner)
    }

    /// The gateway itself, as the actor of what no user has asked for.
    pub fn gateway(tenant: Tenant) -> Self {
        Self {
            tenant,
            name: "gateway".to_owned(),
            ..Self::default()
        }
    }

    /// The gateway itself, with the right to end the runs of `owner`, or else to end any run and delete any session.
    pub fn gateway_ending(tenant: Tenant, owner: Option<&str>) -> Self {
        Self {
            owner: owner.unwrap_or_default().to_owned(),
            scope: Some(owner.map_or(Scope::Admin, |_| Scope::Write)),
            ..Self::gateway(tenant)
        }
    }

    /// The gateway, as it keeps the books of a user's job. That goes on when the user may do nothing any more.
    pub fn gateway_for(tenant: Tenant, user_id: &str) -> Self {
        Self {
            owner: user_id.to_owned(),
            owns: Owns::Created,
            scope: Some(Scope::Read),
            ..Self::gateway(tenant)
        }
    }

    /// The user who started a turn, as the agent manages their jobs.
    pub fn starter_of(turn: &Run, tenant: Tenant) -> Self {
        let user = turn.options.user.as_ref();
        Self {
            name: user
                .map_or(claw_config::SHARED_SECRET_NAME, |it| &it.name)
                .to_owned(),
            owns: user.map_or(Owns::None, |_| Owns::Created),
            groups: user.map(|it| it.groups.clone()).unwrap_or_default(),
            ..Self::agent_of(turn, tenant)
        }
    }

    /// The gateway itself, when it reads a reply to pass it on.
    pub fn gateway_reading(tenant: Tenant) -> Self {
        Self {
            scope: Some(Scope::Read),
            ..Self::gateway(tenant)
        }
    }

    /// The agent of a turn acts for the user who started it, and may do only what they may.
    pub fn agent_of(turn: &Run, tenant: Tenant) -> Self {
        let scope = if turn.options.admin.is_some() {
            Scope::Admin
        } else {
            Scope::Write
        };
        Self {
            tenant,
            name: "agent".to_owned(),
            owner: turn.owner.clone(),
            groups: turn.options.groups().to_vec(),
            scope: Some(scope),
            ..Self::default()
        }
    }
}

impl Run {
    /// Whose "always" holds for its calls.
    pub fn person(&self) -> &str {
        if self.options.user.is_none() {
            SHARED_SECRET
        } else {
            &self.owner
        }
    }

    /// The user whose connected accounts its calls use: its starter, whoever steers or approves it.
    pub fn account_user(&self) -> Option<&str> {
        (self.options.user.is_some() && !self.options.without_accounts).then_some(&self.owner)
    }

    /// Whether this waiting message may become part of `turn`. A user's joins their own turns. An
    /// admin's also joins the turn that it was sent to steer, and one started with the same
    /// credential, because the shared secret's runs have a different owner on each connection.
    pub fn may_join(&self, turn: &Run) -> bool {
        // A turn's way in decides its tools, and where its answer goes.
        let way = |run: &Run| (run.options.origin, run.options.without_accounts);
        if way(self) != way(turn) {
            return false;
        }
        let (admin, steers) = (&self.options.admin, self.options.steers.as_ref());
        // An API client would get the other message's answer as its own.
        turn.options.client.is_none()
            && (self.owner == turn.owner
                || (admin.is_some()
                    && (*admin == turn.options.admin || steers == Some(&turn.run_id))))
    }
}
