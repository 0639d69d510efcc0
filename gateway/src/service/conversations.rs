//! Finds the session for a request whose client may keep the conversation itself, and sends it what it lacks.
//!
//! After each reply, the hash of the conversation as the client now has it is stored with the entry
//! that it ends at. A request whose history has that hash goes on from there. Any other history
//! starts a one-off session or, in a session that the client has named, a new branch.

use std::sync::Arc;

use aws_lc_rs::digest::Context;
use claw_config::{QueueMode, ThinkingLevel};
use futures_util::stream;
use serde_json::json;

use super::conversation::{Conversation, add_reply, hash_of};
use super::{Service, UploadRoute};
use crate::cluster::Topic;
use crate::domain::commands::{self, AbortTarget, Accepted};
use crate::domain::{
    Caller, ClientSettings, DAY_MS, Error, Follows, History, Message, Origin, Permission, Result,
    RunOptions, SessionKey, Upload,
};
use crate::events::{Follower, Following};
use crate::store::Place;
use crate::transcript::{Content, Reply, new_id};
use crate::writer::Target;

/// For how long a conversation in a listed session is recognised.
const KEPT_MS: i64 = 30 * DAY_MS;
const REFUSED_KEPT_MS: i64 = 60_000;

pub enum Destination {
    /// This session, whatever it holds.
    Named(SessionKey),
    /// This session, unless the request belongs to another conversation than the one in it.
    Preferred(SessionKey),
    OneOff,
}

pub struct Completion {
    pub agent_id: String,
    pub destination: Destination,
    pub conversation: Conversation,
    pub settings: ClientSettings,
    pub thinking: Option<ThinkingLevel>,
    pub idempotency_key: Option<String>,
}

/// The run that answers a request.
pub struct Joined {
    pub key: SessionKey,
    pub run_id: String,
    /// An earlier request with the same idempotency key has started it.
    pub is_repeat: bool,
    scope: String,
    conversation: Context,
    is_whole: bool,
    is_one_off: bool,
    _following: Option<Following>,
}

/// One request, while its session is being found.
struct Request<'a> {
    service: &'a Service,
    caller: &'a Caller,
    conversation: &'a Conversation,
    run_id: &'a str,
    has_key: bool,
    options: RunOptions,
    follower: Option<Arc<dyn Follower>>,
    /// The person, the agent and the session that was asked for. No conversation is recognised outside it.
    scope: String,
    fingerprint: String,
    /// The listed session that was asked for.
    listed: Option<&'a SessionKey>,
    /// The same for each request with this idempotency key.
    one_off: SessionKey,
}

impl Completion {
    /// The same for each of a person's requests with this idempotency key.
    pub fn run_id(&self, caller: &Caller) -> String {
        let key = self.idempotency_key.clone().unwrap_or_else(new_id);
        format!("chatcmpl-{}", hash_of(&[caller.person(), &key]))
    }
}

impl Service {
    /// Returns once the request is committed. `follower` gets the session's events from before that.
    pub async fn join_conversation(
        &self,
        caller: &Caller,
        completion: Completion,
        run_id: &str,
        follower: Option<Arc<dyn Follower>>,
    ) -> Result<Joined> {
        caller.require(Permission::Write)?;
        let Completion {
            agent_id,
            destination,
            conversation,
            mut settings,
            thinking,
            idempotency_key,
        } = completion;
        if let Some(name) = &mut settings.model {
            caller.require(Permission::Admin)?;
            let current = self.settings.current();
            let found = current.agents.models.find(name.trim());
            let model = current
                .agents
                .usable_among(found.as_slice(), &caller.groups)
                .pop();
            let unknown = || Error::Invalid(format!("unknown model {name:?}"));
            *name = model.ok_or_else(unknown)?.reference();
        }
        // Only a session that the client has named is sure to be one that its user can open.
        settings.may_wait = matches!(destination, Destination::Named(_));
        let listed = match &destination {
            Destination::Named(key) | Destination::Preferred(key) => Some(key),
            Destination::OneOff => None,
        };
        let scope = hash_of(&[
            caller.person(),
            &agent_id,
            listed.map_or("", SessionKey::as_str),
        ]);
        let said = hex::encode(conversation.whole.clone().finish());
        let request = Request {
            service: self,
            caller,
            conversation: &conversation,
            run_id,
            has_key: idempotency_key.is_some(),
            fingerprint: hash_of(&[&scope, &said, &json!([settings, thinking]).to_string()]),
            options: RunOptions {
                origin: Origin::Http,
                client: Some(Arc::new(settings)),
                queue_mode: Some(QueueMode::Followup),
                thinking,
                ..RunOptions::default()
            },
            follower,
            scope,
            listed,
            one_off: one_off_key(caller, &agent_id, run_id),
        };
        match &destination {
            Destination::Named(key) => request.join_named(key).await,
            Destination::Preferred(_) | Destination::OneOff => request.join_any().await,
        }
    }

