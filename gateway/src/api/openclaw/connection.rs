//! One client's socket, from the handshake to the close. Each request gets a task of its own, so
//! one that has been read is carried out even if the socket drops.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use claw_protocol::{ErrorCode, ErrorShape, capability};
use futures_util::future::{BoxFuture, OptionFuture};
use futures_util::{FutureExt, Sink, SinkExt, Stream, StreamExt};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::oneshot::error::TryRecvError;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::{Instant, timeout};
use tokio_tungstenite::tungstenite::{self, Message};

use super::events::WireEvent;
use super::follower::SocketFollower;
use super::frames::{self, BadFrame, EventFrame, Request};
use super::handshake::{self, Admitted};
use super::methods::{self, Answer, Method, Peer, Sequencing};
use super::outbox::{Outbox, Outgoing};
use super::server::{SocketServer, TICK_INTERVAL};
use super::socket::{self, Close, Socket};
use crate::auth::Source;
use crate::clock;
use crate::cluster::Topic;
use crate::domain::{Caller, Error, Permission, SessionKey};
use crate::events::Following;
use crate::metrics::METRICS;

const HANDSHAKE_LIMIT: Duration = Duration::from_secs(15);
/// A ping goes with each tick, and a client may miss two.
const SILENCE_LIMIT: Duration = Duration::from_secs(75);
const MAX_TOPICS: usize = 10_000;
/// Closes are spread out, so that the other pods do not get all of this one's clients at once.
const CLOSE_SPREAD_PER_CONNECTION: Duration = Duration::from_millis(10);
const MAX_CLOSE_SPREAD: Duration = Duration::from_secs(3);
const LAST_REQUESTS_LIMIT: Duration = Duration::from_secs(1);

struct Connection {
    server: Arc<SocketServer>,
    caller: Caller,
    can_page: bool,
    follower: Arc<SocketFollower>,
    /// Without permits, the socket is not read. A request takes one, and one more for each MiB.
    in_flight: Arc<Semaphore>,
    max_in_flight: u32,
    /// This is `None` once the socket has closed.
    subscriptions: Mutex<Option<HashMap<Topic, Subscription>>>,
}

struct Subscription {
    following: Following,
    observers: HashSet<String>,
}

/// Keeps a request in order with the connection's other requests about its session.
struct Ticket {
    key: SessionKey,
    /// This completes when the request before has been answered.
    previous: Option<oneshot::Receiver<()>>,
    _answered: oneshot::Sender<()>,
    holds_events: bool,
}

pub async fn serve(
    server: Arc<SocketServer>,
    mut socket: Socket,
    source: Box<Source>,
    unauthenticated_permit: Arc<OwnedSemaphorePermit>,
) {
    // Boxing keeps the handshake's state out of every idle connection's task.
    let handshake = Box::pin(timeout(HANDSHAKE_LIMIT, async {
        let (source, _permit) = (source, unauthenticated_permit);
        handshake::run(&server, &mut socket, &source).await
    }));
    let (permit, admitted) = match handshake.await.unwrap_or(Err(Close::HANDSHAKE_TIMEOUT)) {
        Ok(admitted) => admitted,
        Err(close) => return Box::pin(socket.close_with(close)).await,
    };
    socket.remove_read_limit();
    let (_open, _permit) = (server.connections.token(), permit);
    let expires_at_ms = admitted.grant.expires_at_ms;
    let connection = Box::pin(Connection::open(server, admitted)).await;

    METRICS.connections.inc();
    let (mut sink, mut stream) = (&mut socket).split();
    let close = tokio::select! {
        Err(close) = connection.read(&mut stream) => close,
        Err(close) = connection.write(&mut sink) => close,
        close = connection.outbox().abandoned() => close,
        () = expiry(expires_at_ms) => Close::EXPIRED,
        never = connection.tick_until_shutdown() => match never {},
    };
    METRICS.connections.dec();
    if close == Close::SLOW {
        METRICS.slow_clients.inc();
    }
    connection.outbox().abandon(close);
    drop((connection.subscriptions.lock().take(), sink, stream));
    Box::pin(socket.close_with(close)).await;
}

async fn expiry(at_ms: Option<i64>) {
    let Some(at_ms) = at_ms else {
        return std::future::pending().await;
    };
    let left = u64::try_from(at_ms - clock::now_ms()).unwrap_or_default();
    // The timer is boxed, because most connections never expire.
    Box::pin(tokio::time::sleep(Duration::from_millis(left))).await;
}

