//! A user's own accounts at MCP servers.

use serde_json::json;

use super::Service;
use crate::domain::{Caller, Error, Permission, Result};
use crate::settings::Settings;
use crate::store::AccountKey;
use crate::tools::accounts::{self, AccountState, Begun, Callback};

pub struct ListedAccount<'a> {
    pub server: &'a str,
    pub state: AccountState,
    pub connected_at: Option<i64>,
}

impl Service {
    /// One for each server at which the caller may connect an account.
    pub async fn accounts<'a>(
        &self,
        caller: &Caller,
        settings: &'a Settings,
    ) -> Result<Vec<ListedAccount<'a>>> {
        caller.require(Permission::Read)?;
        let mut listed = Vec::new();
        let Some(user) = caller.account_user() else {
            return Ok(listed);
        };
        for (server, accounts) in settings.agents.tools.accounts(&caller.tenant, user) {
            let (state, connected_at) =
                match accounts.find(&accounts.key(&caller.tenant, user)).await? {
                    Ok(account) => (account.state(), Some(account.row.connected_at)),
                    Err(state) => (state, None),
                };
            listed.push(ListedAccount {
                server,
                state,
                connected_at,
            });
        }
        Ok(listed)
    }

    pub async fn connect_account(
        &self,
        caller: &Caller,
        settings: &Settings,
        server: &str,
    ) -> Result<Begun> {
        let (user, tools) = (account_user(caller)?, &settings.agents.tools);
        let found = tools
            .accounts(&caller.tenant, user)
            .into_iter()
            .find(|(name, _)| *name == server);
        let unknown =
            || Error::Invalid("you have no such server to connect an account at".to_owned());
        let (_, accounts) = found.ok_or_else(unknown)?;
        let _room = tools.account_connection(&caller.tenant).await?;
        accounts.begin(&accounts.key(&caller.tenant, user)).await
    }

    /// Returns the server's name.
    pub async fn complete_account(
        &self,
        caller: &Caller,
        settings: &Settings,
        callback: Callback,
    ) -> Result<String> {
        let (user, tools) = (account_user(caller)?, &settings.agents.tools);
        let servers = Vec::from_iter(
            tools
                .accounts(&caller.tenant, user)
                .into_iter()
                .map(|it| it.1),
        );
        let _room = tools.account_connection(&caller.tenant).await?;
        accounts::finish(&self.store, servers, caller, user, callback).await
    }

    /// Returns whether it was connected. The server need no longer be in the settings.
    pub async fn disconnect_account(
        &self,
        caller: &Caller,
        settings: &Settings,
        server: &str,
    ) -> Result<bool> {
        let key = AccountKey {
            tenant: caller.tenant.clone(),
            user_id: account_user(caller)?.to_owned(),
            server: server.to_owned(),
        };
        let record = caller.audit_record("account-disconnect", None, json!({"server": server}));
        let was_connected = self.store.delete_account(&key, &record).await?;
        if was_connected {
            settings.agents.tools.forget_account(&key);
        }
        Ok(was_connected)
    }
}

fn account_user(caller: &Caller) -> Result<&str> {
    caller.require(Permission::Write)?;
    let why = "the shared secret names nobody, so it has no accounts: sign in as yourself";
    caller
        .account_user()
        .ok_or_else(|| Error::Invalid(why.to_owned()))
}
