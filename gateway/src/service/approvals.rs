//! Listing and deciding approvals, and taking back "always".

use serde_json::json;

use super::Service;
use crate::domain::{
    Approval, Caller, Choice, Error, MAX_STANDING_APPROVALS, Permission, Result, SessionKey,
    StandingApproval, Verdict, commands,
};

/// The start of an id is enough from this length on.
const SHORT_ID_CHARS: usize = 8;
const USAGE: &str =
    "Answer with `/approve ID allow-once`, `/approve ID allow-always` or `/approve ID deny`.";

impl Service {
    /// Those that the caller may decide, in one session or in all.
    pub async fn pending_approvals(
        &self,
        caller: &Caller,
        key: Option<&SessionKey>,
    ) -> Result<Vec<(SessionKey, Approval)>> {
        caller.require(Permission::Approve)?;
        Ok(self
            .store
            .pending_approvals(&caller.tenant, caller.decidable_owner(), key)
            .await?)
    }

    /// Decided or not. To a caller who may not decide it, it does not exist.
    pub async fn approval(&self, caller: &Caller, id: &str) -> Result<(SessionKey, Approval)> {
        caller.require(Permission::Approve)?;
        let id = id.trim().to_ascii_lowercase();
        if id.len() < SHORT_ID_CHARS || !id.chars().all(|c| c.is_ascii_hexdigit() || c == '-') {
            return Err(Error::ApprovalNotFound);
        }
        match <[_; 1]>::try_from(self.store.approvals_by_id(&caller.tenant, &id).await?) {
            Ok([found]) if caller.may_decide(&found.1) => Ok(found),
            _ => Err(Error::ApprovalNotFound),
        }
    }

    /// Repeating a choice changes nothing, and succeeds.
    pub async fn decide_approval(&self, caller: &Caller, id: &str, choice: Choice) -> Result<()> {
        let (key, mut approval) = self.approval(caller, id).await?;
        if approval.resolution.is_none() {
            // It could not be listed or taken back.
            if choice == Choice::AllowAlways && caller.tenant.is_channel() {
                return Err(Error::NotAllowed(
                    "in a channel, a call can be allowed only once".to_owned(),
                ));
            }
            if choice == Choice::AllowAlways
                && self.standing_approvals(caller).await?.len() >= MAX_STANDING_APPROVALS
            {
                return Err(Error::TooManyStandingApprovals(MAX_STANDING_APPROVALS));
            }
            let choosing = self.apply(&key, |it| {
                commands::choose(it, caller, &approval.id, choice)
            });
            if choosing.await?.output {
                return Ok(());
            }
            approval = self.approval(caller, &approval.id).await?.1;
        }
        match approval.verdict() {
            Some(Verdict::Chosen(earlier)) if earlier == choice => Ok(()),
            Some(Verdict::Chosen(_) | Verdict::Withdrawn) => Err(Error::ApprovalResolved),
            Some(Verdict::TimedOut) | None => Err(Error::ApprovalNotFound),
        }
    }

    /// The calls that the caller always allows.
    pub async fn standing_approvals(&self, caller: &Caller) -> Result<Vec<StandingApproval>> {
        caller.require(Permission::Approve)?;
        Ok(self
            .store
            .standing_approvals(&caller.tenant, caller.person())
            .await?)
    }

    /// Returns whether the caller had it.
    pub async fn revoke_standing_approval(&self, caller: &Caller, id: &str) -> Result<bool> {
        caller.require(Permission::Approve)?;
        let record = caller.audit_record("approval.revoke", None, json!({"approvalId": id}));
        Ok(self
            .store
            .revoke_standing_approval(caller.person(), id, &record)
            .await?)
    }

    /// Carries out `/approve`, and returns its reply. Without arguments, it lists what waits in the session.
    pub(super) async fn approve_by_message(
        &self,
        caller: &Caller,
        key: &SessionKey,
        arguments: &str,
    ) -> Result<String> {
        let (id, choice) = match Vec::from_iter(arguments.split_whitespace())[..] {
            [] => {
                return Ok(waiting_report(
                    &self.pending_approvals(caller, Some(key)).await?,
                ));
            }
            [id, choice] if let Ok(choice) = choice.parse::<Choice>() => (id, choice),
            _ => return Ok(USAGE.to_owned()),
        };
        match self.decide_approval(caller, id, choice).await {
            Ok(()) => Ok(format!("Approval {choice} submitted for {id}.")),
            Err(
                refusal @ (Error::ApprovalNotFound
                | Error::ApprovalResolved
                | Error::TooManyStandingApprovals(_)),
            ) => Ok(format!("Nothing was decided: {refusal}.")),
            Err(error) => Err(error),
        }
    }
}

fn waiting_report(pending: &[(SessionKey, Approval)]) -> String {
    if pending.is_empty() {
        return "Nothing in this session waits for your approval.".to_owned();
    }
    // An indented block stays text, whatever the command holds.
    let block = |(_, it): &(_, Approval)| {
        format!(
            "`{}`:\n\n    {}\n\n",
            it.id,
            it.question.shown_with_place().replace('\n', "\n    ")
        )
    };
    String::from_iter(pending.iter().map(block)) + USAGE
}
