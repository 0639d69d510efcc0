//! Listing, disabling and enabling users, and moving their history.

use std::time::Duration;

use claw_config::SHARED_SECRET_NAME;
use serde_json::json;

use super::Service;
use super::paging::page;
use crate::domain::commands::AbortTarget;
use crate::domain::{AuditRecord, Caller, Error, Move, Result, name_in_user_id};
use crate::store::{self, ListedUser, Moved};

/// A pod of an older release may still start a disabled user's runs.
const END_RUNS_EVERY: Duration = Duration::from_secs(10);

pub type UserFilter = store::UserFilter;

impl Service {
    /// One page, and whether there are more.
    pub async fn users(
        &self,
        caller: &Caller,
        filter: &UserFilter,
        limit: usize,
    ) -> Result<(Vec<ListedUser>, bool)> {
        caller.require_gateway_admin()?;
        let users = self
            .store
            .list_users(&caller.tenant, filter, limit as i64 + 1)
            .await?;
        Ok(page(users, limit))
    }

    /// `name` may also be a user's id or verified address. Returns whether such a user has logged in.
    pub async fn set_disabled(
        &self,
        caller: &Caller,
        name: &str,
        is_disabled: bool,
    ) -> Result<bool> {
        caller.require_gateway_admin()?;
        let name = name_in_user_id(name).unwrap_or(name).trim().to_lowercase();
        let refuse = |why: &str| Err(Error::Invalid(why.to_owned()));
        if name.is_empty() || name.contains(char::is_control) {
            return refuse("a user's name must be printable text");
        }
        if name == SHARED_SECRET_NAME {
            return refuse("the shared secret is no user: change it in the settings");
        }
        let (names, is_known) = self.store.names_of_user(&caller.tenant, &name).await?;
        if is_disabled && names.contains(&caller.name.to_lowercase()) {
            return refuse("you cannot disable yourself");
        }
        let action = if is_disabled {
            "users.disable"
        } else {
            "users.enable"
        };
        let record = caller.audit_record(action, None, json!({"name": name}));
        self.store
            .set_disabled(&names, is_disabled, &record)
            .await?;
        self.read_user_changes().await?;
        if is_disabled {
            self.end_runs_of_disabled().await?;
        }
        Ok(is_known)
    }

    /// One pod does this after each change and at intervals, so that it does not depend on the pod that was asked.
    pub async fn keep_ending_runs_of_disabled(&self) {
        let mut state = self.users.state.subscribe();
        loop {
            let _ = tokio::time::timeout(END_RUNS_EVERY, state.changed()).await;
            let has_disabled = !state.borrow().blocks.disabled.is_empty();
            if has_disabled && self.membership.is_first() && self.membership.reaches_database() {
                // The store has logged the cause, and the next round tries again.
                let _ = self.end_runs_of_disabled().await;
            }
        }
    }

    async fn end_runs_of_disabled(&self) -> Result<()> {
        let mut runs = self.store.owners_of_open_runs().await?;
        let is_disabled = |name: &str| {
            self.users
                .state
                .borrow()
                .blocks
                .disabled
                .contains(&name.to_lowercase())
        };
        runs.retain(|(_, owner)| name_in_user_id(owner).is_some_and(is_disabled));
        let mut result = Ok(());
        for (key, owner) in runs {
            let gateway = Caller::gateway_ending(key.tenant.clone(), Some(&owner));
            match self
                .abort(&gateway, Some(&key), &AbortTarget::default())
                .await
            {
                // Their run has ended meanwhile, and somebody else's is left.
                Ok(_) | Err(Error::NotRunStarter) => {}
                Err(error) => result = Err(error),
            }
        }
        result
    }

    pub async fn move_history(&self, caller: &Caller, mut wanted: Move) -> Result<Moved> {
        caller.require_gateway_admin()?;
        let refuse = |why: &str| Err(Error::Invalid(why.to_owned()));
        let (from, to) = (wanted.from.as_str(), wanted.to.as_str());
        if [from, to]
            .iter()
            .any(|it| it.is_empty() || it.contains(char::is_control))
        {
            return refuse("a tenant's name must be printable text");
        }
        if wanted
            .created_by
            .iter()
            .chain(&wanted.owner)
            .any(|id| name_in_user_id(id).is_none())
        {
            return refuse(
                "createdBy and owner must be ids of users, such as oidc:ann@example.com",
            );
        }
        if from == to && (wanted.created_by.is_none() || wanted.owner.is_none()) {
            return refuse("within one tenant, a move needs createdBy and owner");
        }
        let is_erasing = |tenant| {
            self.users
                .state
                .borrow()
                .blocks
                .erasing
                .contains_key(tenant)
        };
        if is_erasing(&wanted.from) || is_erasing(&wanted.to) {
            return refuse("one of the tenants is being erased");
        }
        // A tenant that is named after a user is that user's alone.
        let only_user = [to, from]
            .into_iter()
            .find(|it| name_in_user_id(it).is_some());
        wanted.owner = wanted.owner.or(only_user.map(str::to_owned));
        let details = json!({"to": to, "createdBy": wanted.created_by, "owner": wanted.owner});
        let record = AuditRecord {
            tenant: wanted.from.clone(),
            ..caller.audit_record("tenants.move", None, details)
        };
        self.store.audit(&record).await?;
        Ok(self.store.move_history(&wanted).await?)
    }
}