    /// Notes the reply as the client has got it, so that its next request goes on from `entry_id`.
    pub async fn note_reply(&self, joined: &Joined, reply: &Reply, entry_id: &str) -> Result<()> {
        let mut conversation = joined.conversation.clone();
        add_reply(&mut conversation, reply);
        let id = hash_of(&[&joined.scope, &hex::encode(conversation.finish())]);
        let place = Place {
            key: joined.key.clone(),
            leaf_id: Some(entry_id.to_owned()),
            is_whole: joined.is_whole,
        };
        Ok(self
            .store
            .set_place(&id, &place, self.place_expiry(joined.is_one_off))
            .await?)
    }

    fn place_expiry(&self, is_one_off: bool) -> i64 {
        let one_off_ms = i64::from(self.settings.current().config.session.one_off_seconds()) * 1000;
        self.membership.now_ms() + if is_one_off { one_off_ms } else { KEPT_MS }
    }
}

fn one_off_key(caller: &Caller, agent_id: &str, run_id: &str) -> SessionKey {
    let id = uuid::Builder::from_random_bytes(
        xxhash_rust::xxh3::xxh3_128(run_id.as_bytes()).to_le_bytes(),
    );
    SessionKey::new(
        caller.tenant.clone(),
        &format!("agent:{agent_id}:openai:{}", id.into_uuid()),
    )
}

fn start_of(key: &SessionKey) -> Place {
    Place {
        key: key.clone(),
        leaf_id: None,
        is_whole: true,
    }
}

