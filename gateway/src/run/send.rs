//! Admission: a user's message becomes a run, once.

use claw_config::QueueMode;
use claw_protocol::ErrorShape;
use serde_json::json;
use xxhash_rust::xxh3::Xxh3;

use super::commands::Command;
use super::files::{self, Upload};
use super::queue::MAX_QUEUED;
use super::{Caller, Result, Runner, refusal, unauthorized};
use crate::cluster::Order;
use crate::store::{
    Assignment, Locked, NewRun, Run, RunKind, RunOptions, SendPolicy, Session, SessionKey,
    StoreError,
};
use crate::transcript::{
    AbortCause, Attachment, Body, Content, ReplyTarget, Shown, UserMessage, cut, new_id,
};

/// How much of the message replied to the model is shown.
const QUOTED_CHARS: usize = 4000;

pub struct Message {
    pub key: SessionKey,
    pub run_id: String,
    pub text: String,
    pub uploads: Vec<Upload>,
    pub reply_to_id: Option<String>,
    /// The leaf that the sender last saw, where `Some(None)` is an empty transcript.
    pub expected_leaf: Option<Option<String>>,
    pub session_id: Option<String>,
    pub allows_commands: bool,
    pub options: RunOptions,
}

pub enum Accepted {
    Started {
        interrupted: bool,
    },
    /// The key was used before, by this run.
    Repeated(Box<Run>),
    /// The message was `/stop`, and aborted these runs.
    Stopped(Vec<String>),
}

impl Message {
    /// Text alone, which is never taken for a command.
    pub fn plain(key: SessionKey, run_id: String, text: String, options: RunOptions) -> Self {
        Self {
            key,
            run_id,
            text,
            uploads: Vec::new(),
            reply_to_id: None,
            expected_leaf: None,
            session_id: None,
            allows_commands: false,
            options,
        }
    }

    pub(super) fn new_run(&self, caller: &Caller, kind: RunKind) -> NewRun {
        let texts = [
            "send",
            &self.text,
            self.reply_to_id.as_deref().unwrap_or_default(),
        ]
        .map(str::as_bytes);
        let hash = request_hash(
            texts
                .into_iter()
                .chain(self.uploads.iter().map(Upload::identity)),
        );
        NewRun {
            run_id: self.run_id.clone(),
            kind,
            owner: caller.owner.clone(),
            request_hash: hash,
            entry_id: new_id(),
            options: caller.sign(self.options.clone()),
        }
    }
}

impl Runner {
    /// Returns once the message is committed.
    pub async fn send(&self, caller: &Caller, message: Message) -> Result<Accepted> {
        if let Some((command, argument)) = Command::parse(&message) {
            return self.run_command(caller, &message, command, argument).await;
        }
        if self.start_under_late_lock(caller, &message).await? {
            return Ok(Accepted::Started { interrupted: false });
        }
        let mut locked = self.lock_or_create(caller, &message.key).await?;
        let new = message.new_run(caller, RunKind::Turn);
        if let Some(run) = earlier_use(&mut locked, &new).await? {
            return Ok(Accepted::Repeated(Box::new(run)));
        }
        check_leaf(&mut locked, &message).await?;
        let interrupted = self.admit(&mut locked, caller, new, &message).await?;
        self.commit(locked).await?;
        let accepted = Accepted::Started {
            interrupted: interrupted.is_some(),
        };
        if let Some(assignment) = interrupted {
            self.tell_holder(assignment, |assignment| Order::Abort {
                assignment,
                cause: AbortCause::Interrupt,
            });
        }
        Ok(accepted)
    }