impl Connection {
    async fn open(server: Arc<SocketServer>, admitted: Box<Admitted>) -> Arc<Self> {
        let (connect, grant, hello) = (admitted.connect, admitted.grant, admitted.hello);
        let has_cap = |name: &str| connect.caps.iter().any(|cap| cap == name);
        let settings = server.service.settings.current();
        let max_in_flight = settings.config.gateway.limits.max_requests_in_flight();
        let connection = Arc::new(Self {
            caller: grant.caller,
            can_page: !connect.client.id.starts_with("openclaw-"),
            follower: Arc::new(SocketFollower {
                settings: server.service.settings.clone(),
                outbox: Outbox::default(),
                wants_tool_events: has_cap(capability::TOOL_EVENTS),
                is_delta_only: has_cap(capability::DELTA_ONLY),
                needs_opening_delta: connect.client.id == "openclaw-tui",
            }),
            in_flight: Arc::new(Semaphore::new(max_in_flight as usize)),
            max_in_flight,
            subscriptions: Mutex::new(Some(HashMap::new())),
            server,
        });
        connection.outbox().push(Outgoing::Response(hello));
        if !has_cap(capability::SESSION_SCOPED_EVENTS) {
            // A caller who may not read is refused, and stays connected without events.
            let tenant = Topic::Tenant(connection.caller.tenant.clone());
            let _ = connection.follow(tenant, "").await;
        }
        connection
    }

    fn push_event(&self, event: WireEvent<'_>) {
        self.outbox().push(Outgoing::Event(EventFrame::new(&event)));
    }

    fn outbox(&self) -> &Outbox {
        &self.follower.outbox
    }

    async fn read(
        self: &Arc<Self>,
        frames: &mut (impl Stream<Item = tungstenite::Result<Message>> + Unpin),
    ) -> Result<Infallible, Close> {
        let mut last_requests = HashMap::new();
        loop {
            let received = timeout(SILENCE_LIMIT, socket::receive(frames)).await;
            let Some(frame) = received.map_err(|_| Close::SILENT)?? else {
                continue;
            };
            match Request::parse(&frame) {
                Ok(request) => {
                    let weight = self.max_in_flight.min(1 + (frame.len() >> 20) as u32);
                    let permit = self.in_flight.clone().acquire_many_owned(weight).await;
                    let (connection, ticket) =
                        (self.clone(), self.ticket(&request, &mut last_requests));
                    tokio::spawn(async move {
                        connection.respond(request, ticket).await;
                        drop(permit);
                    });
                }
                Err(BadFrame::NotRequest(response)) => {
                    self.outbox().push(Outgoing::Response(response))
                }
                Err(BadFrame::NotJson) => {}
            }
        }
    }

    fn ticket(
        &self,
        request: &Request,
        last_requests: &mut HashMap<SessionKey, oneshot::Receiver<()>>,
    ) -> Option<Ticket> {
        let sequencing = Method::named(&request.method)?.sequencing;
        if sequencing == Sequencing::Free {
            return None;
        }
        let (service, tenant) = (&self.server.service, &self.caller.tenant);
        let key = methods::session_named_in(service, tenant, &request.params)?;
        last_requests.retain(|_, answered| answered.try_recv() == Err(TryRecvError::Empty));
        let (answered, next) = oneshot::channel();
        let previous = last_requests.insert(key.clone(), next);
        Some(Ticket {
            key,
            previous,
            _answered: answered,
            holds_events: sequencing == Sequencing::AheadOfEvents,
        })
    }

    async fn respond(&self, request: Request, mut ticket: Option<Ticket>) {
        let previous = ticket.as_mut().and_then(|ticket| ticket.previous.take());
        let has_waited = previous.is_some();
        if let Some(previous) = previous {
            let _ = previous.await;
        }
        let held = ticket.as_ref().filter(|it| it.holds_events);
        held.inspect(|it| self.outbox().hold(&it.key));
        let response = frames::response(&request.id, &self.answer(&request, has_waited).await);
        self.outbox().push(Outgoing::Response(response));
        held.inspect(|it| self.outbox().release(&it.key));
    }

