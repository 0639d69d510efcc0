//! A reply's draft, messages and files.

use claw_config::SlackStreaming;
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use super::progress::Delivery;
use crate::channels::slack::api::{Called, Failure};
use crate::channels::slack::members::{Sender, identify};
use crate::channels::slack::metrics::{METRICS, count};
use crate::channels::slack::pace::{EDIT_EVERY, POST_EVERY};
use crate::channels::slack::post::{MAX_TEXT_BYTES, Post, unless_refused};
use crate::channels::slack::split::split;
use crate::channels::slack::to_mrkdwn::{escape, render};
use crate::channels::slack::{Slack, buttons, files};
use crate::domain::{Assignment, Outcome, SlackReply};
use crate::metrics::InternalError;
use crate::service::{ReplyPart, ReplyState, RunStage};
use crate::shares::compute;
use crate::transcript::{Attachment, cut};

const DRAFT: &str = "draft";
/// A quick reply needs no draft.
const DRAFT_AFTER_MS: i64 = 700;
/// A job's reply is owed just before its run is sent.
const MISSING_FOR_MS: i64 = 60_000;
const MIN_TEXT_BYTES: usize = 500;
/// A longer text is rendered off the threads that serve clients.
const QUICK_TEXT_BYTES: usize = 16 * 1024;

/// `active` sessions share the edits. Returns whether nothing more can be done until the session changes.
pub async fn advance(slack: &Slack, replies: &[SlackReply], active: usize) -> Called<bool> {
    // The last is read first, so that a run is never seen as ended before an earlier one is.
    let mut states = Vec::new();
    for reply in replies.iter().rev() {
        states.push((reply, slack.service.slack_reply_state(reply).await?));
    }
    let mut is_idle = true;
    for (reply, state) in states.into_iter().rev() {
        let mut delivery = Delivery::resume(slack, reply).await?;
        if !may_receive(slack, reply).await? {
            delivery.close("dropped").await?;
            continue;
        }
        match delivery.show(state, active).await {
            Err(refusal @ Failure::Refused(..)) => {
                InternalError::Slack.report(format_args!("a reply is dropped: {refusal}"));
                delivery.close("dropped").await?;
            }
            shown => is_idle &= shown?,
        }
    }
    Ok(is_idle)
}

/// A job goes on after its Slack account has become a guest's, or is no longer its user's.
async fn may_receive(slack: &Slack, reply: &SlackReply) -> Called<bool> {
    let member = reply
        .key
        .name()
        .strip_prefix("slack:direct:")
        .map(str::to_uppercase);
    let Some((member, user)) = member.zip(reply.user_id.as_ref()) else {
        return Ok(true);
    };
    Ok(slack.config.admits_direct(&member)
        && matches!(identify(slack, &member).await?, Sender::User(it) if it.user_id() == user))
}

