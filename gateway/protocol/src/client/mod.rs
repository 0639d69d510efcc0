//! An async client. One task owns the socket, so calls may be made from many tasks at once.
//!
//! ```no_run
//! use claw_protocol::client::{Client, Credential, Options};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let options = Options::new("ws://127.0.0.1:18789", Some(Credential::Token("secret".into())));
//! let (client, mut events) = Client::connect(&options).await?;
//! let params = serde_json::json!({"sessionKey": "main", "message": "hi", "idempotencyKey": "1"});
//! client.call("chat.send", params).await?;
//! println!("{}", events.next().await?.payload);
//! # Ok(())
//! # }
//! ```

mod socket;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    sync::{OwnedSemaphorePermit, mpsc, oneshot, watch},
    time::timeout,
};

use crate::{ErrorShape, MAX_PAYLOAD, Scope};

/// It has no `Debug`, so that it cannot end up in a log.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Credential {
    Token(String),
    Password(String),
}

#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// `ws://` or `wss://`. TLS trusts the system's roots, or those in `SSL_CERT_FILE`.
    pub url: String,
    pub credential: Option<Credential>,
    /// What to ask for. The gateway grants what the credential allows.
    pub scopes: Vec<Scope>,
    /// Names from [`crate::capability`].
    pub caps: Vec<&'static str>,
    /// The deadline for connecting, and for each [`Client::call`].
    pub timeout: Duration,
}

impl Options {
    /// Asks for admin scope, with no capability, and deadlines of 30 seconds.
    pub fn new(url: impl Into<String>, credential: Option<Credential>) -> Self {
        Self {
            url: url.into(),
            credential,
            scopes: vec![Scope::Admin],
            caps: Vec::new(),
            timeout: Duration::from_secs(30),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No WebSocket came about: the address, TLS or the HTTP upgrade failed.
    #[error("{0}")]
    Connect(String),
    #[error(transparent)]
    Refused(ErrorShape),
    /// The request may still take effect.
    #[error("no answer within {} s", .0.as_secs_f32())]
    Timeout(Duration),
    /// The request may have taken effect.
    #[error(transparent)]
    Closed(#[from] Closed),
    #[error("the request is larger than the limit of {MAX_PAYLOAD} bytes")]
    TooLarge,
}

/// Why a connection ended.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Closed {
    #[error("the gateway closed the connection ({code}: {reason})")]
    ByGateway { code: u16, reason: String },
    #[error("the connection broke: {0}")]
    Broken(String),
    #[error("the gateway missed two ticks")]
    Silent,
    #[error("too many events were left unread")]
    Backlog,
    #[error("the client was dropped")]
    Dropped,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Event {
    #[serde(rename = "event")]
    pub name: String,
    #[serde(default)]
    pub payload: Value,
    /// Counts from 1 on each connection.
    pub seq: Option<u64>,
}

type Answer = Result<Value, ErrorShape>;
type Waiting = Arc<Mutex<HashMap<String, oneshot::Sender<Answer>>>>;

/// A connection that has passed the handshake. Dropping it closes the socket.
pub struct Client {
    hello: Value,
    timeout: Duration,
    next_id: AtomicU64,
    waiting: Waiting,
    outgoing: mpsc::Sender<String>,
    ending: Ending,
}

/// A connection's events. Read them or drop this: a backlog of 50 MiB ends the connection.
pub struct Events {
    queue: mpsc::UnboundedReceiver<(Event, OwnedSemaphorePermit)>,
    ending: Ending,
}

impl Client {
    pub async fn connect(options: &Options) -> Result<(Self, Events), Error> {
        let (socket, hello) = timeout(options.timeout, socket::open(options))
            .await
            .map_err(|_| Error::Timeout(options.timeout))??;
        let tick = hello["policy"]["tickIntervalMs"].as_u64().unwrap_or(30_000);
        let (outgoing, requests) = mpsc::channel(64);
        let (events, queue) = mpsc::unbounded_channel();
        let (ended, ending) = watch::channel(None);
        let waiting = Waiting::default();
        let task = socket::Task {
            waiting: waiting.clone(),
            events,
            // Half an interval more, so that one late tick does not count as two missed.
            silence_limit: Duration::from_millis(tick.saturating_mul(5) / 2),
        };
        tokio::spawn(async move { ended.send_replace(Some(task.run(socket, requests).await)) });
        let ending = Ending(ending);
        let client = Self {
            hello,
            timeout: options.timeout,
            next_id: AtomicU64::new(1),
            waiting,
            outgoing,
            ending: ending.clone(),
        };
        Ok((client, Events { queue, ending }))
    }

    /// The payload of `hello-ok`.
    pub fn hello(&self) -> &Value {
        &self.hello
    }

    /// Returns the response's payload.
    pub async fn call(&self, method: &str, params: Value) -> Result<Value, Error> {
        self.call_within(self.timeout, method, params).await
    }

    pub async fn call_within(
        &self,
        deadline: Duration,
        method: &str,
        params: Value,
    ) -> Result<Value, Error> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed).to_string();
        let frame = request(&id, method, params);
        if frame.len() > MAX_PAYLOAD {
            return Err(Error::TooLarge);
        }
        let (sender, answer) = oneshot::channel();
        self.waiting.lock().insert(id.clone(), sender);
        let _call = Call { client: self, id };
        let exchange = async {
            self.outgoing.send(frame).await.ok()?;
            answer.await.ok()
        };
        tokio::select! {
            // An answer counts even if the connection closed right behind it.
            biased;
            Some(answer) = exchange => answer.map_err(Error::Refused),
            closed = self.closed() => Err(closed.into()),
            () = tokio::time::sleep(deadline) => Err(Error::Timeout(deadline)),
        }
    }

    /// Waits for the connection to end.
    pub async fn closed(&self) -> Closed {
        self.ending.clone().wait().await
    }
}

impl Events {
    /// The next event or, after the last one, why there are no more. It is cancel-safe.
    pub async fn next(&mut self) -> Result<Event, Closed> {
        match self.queue.recv().await {
            Some((event, _room)) => Ok(event),
            None => Err(self.ending.wait().await),
        }
    }
}

/// Forgets a call that timed out or was cancelled.
struct Call<'a> {
    client: &'a Client,
    id: String,
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        self.client.waiting.lock().remove(&self.id);
    }
}

#[derive(Clone)]
struct Ending(watch::Receiver<Option<Closed>>);

impl Ending {
    async fn wait(&mut self) -> Closed {
        let closed = self.0.wait_for(Option::is_some).await.ok();
        closed.and_then(|it| it.clone()).unwrap_or(Closed::Dropped)
    }
}

fn request(id: &str, method: &str, params: Value) -> String {
    let mut frame = json!({"type": "req", "id": id, "method": method});
    frame["params"] = params;
    frame.to_string()
}