    async fn answer(&self, request: &Request, has_waited: bool) -> Answer {
        if self.server.closing.is_cancelled() {
            return Err(ErrorShape::retry_later("the gateway is restarting")
                .with_details(json!({"reason": "gateway-restarting"}))
                .into());
        }
        // Queued requests would each wait for the database's time limit in turn. An abort is not
        // refused, because it works without the database.
        if has_waited
            && !self.server.service.membership.reaches_database()
            && Method::named(&request.method)
                .is_none_or(|it| it.permission != Some(Permission::Abort))
        {
            return Err(ErrorShape::retry_later("the database is unavailable").into());
        }
        let answering =
            methods::answer(&self.server.service, self, &request.method, &request.params);
        let answer = AssertUnwindSafe(answering).catch_unwind().await;
        let message = "the request failed on a fault in the gateway";
        answer.unwrap_or_else(|_| Err(ErrorShape::new(ErrorCode::Unavailable, message).into()))
    }

    async fn write(
        &self,
        sink: &mut (impl Sink<Message, Error = tungstenite::Error> + Unpin),
    ) -> Result<Infallible, Close> {
        let mut seq = 0;
        loop {
            while let Some(outgoing) = self.outbox().pop() {
                let message = match outgoing {
                    Outgoing::Response(text) => Message::text(text),
                    Outgoing::Event(frame) => {
                        seq += 1;
                        Message::text(frame.numbered(seq))
                    }
                    Outgoing::Ping => Message::Ping(bytes::Bytes::new()),
                    Outgoing::Close(close) => {
                        sink.flush().await?;
                        return Err(close);
                    }
                };
                sink.feed(message).await?;
            }
            sink.flush().await?;
            self.outbox().filled().await;
        }
    }

    async fn tick_until_shutdown(&self) -> Infallible {
        let closing = &self.server.closing;
        while timeout(TICK_INTERVAL, closing.cancelled()).await.is_err() {
            let ts = clock::now_ms();
            self.push_event(WireEvent::Tick { ts });
            self.outbox().push(Outgoing::Ping);
        }
        Box::pin(self.announce_shutdown()).await;
        std::future::pending().await
    }

    async fn announce_shutdown(&self) {
        let spread = CLOSE_SPREAD_PER_CONNECTION * self.server.connections.len() as u32;
        let close_at = Instant::now() + spread.min(MAX_CLOSE_SPREAD).mul_f64(fastrand::f64());
        let all_answered = self.in_flight.acquire_many(self.max_in_flight);
        let _ = timeout(LAST_REQUESTS_LIMIT, all_answered).await;
        self.push_event(WireEvent::Shutdown {
            reason: "this pod is shutting down",
            restart_expected_ms: 1000,
        });
        tokio::time::sleep_until(close_at).await;
        self.outbox().push(Outgoing::Close(Close::RESTART));
    }

    /// Returns the wait for other pods' events, unless the socket has closed.
    fn subscribe(
        &self,
        topic: Topic,
        observer: &str,
    ) -> Result<Option<impl Future + use<>>, Error> {
        let mut subscriptions = self.subscriptions.lock();
        let Some(all) = subscriptions.as_mut() else {
            return Ok(None);
        };
        let is_known = (all.get(&topic)).is_some_and(|it| it.observers.contains(observer));
        if !is_known && all.values().map(|it| it.observers.len()).sum::<usize>() >= MAX_TOPICS {
            let message = format!("a connection can subscribe to at most {MAX_TOPICS} sessions");
            return Err(Error::Invalid(message));
        }
        let (service, follower) = (&self.server.service, self.follower.clone());
        let subscription = match all.entry(topic.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Subscription {
                following: service.follow(&self.caller, topic, follower)?,
                observers: HashSet::new(),
            }),
        };
        subscription.observers.insert(observer.to_owned());
        Ok(Some(subscription.following.established()))
    }
}

impl Peer for Connection {
    fn caller(&self) -> &Caller {
        &self.caller
    }

    fn can_page(&self) -> bool {
        self.can_page
    }

    fn follow(&self, topic: Topic, observer: &str) -> BoxFuture<'_, Result<(), ErrorShape>> {
        let subscribed = self.subscribe(topic, observer);
        Box::pin(async {
            OptionFuture::from(subscribed?).await;
            Ok(())
        })
    }

    fn unfollow(&self, topic: &Topic, observer: &str) {
        if let Some(all) = self.subscriptions.lock().as_mut()
            && let Some(subscription) = all.get_mut(topic)
            && subscription.observers.remove(observer)
            && subscription.observers.is_empty()
        {
            all.remove(topic);
            self.outbox().forget_runs();
        }
    }
}