impl Delivery<'_> {
    async fn show(&mut self, state: ReplyState, active: usize) -> Called<bool> {
        for part in state.parts {
            self.post_part(part).await?;
        }
        match state.stage {
            RunStage::Queued => Ok(true),
            RunStage::Running(run) => {
                self.close_approvals(&[]).await?;
                self.draft(run, active).await.map(|()| false)
            }
            RunStage::Waiting(pending) => {
                for approval in &pending {
                    self.ask(approval).await?;
                }
                self.close_approvals(&pending).await
            }
            RunStage::Missing if self.now() - self.reply.at < MISSING_FOR_MS => Ok(false),
            RunStage::Missing => self.finish("dropped").await,
            RunStage::Ended(outcome) => {
                let note = match outcome {
                    Outcome::Final => None,
                    Outcome::Aborted { .. } => Some("_Stopped._".to_owned()),
                    Outcome::Error { message, .. } => {
                        Some(format!("That failed: {}", escape(&cut(&message, 500))))
                    }
                };
                if let Some(note) = note {
                    self.post("end", Post::formatted(&note)).await?;
                }
                self.finish("delivered").await
            }
        }
    }

    async fn messages(&self, markdown: String) -> Called<Vec<String>> {
        let limit = self.slack.config.text_chunk_limit;
        let limit = limit.map_or(MAX_TEXT_BYTES, |it| {
            (it as usize).clamp(MIN_TEXT_BYTES, MAX_TEXT_BYTES)
        });
        let is_quick = markdown.len() <= QUICK_TEXT_BYTES;
        let work = move || split(&render(&markdown), limit);
        Ok(if is_quick {
            work()
        } else {
            compute((), work).await?
        })
    }

    async fn post_part(&mut self, part: ReplyPart) -> Called<()> {
        for (number, message) in self.messages(part.text).await?.into_iter().enumerate() {
            self.post(&format!("{}-{number}", part.id), Post::formatted(&message))
                .await?;
        }
        for file in &part.files {
            let name = file.file_name.as_deref().unwrap_or("file");
            match self.post_file(file, name).await {
                Err(refusal @ Failure::Refused(..)) => {
                    let note = escape(&cut(
                        &format!("The file {name:?} was not sent. {refusal}"),
                        500,
                    ));
                    self.post(&file.id, Post::formatted(&note)).await?;
                }
                posted => posted?,
            }
        }
        Ok(())
    }

    async fn post_file(&mut self, file: &Attachment, name: &str) -> Called<()> {
        let (slack, reply) = (self.slack, self.reply);
        if self.progress.posted.contains_key(&file.id) {
            return Ok(());
        }
        let earlier = self.progress.uploaded.get(&file.id).cloned();
        let id = match earlier.clone() {
            Some(id) => id,
            None => match slack.service.slack_reply_file(reply, &file.id).await? {
                Some(bytes) => files::upload(slack, name, bytes).await?,
                None => return Ok(()),
            },
        };
        let _slot = slack.pace.wait(&reply.place.channel, POST_EVERY).await;
        self.progress.uploaded.insert(file.id.clone(), id.clone());
        self.save().await?;
        let shared = files::share(slack, &id, name, &reply.place).await;
        // An earlier try may have shared it.
        if earlier.is_some() {
            unless_refused(shared)?
        } else {
            shared?
        }
        self.progress.posted.insert(file.id.clone(), id);
        self.save().await
    }

    /// Does nothing while Slack's rate limits leave no room, since a later draft replaces this one.
    async fn draft(&mut self, run: Assignment, active: usize) -> Called<()> {
        let (slack, reply) = (self.slack, self.reply);
        let mode = slack.config.streaming.mode.unwrap_or_default();
        let ts = self.progress.posted.get(DRAFT).cloned();
        let due_at = match ts {
            Some(_) => self.progress.drafted_at + EDIT_EVERY.as_millis() as i64 * active as i64,
            None => reply.at + DRAFT_AFTER_MS,
        };
        if mode == SlackStreaming::Off || self.now() < due_at {
            return Ok(());
        }
        let so_far = match mode {
            SlackStreaming::Progress => String::new(),
            _ => slack.service.slack_reply_so_far(reply, run).await?,
        };
        let text = self
            .messages(so_far)
            .await?
            .pop()
            .unwrap_or_else(|| "_Working…_".to_owned());
        let hash = xxh3_64(text.as_bytes()).to_string();
        let slot = match ts {
            Some(_) if hash == self.progress.draft_hash || slack.api.is_limited("chat.update") => {
                None
            }
            Some(_) => slack.pace.try_now("chat.update", EDIT_EVERY),
            None => slack.pace.try_now(&reply.place.channel, POST_EVERY),
        };
        let Some(slot) = slot else { return Ok(()) };
        let post = Post::formatted(&text)
            .with_buttons(&[("Stop", buttons::STOP)], &buttons::value(reply, ""));
        (self.progress.draft_hash, self.progress.drafted_at) = (hash, self.now());
        let Some(ts) = ts else {
            return unless_refused(self.post_in(slot, DRAFT, post).await);
        };
        unless_refused(
            slack
                .api
                .call("chat.update", post.replacing(&reply.place.channel, &ts))
                .await,
        )?;
        self.save().await
    }

    /// Removes what was there only while the run was open. Returns whether that is done.
    async fn finish(&mut self, outcome: &str) -> Called<bool> {
        let (slack, reply) = (self.slack, self.reply);
        if let Some(ts) = self.progress.posted.get(DRAFT) {
            let slot = slack.pace.try_now("chat.delete", EDIT_EVERY);
            let Some(_slot) = slot.filter(|_| !slack.api.is_limited("chat.delete")) else {
                return Ok(false);
            };
            unless_refused(
                slack
                    .api
                    .call(
                        "chat.delete",
                        json!({"channel": reply.place.channel, "ts": ts}),
                    )
                    .await,
            )?;
            self.progress.posted.remove(DRAFT);
            self.save().await?;
        }
        if !self.close_approvals(&[]).await? {
            return Ok(false);
        }
        self.close(outcome).await.map(|()| true)
    }

    async fn close(&self, outcome: &str) -> Called<()> {
        if self
            .slack
            .service
            .save_slack_reply(self.reply, None)
            .await?
        {
            count(&METRICS.replies, outcome);
        }
        Ok(())
    }
}