    /// The short way, for a session that was idle when last seen and a message that needs nothing
    /// looked up. Any other case, a used key and every refusal are left to the ordinary lock.
    async fn start_under_late_lock(&self, caller: &Caller, message: &Message) -> Result<bool> {
        let is_plain = |session: &Session| {
            message.uploads.is_empty()
                && message.reply_to_id.is_none()
                && (message.expected_leaf.as_ref()).is_none_or(|leaf| *leaf == session.leaf_id)
        };
        let Some(session) = self.idle_sessions.take(&message.key).filter(is_plain) else {
            return Ok(false);
        };
        let now = self.membership.now_ms();
        let Some(mut locked) = self.store.lock_late(session, Vec::new(), now).await? else {
            return Ok(false);
        };
        let new = message.new_run(caller, RunKind::Turn);
        if self.admit(&mut locked, caller, new, message).await.is_err() {
            return Ok(false);
        }
        match self.commit(locked).await {
            Ok(_) => Ok(true),
            Err(StoreError::NeedsLock) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// Starts or queues the message. Returns the run that it interrupts.
    pub(super) async fn admit(
        &self,
        locked: &mut Locked,
        caller: &Caller,
        mut new: NewRun,
        message: &Message,
    ) -> Result<Option<Assignment>> {
        if locked.session.details.send_policy == Some(SendPolicy::Deny) {
            return Err(refusal("send blocked by session policy", "send-policy"));
        }
        let attachments = files::describe(locked, &message.uploads).await?;
        if attachments.iter().any(Attachment::is_image) {
            let model = self.agents.model_of(&locked.session);
            if !model.takes_images() {
                return Err(refusal(
                    &format!("the model {} does not take images", model.reference()),
                    "unsupported-attachment",
                ));
            }
        }
        if locked.queue().count() >= MAX_QUEUED {
            let full = ErrorShape::retry_later(format!(
                "{MAX_QUEUED} messages are already waiting in this session"
            ));
            return Err(full.with_details(json!({"reason": "queue-full", "limit": MAX_QUEUED})));
        }
        self.check_limits(locked).await?;
        let reply_to = match &message.reply_to_id {
            Some(id) => reply_target(locked, id).await?,
            None => None,
        };
        files::attach(locked, &new.entry_id, &message.uploads, &attachments).await?;
        let content = Content::User(UserMessage {
            text: message.text.clone(),
            attachments,
            reply_to,
        });
        let input = caller.authored(Body::of_run(&new.run_id, content));
        locked.changed("send");

        let Some(turn) = locked.turn().map(|run| run.assignment(&message.key)) else {
            locked.append(&new.entry_id, input).await?;
            locked
                .start_new(new, self.membership.place(&message.key))
                .await?;
            return Ok(None);
        };
        let mode = match new.options.queue_mode.unwrap_or(self.default_queue_mode) {
            QueueMode::Interrupt | QueueMode::Steer if !caller.may_stop(&turn.owner) => {
                match new.options.queue_mode {
                    Some(_) => return Err(unauthorized()),
                    // The sender asked for nothing that they may not do.
                    None => QueueMode::Followup,
                }
            }
            mode => mode,
        };
        new.options.queue_mode = Some(mode);
        new.options.steers = (mode == QueueMode::Steer).then(|| turn.run_id.clone());
        locked.enqueue(new, &input).await?;
        if mode != QueueMode::Interrupt {
            return Ok(None);
        }
        locked.flag_abort(turn.run, AbortCause::Interrupt).await?;
        caller
            .audit(
                locked,
                "abort",
                json!({"runIds": [turn.run_id], "cause": AbortCause::Interrupt}),
            )
            .await?;
        Ok(Some(turn))
    }
}

pub(super) fn request_hash<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let mut hasher = Xxh3::new();
    for part in parts {
        hasher.update(&(part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    format!("{:x}", hasher.digest128())
}

/// The run that the same request made before. Another request under its key is refused.
pub(super) async fn earlier_use(locked: &mut Locked, new: &NewRun) -> Result<Option<Run>> {
    match locked.find_run(&new.run_id).await? {
        Some(run) if run.request_hash != new.request_hash => Err(refusal(
            "this idempotencyKey was already used for another message in this session",
            "chat-request-conflict",
        )),
        found => Ok(found),
    }
}

/// A sender who names the current `sessionId` is on the right branch, even if it has grown since.
async fn check_leaf(locked: &mut Locked, message: &Message) -> Result<()> {
    let Some(expected) = message
        .expected_leaf
        .as_ref()
        .filter(|&expected| *expected != locked.session.leaf_id)
    else {
        return Ok(());
    };
    let is_ancestor = match expected {
        Some(id) => locked.entry(id).await?.is_some_and(|found| found.active),
        None => true,
    };
    if is_ancestor && message.session_id.as_ref() == Some(&locked.session.session_id) {
        return Ok(());
    }
    Err(refusal(
        "the session's active branch has changed: reload it and send again",
        "active-leaf-changed",
    ))
}

async fn reply_target(locked: &mut Locked, id: &str) -> Result<Option<ReplyTarget>> {
    let shown = locked
        .entry(id)
        .await?
        .filter(|found| found.active)
        .and_then(|found| Shown::of(&found.entry.body));
    Ok(shown.map(|shown| ReplyTarget {
        id: id.to_owned(),
        text: cut(&shown.text, QUOTED_CHARS).into_owned(),
        sender: shown.role,
    }))
}
