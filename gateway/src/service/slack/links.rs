//! Which user a Slack account is: by a verified address, or by a one-time link.

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::json;

use crate::domain::{Caller, Error, Owns, Permission, Result, SlackAccount};
use crate::service::Service;

impl Service {
    /// `None` if the account is nobody's. `email` is one that Slack has verified.
    pub async fn caller_for_slack(
        &self,
        account: &str,
        email: Option<&str>,
    ) -> Result<Option<Caller>> {
        let email = email.map(claw_config::canonical_user);
        let Some((tenant, user_id)) = self
            .store
            .user_of_slack_account(account, email.as_deref())
            .await?
        else {
            return Ok(None);
        };
        Ok(Some(
            self.caller_for(&tenant, &user_id).await?.at_most_write(),
        ))
    }

    /// A code with which a user can make the account theirs. Only that account may be shown it.
    pub async fn offer_slack_link(&self, account: &SlackAccount) -> Result<String> {
        let mut bytes = [0; 16];
        aws_lc_rs::rand::fill(&mut bytes)
            .map_err(|_| Error::Failed("the pod has no random numbers".to_owned()))?;
        let code = hex::encode(bytes);
        self.store
            .add_slack_link_code(&hash(&code), account)
            .await?;
        Ok(code)
    }

    /// The account that the code would link.
    pub async fn slack_link_offer(&self, caller: &Caller, code: &str) -> Result<SlackAccount> {
        caller.require(Permission::Write)?;
        if caller.owns == Owns::None {
            let problem =
                "the shared secret names nobody: sign in as yourself to link a Slack account";
            return Err(Error::Invalid(problem.to_owned()));
        }
        let account = self
            .store
            .slack_link_code(&caller.tenant, &hash(code))
            .await?;
        account.ok_or_else(used_up)
    }

    pub async fn link_slack_account(&self, caller: &Caller, code: &str) -> Result<SlackAccount> {
        let account = self.slack_link_offer(caller, code).await?;
        let record = caller.audit_record("slack.link", None, json!({"account": account.id}));
        let is_linked = self
            .store
            .link_slack_account(&account, caller.user_id(), &record)
            .await?;
        is_linked.then_some(account).ok_or_else(used_up)
    }

    /// Those that the caller has linked.
    pub async fn slack_accounts(&self, caller: &Caller) -> Result<Vec<SlackAccount>> {
        caller.require(Permission::Read)?;
        Ok(self
            .store
            .slack_accounts(&caller.tenant, caller.user_id())
            .await?)
    }

    /// Returns whether the caller had linked it.
    pub async fn unlink_slack_account(&self, caller: &Caller, account: &str) -> Result<bool> {
        caller.require(Permission::Write)?;
        let record = caller.audit_record("slack.unlink", None, json!({"account": account}));
        Ok(self
            .store
            .unlink_slack_account(account, caller.user_id(), &record)
            .await?)
    }
}

fn hash(code: &str) -> String {
    hex::encode(digest(&SHA256, code.trim().to_ascii_lowercase().as_bytes()))
}

fn used_up() -> Error {
    Error::Invalid(
        "this link has expired or has been used: write to the app in Slack for a new one"
            .to_owned(),
    )
}
