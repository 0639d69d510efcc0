//! What there is to show of a run whose reply is owed to Slack.

use bytes::Bytes;

use crate::domain::{
    Approval, Assignment, Caller, Outcome, Result, RunState, SessionKey, SlackReply,
};
use crate::service::Service;
use crate::transcript::{Attachment, Body, ShownMessage};

pub struct ReplyState {
    pub stage: RunStage,
    /// What the `message` tool has sent and then, once the run has ended, its answers.
    pub parts: Vec<ReplyPart>,
}

pub struct ReplyPart {
    pub id: String,
    pub text: String,
    pub files: Vec<Attachment>,
}

pub enum RunStage {
    /// It has not been sent yet, or its session is gone.
    Missing,
    Queued,
    Running(Assignment),
    Waiting(Vec<Approval>),
    Ended(Outcome),
}

impl Service {
    /// If the session is a conversation in Slack, the reply of the run that is about to be sent goes there too.
    pub async fn reply_in_slack(&self, key: &SessionKey, run_id: &str) -> Result<()> {
        Ok(self.store.reply_in_slack(key, run_id).await?)
    }

    pub async fn owed_slack_replies(&self) -> Result<Vec<SlackReply>> {
        Ok(self.store.owed_slack_replies().await?)
    }

    pub async fn owed_slack_reply(&self, id: i64) -> Result<Option<SlackReply>> {
        Ok(self.store.owed_slack_reply(id).await?)
    }

    /// Without `progress`, the reply is delivered. Returns false if this pod may post no more of it.
    pub async fn save_slack_reply(
        &self,
        reply: &SlackReply,
        progress: Option<&str>,
    ) -> Result<bool> {
        Ok(self
            .store
            .save_slack_reply(self.membership.id(), reply, progress)
            .await?)
    }

    pub async fn slack_reply_state(&self, reply: &SlackReply) -> Result<ReplyState> {
        let missing = ReplyState {
            stage: RunStage::Missing,
            parts: Vec::new(),
        };
        let Some(session) = self.store.session(&reply.key).await? else {
            return Ok(missing);
        };
        let run = self.store.find_run(&session, &reply.run_id).await?;
        // In a shared tenant, others can write in the session of a user's direct messages.
        let Some(run) = run.filter(|run| reply.user_id.as_ref().is_none_or(|it| *it == run.owner))
        else {
            return Ok(missing);
        };
        let mut bodies = self
            .store
            .sent_messages(&session, &run.run_id, &run.entry_id)
            .await?;
        let stage = match &run.state {
            RunState::Queued | RunState::Unknown { .. } => RunStage::Queued,
            RunState::Running(_) => RunStage::Running(run.assignment(&reply.key)),
            RunState::Waiting { .. } => {
                let pending = self
                    .store
                    .pending_approvals(&reply.key.tenant, None, Some(&reply.key))
                    .await?;
                let approvals = pending.into_iter().map(|(_, approval)| approval);
                RunStage::Waiting(approvals.filter(|it| it.run == run.row).collect())
            }
            RunState::Ended { ending, .. } => {
                for id in &ending.answers {
                    let stored = self.store.entry(&session, id).await?;
                    bodies.extend(stored.map(|it| (id.clone(), it.entry.body)));
                }
                RunStage::Ended(ending.outcome.clone())
            }
        };
        Ok(ReplyState {
            stage,
            parts: bodies.into_iter().filter_map(part).collect(),
        })
    }

    pub async fn slack_reply_so_far(&self, reply: &SlackReply, run: Assignment) -> Result<String> {
        self.text_so_far(&reader(reply), run).await
    }

    pub async fn slack_reply_approval(
        &self,
        reply: &SlackReply,
        id: &str,
    ) -> Result<Option<Approval>> {
        let mut found = self.store.approvals_by_id(&reply.key.tenant, id).await?;
        Ok(found.pop().map(|(_, approval)| approval))
    }

    pub async fn slack_reply_file(&self, reply: &SlackReply, id: &str) -> Result<Option<Bytes>> {
        Ok(self
            .download_whole(&reader(reply), id)
            .await?
            .map(|(_, bytes)| bytes))
    }
}

fn reader(reply: &SlackReply) -> Caller {
    Caller::gateway_reading(reply.key.tenant.clone())
}

fn part((id, body): (String, Body)) -> Option<ReplyPart> {
    let shown = ShownMessage::of(&body).filter(|it| !it.is_only_an_error())?;
    Some(ReplyPart {
        id,
        text: shown.text,
        files: shown.files,
    })
}
