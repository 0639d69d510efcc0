//! The NATS connection and its subjects. These hold the installation's id and hashes, never a key:
//!
//! - `claw.INSTALLATION.session.TENANT.SESSION.commit` and `.text`
//! - `claw.INSTALLATION.pod.POD` and `claw.INSTALLATION.pods`

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use async_nats::connection::State;
use async_nats::{Client, ConnectErrorKind, ConnectOptions, ServerAddr};
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt};
use percent_encoding::percent_decode_str;
use serde::Serialize;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{Event, Order, Request, Topic};
use crate::metrics::NATS_UP;
use crate::store::{OpenError, SessionKey, Tenant};

/// The client gives up after two unanswered pings, so a silent partition shows within seconds.
const PING_EVERY: Duration = Duration::from_secs(2);
const ROUND_TRIP_LIMIT: Duration = Duration::from_millis(500);
const SEND_QUEUE: usize = 16_384;

#[derive(Clone)]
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

/// Ends when it is dropped.
pub struct Subscription {
    _forwarding: AbortOnDropHandle<()>,
    established: CancellationToken,
}

impl Subscription {
    /// Completes once the server knows of the subscription, or that has taken too long.
    pub fn established(&self) -> impl Future<Output = ()> + use<> {
        let established = self.established.clone();
        tokio::time::timeout(ROUND_TRIP_LIMIT, established.cancelled_owned()).map(drop)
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
            .reconnect_delay_callback(|attempts| Duration::from_millis(100 * attempts.saturating_sub(1).min(10) as u64))
            .event_callback(|event| async move {
                match event {
                    async_nats::Event::Connected => {
                        NATS_UP.set(1);
                        tracing::info!("connected to NATS");
                    }
                    async_nats::Event::Disconnected => {
                        NATS_UP.set(0);
                        tracing::warn!("lost NATS: until it is back, other pods' live text is missing and the rest comes late");
                    }
                    async_nats::Event::ServerError(error) => tracing::warn!("NATS reports: {error}"),
                    other => tracing::debug!("NATS: {other}"),
                }
            });
        let client = options
            .connect(servers)
            .await
            .map_err(|error| match error.kind() {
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

    pub(super) fn publish(&self, event: &Event) {
        let mut payload = encode(event);
        if let Event::Change(change) = event
            && payload.len() > self.client.max_payload()
        {
            payload = encode(&Event::Head(change.head.clone()));
        }
        let kind = if matches!(event, Event::Text(_)) {
            "text"
        } else {
            "commit"
        };
        self.send(
            self.session_subject(&event.key().tenant, Some(event.key()), kind),
            payload,
        );
    }

    pub(super) fn subscribe(&self, topic: &Topic, inbox: mpsc::Sender<Event>) -> Subscription {
        let subject = match topic {
            Topic::Tenant(tenant) => self.session_subject(tenant, None, "*"),
            Topic::Commits(tenant) => self.session_subject(tenant, None, "commit"),
            Topic::Session(key) => self.session_subject(&key.tenant, Some(key), "*"),
        };
        let established = CancellationToken::new();
        let (link, on_established) = (self.clone(), established.clone().drop_guard());
        let forwarding = tokio::spawn(async move {
            let Ok(mut messages) = link.client.subscribe(subject).await else {
                return;
            };
            link.round_trip().await;
            drop(on_established);
            while let Some(message) = messages.next().await {
                if let Ok(event) = serde_json::from_slice(&message.payload) {
                    let _ = inbox.send(event).await;
                }
            }
        });
        Subscription {
            _forwarding: AbortOnDropHandle::new(forwarding),
            established,
        }
    }

    pub(super) async fn take_orders(&self, pod: &str, inbox: mpsc::Sender<Request>) {
        for subject in [self.pod_subject(Some(pod)), self.pod_subject(None)] {
            let Ok(mut messages) = self.client.subscribe(subject).await else {
                continue;
            };
            let (link, inbox) = (self.clone(), inbox.clone());
            tokio::spawn(async move {
                while let Some(message) = messages.next().await {
                    if let Ok(order) = serde_json::from_slice(&message.payload) {
                        let answer = message
                            .reply
                            .map(|subject| link.answer_to(subject.to_string()));
                        let _ = inbox.send(Request { order, answer }).await;
                    }
                }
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
            return None;
        }
        let answer = self
            .client
            .request(self.pod_subject(Some(pod)), encode(order))
            .await
            .ok()?;
        serde_json::from_slice(&answer.payload).ok()?
    }

    /// The client's `flush` only empties its buffer. The server's "no responders" proves that it
    /// has seen all that was sent before.
    pub(super) async fn round_trip(&self) {
        if self.is_connected() {
            let request = self
                .client
                .request(format!("{}.nobody", self.prefix), Bytes::new());
            let _ = tokio::time::timeout(ROUND_TRIP_LIMIT, request).await;
        }
    }

    fn answer_to(&self, subject: String) -> oneshot::Sender<String> {
        let (answer, answered) = oneshot::channel();
        let link = self.clone();
        tokio::spawn(async move { link.send(subject, encode(&answered.await.ok())) });
        answer
    }

    fn send(&self, subject: String, payload: Bytes) {
        if self.is_connected() {
            // Polled once: it only queues the message, and a full queue must not hold up a run.
            let _ =
                tokio::task::unconstrained(self.client.publish(subject, payload)).now_or_never();
        }
    }

    fn is_connected(&self) -> bool {
        self.client.connection_state() == State::Connected
    }

    fn session_subject(&self, tenant: &Tenant, key: Option<&SessionKey>, kind: &str) -> String {
        let session = key.map_or_else(|| "*".to_owned(), |key| format!("{:x}", key.stable_hash()));
        format!(
            "{}.session.{:x}.{session}.{kind}",
            self.prefix,
            tenant.stable_hash()
        )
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
            let address: ServerAddr = address
                .trim()
                .parse()
                .map_err(|_| anyhow!("the NATS URL must look like nats://HOST:4222"))?;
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
            options = options
                .credentials_file(file)
                .await
                .with_context(unreadable)?;
        }
        if let Some(file) = &self.ca_file {
            options = options
                .add_root_certificates(file.clone())
                .require_tls(true);
        }
        Ok((servers, options))
    }
}

fn encode(message: &impl Serialize) -> Bytes {
    serde_json::to_vec(message)
        .expect("messages have only string keys")
        .into()
}
