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
mod types;

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde_json::Value;
use socket::{Waiting, request};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot, watch};
use tokio::time::timeout;
pub use types::{Closed, Credential, Error, Event, Options};

use crate::MAX_PAYLOAD;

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
            // An answer is returned even if the connection closed right after it.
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

/// Removes a call from `waiting` when it times out or is cancelled.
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
