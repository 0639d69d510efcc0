//! The NATS connection and its subjects. These hold the installation's id and hashes, never a key:
//!
//! - `claw.INSTALLATION.session.TENANT.SESSION.commit` and `.text`
//! - `claw.INSTALLATION.pod.POD` and `claw.INSTALLATION.pods`

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use async_nats::connection::State;
use async_nats::{Client, ConnectErrorKind, ConnectOptions, Message, ServerAddr, Subscriber};
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt};
use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{Announcement, Order, Request, Topic};
use crate::domain::{SessionKey, Tenant};
use crate::metrics::{InternalError, NATS_UP};
use crate::store::OpenError;

/// The client gives up after two unanswered pings, so a silent partition shows within seconds.
const PING_EVERY: Duration = Duration::from_secs(2);
const ROUND_TRIP_LIMIT: Duration = Duration::from_millis(500);
const RECONNECT_STEP: Duration = Duration::from_millis(100);
const SEND_QUEUE: usize = 16_384;

pub struct NatsSettings {
    /// One URL, or several with commas between them.
    pub url: String,
    pub credentials_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
}

#[derive(Clone)]
pub struct NatsLink {
    client: Client,
    prefix: Arc<str>,
}

/// The subscription ends when this is dropped.
pub struct Subscription {
    _forwarding: AbortOnDropHandle<()>,
    established: CancellationToken,
}

impl Subscription {
    /// Completes once the server knows of the subscription, or that has taken too long.
    pub fn established(&self) -> impl Future<Output = ()> + use<> {
        let established = self.established.clone();
        timeout(ROUND_TRIP_LIMIT, established.cancelled_owned()).map(drop)
    }
}

impl NatsLink {
    pub async fn connect(settings: &NatsSettings, installation: &str) -> Result<Self, OpenError> {
        NATS_UP.set(0);
        let (servers, options) = settings.to_options().await?;
        let options = options
            .name("claw-gateway")
            .no_echo()
            .ping_interval(PING_EVERY)
            .client_capacity(SEND_QUEUE)
            .reconnect_delay_callback(|attempts| {
                RECONNECT_STEP * attempts.saturating_sub(1).min(10) as u32
            })
            .event_callback(|event| async { log_event(event) });
        let connected = options.connect(servers).await;
        let client = connected.map_err(|error| match error.kind() {
            ConnectErrorKind::Authentication
            | ConnectErrorKind::AuthorizationViolation
            | ConnectErrorKind::Tls => OpenError::Fatal(anyhow!("cannot use NATS: {error}")),
            _ => OpenError::NotYet(error.to_string()),
        })?;
        NATS_UP.set(1);
        Ok(Self {
            client,
            prefix: format!("claw.{installation}").into(),
        })
    }

    pub(super) fn publish(&self, announcement: &Announcement) {
        let (key, mut payload) = (announcement.key(), encode(announcement));
        if let Announcement::Commit(commit) = announcement
            && payload.len() > self.client.max_payload()
        {
            payload = encode(&Announcement::Head(commit.head.clone()));
        }
        let kind = match announcement {
            Announcement::Text(_) => "text",
            _ => "commit",
        };
        self.send(self.session_subject(&key.tenant, Some(key), kind), payload);
    }

    pub(super) fn subscribe(
        &self,
        topic: &Topic,
        inbox: mpsc::Sender<Announcement>,
    ) -> Subscription {
        let subject = match topic {
            Topic::Tenant(tenant) => self.session_subject(tenant, None, "*"),
            Topic::Commits(tenant) => self.session_subject(tenant, None, "commit"),
            Topic::Session(key) => self.session_subject(&key.tenant, Some(key), "*"),
        };
        let established = CancellationToken::new();
        let (link, on_established) = (self.clone(), established.clone().drop_guard());
        let forwarding = tokio::spawn(async move {
            let Some(mut messages) = link.messages_on(subject).await else {
                return;
            };
            // Boxing keeps the request out of the task, which lasts as long as the subscription.
            Box::pin(link.round_trip()).await;
            drop(on_established);
            while let Some(message) = messages.next().await {
                if let Some(announcement) = decode(&message) {
                    let _ = inbox.send(announcement).await;
                }
            }
            InternalError::Subscribe.report("NATS ended a subscription");
        });
        Subscription {
            _forwarding: AbortOnDropHandle::new(forwarding),
            established,
        }
    }

    pub(super) async fn take_orders(&self, pod: &str, inbox: &mpsc::Sender<Request>) {
        for subject in [self.pod_subject(Some(pod)), self.pod_subject(None)] {
            let Some(mut messages) = self.messages_on(subject).await else {
                continue;
            };
            let (link, inbox) = (self.clone(), inbox.clone());
            tokio::spawn(async move {
                while let Some(message) = messages.next().await {
                    if let Some(order) = decode(&message) {
                        let answer = message.reply.map(|to| link.answer_to(to.to_string()));
                        let _ = inbox.send(Request { order, answer }).await;
                    }
                }
                InternalError::Subscribe.report("NATS ended the subscription to orders");
            });
        }
        self.round_trip().await;
    }

