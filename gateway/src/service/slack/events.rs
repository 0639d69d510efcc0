//! Keeping Slack's messages until they have been sent to their sessions.

use crate::domain::{Caller, Error, Message, Result, SlackEvent, SlackPlace};
use crate::service::Service;

const LEASE_MS: i64 = 6000;

impl Service {
    /// Makes this pod the one that works for Slack, unless another is. Returns the id of that pod.
    pub async fn claim_slack(&self) -> Result<String> {
        Ok(self
            .store
            .claim_slack(self.membership.id(), LEASE_MS)
            .await?)
    }

    /// Returns once it is committed, and whether it is new. With `needs_conversation`, it is kept only in one that has begun.
    pub async fn add_slack_event(
        &self,
        event: &SlackEvent,
        needs_conversation: bool,
    ) -> Result<bool> {
        Ok(self
            .store
            .add_slack_event(event, needs_conversation)
            .await?)
    }

    pub async fn waiting_slack_conversations(&self) -> Result<Vec<String>> {
        Ok(self.store.waiting_slack_conversations().await?)
    }

    pub async fn next_slack_event(&self, conversation: &str) -> Result<Option<SlackEvent>> {
        Ok(self.store.next_slack_event(conversation).await?)
    }

    pub async fn close_slack_event(&self, event: &SlackEvent) -> Result<()> {
        Ok(self.store.close_slack_event(event).await?)
    }

    pub async fn slack_conversation(
        &self,
        conversation: &str,
    ) -> Result<Option<crate::domain::SessionKey>> {
        Ok(self.store.slack_conversation(conversation).await?)
    }

    /// Sends the message, and records that its reply is owed at `place`. A repeat does nothing.
    pub async fn send_from_slack(
        &self,
        caller: &Caller,
        message: &mut Message,
        conversation: &str,
        place: &SlackPlace,
    ) -> Result<()> {
        match self.send(caller, message).await {
            // A repeat has new ids for its files.
            Ok(_) | Err(Error::KeyReused) => {}
            Err(error) => return Err(error),
        }
        let is_direct = !caller.tenant.is_channel();
        // All of a user's direct messages are one session, whichever thread they are in.
        let home = SlackPlace {
            channel: place.channel.clone(),
            thread: place.thread.clone().filter(|_| !is_direct),
        };
        let joining = self.store.join_slack_conversation(
            (&message.key, &message.run_id),
            (conversation, &home),
            place.thread.as_deref(),
            is_direct.then(|| caller.user_id()),
        );
        Ok(joining.await?)
    }
}