impl Request<'_> {
    async fn join_named(&self, key: &SessionKey) -> Result<Joined> {
        if self.conversation.history_hash().is_none() && !self.client_sends_history().await? {
            return self.send(key, Follows::Anything, false).await;
        }
        if let Some(place) = self.known_place().await?.filter(|it| it.key == *key) {
            self.note_history_client(key).await;
            match self.send_at(&place).await {
                Err(Error::BranchChanged) => {}
                sent => return sent,
            }
        }
        self.caller.require_for(Permission::Write, key)?;
        let target = Target {
            idempotency_key: Some(self.run_id),
            ..key.into()
        };
        self.service
            .apply(target, |it| commands::start_over(it, self.caller))
            .await?;
        match self.send_at(&start_of(key)).await {
            Err(Error::BranchChanged) => Err(Error::SessionBusy),
            sent => sent,
        }
    }

    /// A session that has moved on from a place does not come back to it. So all requests with one
    /// idempotency key find their run at the place that the first has claimed, or else in the one-off session.
    async fn join_any(&self) -> Result<Joined> {
        let mut place = self
            .choose_place()
            .await?
            .unwrap_or_else(|| start_of(&self.one_off));
        if self.has_key {
            let (store, expires_at) = (&self.service.store, self.service.place_expiry(true));
            let fingerprint;
            (place, fingerprint) = store
                .claim_place(self.run_id, &place, &self.fingerprint, expires_at)
                .await?;
            if fingerprint != self.fingerprint {
                return Err(Error::KeyReused);
            }
        }
        let sent = match self.send_at(&place).await {
            Err(Error::BranchChanged) => self.send_at(&start_of(&self.one_off)).await,
            sent => sent,
        };
        match (&sent, self.listed) {
            (Ok(_), Some(key)) => self.note_history_client(key).await,
            (Ok(_) | Err(Error::Unavailable(_) | Error::Exhausted(_) | Error::Failed(_)), _) => {}
            // A refused request stores nothing that counts against its tenant, so its claim must not last.
            (Err(_), _) if self.has_key => {
                let expires_at = self.service.membership.now_ms() + REFUSED_KEPT_MS;
                let _ = self
                    .service
                    .store
                    .set_place(self.run_id, &place, expires_at)
                    .await;
            }
            (Err(_), _) => {}
        }
        sent
    }

    async fn choose_place(&self) -> Result<Option<Place>> {
        let is_usable = |place: &Place| place.is_whole || self.conversation.brings_results();
        let known = self.known_place().await?.filter(is_usable);
        let (None, Some(key)) = (&known, self.listed) else {
            return Ok(known);
        };
        let (state, _) = self.service.store.load(key, None).await?;
        if state.session.depth == 0 {
            return Ok(Some(start_of(key)));
        }
        // From a client that sends its history, a message without one begins another conversation.
        let is_apart = state.turn().is_some()
            || self.conversation.history_hash().is_some()
            || self.client_sends_history().await?;
        Ok((!is_apart).then(|| Place {
            key: key.clone(),
            leaf_id: state.session.leaf_id,
            is_whole: false,
        }))
    }

    async fn known_place(&self) -> Result<Option<Place>> {
        let Some(hash) = self.conversation.history_hash() else {
            return Ok(None);
        };
        Ok(self
            .service
            .store
            .place(&self.caller.tenant, &hash_of(&[&self.scope, &hash]))
            .await?)
    }

    async fn client_sends_history(&self) -> Result<bool> {
        Ok(self
            .service
            .store
            .place(&self.caller.tenant, &self.scope)
            .await?
            .is_some())
    }

    /// A failure does not refuse the request, and the client's next one notes it again.
    async fn note_history_client(&self, key: &SessionKey) {
        if self.conversation.has_finished_turn() {
            let expires_at = self.service.place_expiry(false);
            let _ = self
                .service
                .store
                .set_place(&self.scope, &start_of(key), expires_at)
                .await;
        }
    }

    async fn send_at(&self, place: &Place) -> Result<Joined> {
        let follows = place
            .leaf_id
            .clone()
            .map_or(Follows::Nothing, Follows::Entry);
        self.send(&place.key, follows, place.is_whole).await
    }

    async fn send(&self, key: &SessionKey, follows: Follows, is_whole: bool) -> Result<Joined> {
        let (service, caller) = (self.service, self.caller);
        let mut message = Message::plain(
            key.clone(),
            self.run_id.to_owned(),
            String::new(),
            self.options.clone(),
        );
        message.is_one_off = self.listed != Some(key);
        let follow = |follower| service.follow(caller, Topic::Session(key.clone()), follower);
        let following = self.follower.clone().map(follow).transpose()?;
        let sending = async {
            self.fill(&mut message, follows).await?;
            if let Some(following) = &following {
                following.established().await;
            }
            service.send(caller, &mut message).await
        };
        let sent = sending.await;
        match &sent {
            Ok(Accepted::Stored) => {}
            // It may have been stored after all. Without a key, the client's retry would be a second run.
            Err(Error::Unavailable(_)) if !self.has_key => {
                let run = AbortTarget {
                    run_id: Some(message.run_id.clone()),
                    ..AbortTarget::default()
                };
                let _ = service.abort(caller, Some(key), &run).await;
            }
            Err(Error::Unavailable(_)) => {}
            _ => {
                for upload in &message.uploads {
                    // One that cannot be discarded expires.
                    let _ = service
                        .discard_upload(caller, UploadRoute::Inline, &upload.id)
                        .await;
                }
            }
        }
        Ok(Joined {
            is_repeat: matches!(sent?, Accepted::Repeated(_)),
            key: message.key,
            run_id: message.run_id,
            scope: self.scope.clone(),
            conversation: self.conversation.whole.clone(),
            is_whole,
            is_one_off: message.is_one_off,
            _following: following,
        })
    }

    /// Gives the message what its session lacks, and stores the files of that.
    async fn fill(&self, message: &mut Message, follows: Follows) -> Result<()> {
        let lacking = match follows {
            Follows::Nothing => self.conversation.all(),
            Follows::Anything | Follows::Entry(_) => self.conversation.new_part().to_vec(),
        };
        let mut entries = Vec::new();
        for said in lacking {
            entries.push((said.content, said.files.len()));
            for file in said.files {
                let label = format!("attachment {}", message.uploads.len() + 1);
                let body = stream::iter([Ok(file.bytes)]);
                let storing = self.service.upload(
                    self.caller,
                    UploadRoute::Inline,
                    &label,
                    &file.declared_type,
                    body,
                );
                message.uploads.push(Upload {
                    id: storing.await?.id,
                    file_name: file.name,
                    path: None,
                    inline: None,
                });
            }
        }
        if let Some((Content::User(last), _)) =
            entries.pop_if(|(it, _)| matches!(it, Content::User(_)))
        {
            message.text = last.text;
        }
        let fingerprint = self.fingerprint.clone();
        message.history = Some(Box::new(History {
            follows,
            entries,
            fingerprint,
        }));
        Ok(())
    }
}