    /// Tells one pod, or all the others.
    pub(super) fn tell(&self, pod: Option<&str>, order: &Order) {
        self.send(self.pod_subject(pod), encode(order));
    }

    pub(super) async fn ask(&self, pod: &str, order: &Order) -> Option<String> {
        if !self.is_connected() {
            InternalError::Unanswered.report("cannot ask another pod without NATS");
            return None;
        }
        let asking = self
            .client
            .request(self.pod_subject(Some(pod)), encode(order));
        let report = |error: &_| {
            InternalError::Unanswered.report(format_args!("pod {pod} did not answer: {error}"))
        };
        decode(&asking.await.inspect_err(report).ok()?)?
    }

    /// The client's `flush` only empties its buffer. The server's "no responders" proves that it
    /// has seen all that was sent before.
    pub(super) async fn round_trip(&self) {
        let subject = format!("{}.nobody", self.prefix);
        let request = self.client.request(subject, Bytes::new());
        if self.is_connected() && timeout(ROUND_TRIP_LIMIT, request).await.is_err() {
            InternalError::Unanswered.report("NATS did not answer in time");
        }
    }

    async fn messages_on(&self, subject: String) -> Option<Subscriber> {
        let report =
            |error: &_| InternalError::Subscribe.report(format_args!("cannot subscribe: {error}"));
        let subscribed = self.client.subscribe(subject).await;
        subscribed.inspect_err(report).ok()
    }

    fn answer_to(&self, subject: String) -> oneshot::Sender<String> {
        let (answer, answered) = oneshot::channel();
        let link = self.clone();
        tokio::spawn(async move { link.send(subject, encode(&answered.await.ok())) });
        answer
    }

    fn send(&self, subject: String, payload: Bytes) {
        let report = |cause: &dyn Display| {
            InternalError::Publish.report(format_args!("dropped a message for NATS: {cause}"))
        };
        if !self.is_connected() {
            return report(&"there is no connection");
        }
        // This is polled once: it only queues the message, and a full queue must not delay a run.
        match tokio::task::unconstrained(self.client.publish(subject, payload)).now_or_never() {
            Some(Ok(())) => {}
            Some(Err(error)) => report(&error),
            None => report(&"the queue is full"),
        }
    }

    fn is_connected(&self) -> bool {
        self.client.connection_state() == State::Connected
    }

    fn session_subject(&self, tenant: &Tenant, key: Option<&SessionKey>, kind: &str) -> String {
        let session = key.map_or_else(|| "*".to_owned(), |key| format!("{:x}", key.stable_hash()));
        let (prefix, tenant) = (&self.prefix, tenant.stable_hash());
        format!("{prefix}.session.{tenant:x}.{session}.{kind}")
    }

    fn pod_subject(&self, pod: Option<&str>) -> String {
        pod.map_or_else(
            || format!("{}.pods", self.prefix),
            |pod| format!("{}.pod.{pod}", self.prefix),
        )
    }
}

impl NatsSettings {
    /// Credentials move from the URL to the options: the client ignores them there, and may log it.
    async fn to_options(&self) -> anyhow::Result<(Vec<ServerAddr>, ConnectOptions)> {
        let mut options = ConnectOptions::new();
        let mut servers = Vec::new();
        for address in self.url.split(',') {
            let malformed = |_| anyhow!("the NATS URL must look like nats://HOST:4222");
            let address: ServerAddr = address.trim().parse().map_err(malformed)?;
            let decoded = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
            options = match (address.username(), address.password()) {
                (Some(user), Some(password)) => {
                    options.user_and_password(decoded(user), decoded(password))
                }
                (Some(token), None) => options.token(decoded(token)),
                (None, _) => options,
            };
            let mut url = address.into_inner();
            let _ = (url.set_username(""), url.set_password(None));
            servers.push(ServerAddr::from_url(url)?);
        }
        if let Some(file) = &self.credentials_file {
            let unreadable = || format!("cannot read NATS credentials from {}", file.display());
            let reading = options.credentials_file(file);
            options = reading.await.with_context(unreadable)?;
        }
        if let Some(file) = &self.ca_file {
            options = options
                .add_root_certificates(file.clone())
                .require_tls(true);
        }
        Ok((servers, options))
    }
}

fn log_event(event: async_nats::Event) {
    use async_nats::Event::*;
    match event {
        Connected => {
            NATS_UP.set(1);
            tracing::info!("connected to NATS");
        }
        Disconnected => {
            NATS_UP.set(0);
            tracing::warn!(
                "lost NATS: until it is back, other pods' live text is missing and the rest comes late"
            );
        }
        SlowConsumer(_) => InternalError::InboxFull.report("dropped a message from NATS"),
        ServerError(error) => tracing::warn!("NATS reports: {error}"),
        other => tracing::debug!("NATS: {other}"),
    }
}

/// serde's error is left out of the log, because it can quote the message.
fn decode<T: DeserializeOwned>(message: &Message) -> Option<T> {
    let report = |_: &_| InternalError::Decode.report("ignored an unreadable message from NATS");
    serde_json::from_slice(&message.payload)
        .inspect_err(report)
        .ok()
}

fn encode(message: &impl Serialize) -> Bytes {
    serde_json::to_vec(message)
        .expect("messages have only string keys")
        .into()
}
