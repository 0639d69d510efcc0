//! One client's socket, from the handshake to the close. Each request gets a task of its own, so
//! one that has been read is carried out even if the socket drops.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use claw_protocol::{ErrorCode, ErrorShape, Scope};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, Sink, SinkExt, Stream, StreamExt};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::oneshot::error::TryRecvError;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{Instant, timeout};
use tokio_tungstenite::tungstenite::{Error, Message};

use super::Edge;
use super::audience::Listener;
use super::frames::{self, BadFrame, EventFrame, Request};
use super::handshake::{self, Admitted, HANDSHAKE_LIMIT, Stranger};
use super::outbox::{Outbox, Outgoing};
use super::socket::{self, Close, Socket};
use crate::clock;
use crate::cluster::Topic;
use crate::metrics::METRICS;
use crate::rpc::{Answer, Method, Peer, Sequencing};
use crate::run::Caller;
use crate::store::SessionKey;

pub const TICK_INTERVAL: Duration = Duration::from_secs(30);
/// A ping goes with each tick, and a client may miss two.
const SILENCE_LIMIT: Duration = Duration::from_secs(75);
const MAX_TOPICS: usize = 10_000;
/// Closes are spread out, so that the other pods do not get all of this one's clients at once.
const CLOSE_SPREAD_PER_CONNECTION: Duration = Duration::from_millis(10);
const MAX_CLOSE_SPREAD: Duration = Duration::from_secs(3);
const IN_FLIGHT_PATIENCE: Duration = Duration::from_secs(1);

struct Connection {
    edge: Arc<Edge>,
    caller: Caller,
    may_cross_tenants: bool,
    can_page: bool,
    listener: Arc<Listener>,
    /// Without permits, the socket is not read. A request takes one, and one more for each MiB.
    in_flight: Arc<Semaphore>,
    /// `None` once the socket has closed.
    topics: Mutex<Option<HashMap<Topic, HashSet<String>>>>,
}

/// A request's place among the connection's requests about one session.
struct Place {
    key: SessionKey,
    /// Completes when the request before this one has been answered.
    previous: Option<oneshot::Receiver<()>>,
    _answered: oneshot::Sender<()>,
    holds_events: bool,
}

pub async fn serve(edge: Arc<Edge>, mut socket: Socket, stranger: Box<Stranger>) {
    // Boxed, so that the handshake's state is not part of every idle connection.
    let greeting = Box::pin(timeout(
        HANDSHAKE_LIMIT,
        handshake::greet(&edge, &mut socket, stranger),
    ));
    let Admitted {
        caller,
        may_cross_tenants,
        expires_at_ms,
        seat: _seat,
        can_page,
        is_session_scoped,
        wants_tool_events,
        is_delta_only,
        needs_opening_delta,
        hello,
    } = match greeting.await {
        Ok(Ok(admitted)) => admitted,
        Ok(Err(close)) => return Box::pin(socket.close(close)).await,
        Err(_) => return Box::pin(socket.close(Close::HANDSHAKE_TIMEOUT)).await,
    };
    socket.lift_allowance();
    let _open = edge.connections.token();
    let connection = Arc::new(Connection {
        in_flight: Arc::new(Semaphore::new(edge.max_in_flight as usize)),
        edge,
        caller,
        may_cross_tenants,
        can_page,
        listener: Arc::new(Listener {
            outbox: Outbox::default(),
            is_session_scoped,
            wants_tool_events,
            is_delta_only,
            needs_opening_delta,
        }),
        topics: Mutex::new(Some(HashMap::new())),
    });
    connection.outbox().push(Outgoing::Response(hello));
    if connection.caller.has(Scope::Read) && !is_session_scoped {
        let _ = connection
            .follow(Topic::Tenant(connection.caller.tenant.clone()), "")
            .await;
    }

    METRICS.connections.inc();
    let (mut sink, mut stream) = (&mut socket.0).split();
    let close = tokio::select! {
        Err(close) = connection.read(&mut stream) => close,
        Err(close) = connection.write(&mut sink) => close,
        close = connection.outbox().abandoned() => close,
        () = expiry(expires_at_ms) => Close::EXPIRED,
        never = connection.keep_time() => match never {},
    };
    METRICS.connections.dec();
    if close == Close::SLOW {
        METRICS.slow_clients.inc();
    }
    connection.outbox().abandon(close);
    for (topic, _) in connection.topics.lock().take().unwrap_or_default() {
        connection.edge.audience.leave(&topic, &connection.listener);
    }
    drop((sink, stream));
    Box::pin(socket.close(close)).await;
}

async fn expiry(at_ms: Option<i64>) {
    let Some(at_ms) = at_ms else {
        return std::future::pending().await;
    };
    let left = u64::try_from(at_ms - clock::now_ms()).unwrap_or_default();
    // Boxed, since most connections never expire.
    Box::pin(tokio::time::sleep(Duration::from_millis(left))).await;
}

impl Connection {
    fn outbox(&self) -> &Outbox {
        &self.listener.outbox
    }

    async fn read(
        self: &Arc<Self>,
        frames: &mut (impl Stream<Item = Result<Message, Error>> + Unpin),
    ) -> Result<Infallible, Close> {
        let mut last_requests = HashMap::new();
        loop {
            let Some(frame) = timeout(SILENCE_LIMIT, socket::receive(frames))
                .await
                .map_err(|_| Close::SILENT)??
            else {
                continue;
            };
            match Request::parse(&frame) {
                Ok(request) => {
                    let weight = self.edge.max_in_flight.min(1 + (frame.len() >> 20) as u32);
                    let permit = self.in_flight.clone().acquire_many_owned(weight).await;
                    let (connection, place) =
                        (self.clone(), self.place(&request, &mut last_requests));
                    tokio::spawn(async move {
                        connection.respond(request, place).await;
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

    fn place(
        &self,
        request: &Request,
        last_requests: &mut HashMap<SessionKey, oneshot::Receiver<()>>,
    ) -> Option<Place> {
        let sequencing = Method::named(&request.method)?.sequencing;
        if sequencing == Sequencing::Free {
            return None;
        }
        let key = self
            .edge
            .api
            .session_named_in(&self.caller.tenant, &request.params)?;
        last_requests.retain(|_, answered| answered.try_recv() == Err(TryRecvError::Empty));
        let (answered, next) = oneshot::channel();
        let previous = last_requests.insert(key.clone(), next);
        Some(Place {
            key,
            previous,
            _answered: answered,
            holds_events: sequencing == Sequencing::AheadOfEvents,
        })
    }

    async fn respond(&self, request: Request, mut place: Option<Place>) {
        let previous = place.as_mut().and_then(|place| place.previous.take());
        let has_waited = previous.is_some();
        if let Some(previous) = previous {
            let _ = previous.await;
        }
        let held = place
            .as_ref()
            .filter(|place| place.holds_events)
            .map(|place| &place.key);
        held.inspect(|key| self.outbox().hold(key));
        let answer = self.answer(&request, has_waited).await;
        self.outbox()
            .push(Outgoing::Response(frames::response(&request.id, &answer)));
        held.inspect(|key| self.outbox().release(key));
    }

    async fn answer(&self, request: &Request, has_waited: bool) -> Answer {
        if self.edge.closing.is_cancelled() {
            return Err(ErrorShape::retry_later("the gateway is restarting")
                .with_details(json!({"reason": "gateway-restarting"}))
                .into());
        }
        // Requests in a line would each wait out the database's time limit in turn. An abort goes
        // on, since it works without the database.
        if has_waited
            && !self.edge.api.runner.membership.reaches_database()
            && !request.method.ends_with(".abort")
        {
            return Err(ErrorShape::retry_later("the database is unavailable").into());
        }
        let answering =
            AssertUnwindSafe(self.edge.api.answer(self, &request.method, &request.params))
                .catch_unwind();
        let fault = |_| {
            Err(ErrorShape::new(
                ErrorCode::Unavailable,
                "the request failed on a fault in the gateway",
            )
            .into())
        };
        answering.await.unwrap_or_else(fault)
    }

    async fn write(
        &self,
        sink: &mut (impl Sink<Message, Error = Error> + Unpin),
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

    /// Ticks until the pod shuts down, and then says goodbye.
    async fn keep_time(&self) -> Infallible {
        while timeout(TICK_INTERVAL, self.edge.closing.cancelled())
            .await
            .is_err()
        {
            self.outbox().push(Outgoing::Event(EventFrame::new(
                "tick",
                &json!({"ts": clock::now_ms()}),
            )));
            self.outbox().push(Outgoing::Ping);
        }
        Box::pin(self.say_goodbye()).await;
        std::future::pending().await
    }

    async fn say_goodbye(&self) {
        let spread = (CLOSE_SPREAD_PER_CONNECTION * self.edge.connections.len() as u32)
            .min(MAX_CLOSE_SPREAD);
        let close_at = Instant::now() + spread.mul_f64(fastrand::f64());
        let _ = timeout(
            IN_FLIGHT_PATIENCE,
            self.in_flight.acquire_many(self.edge.max_in_flight),
        )
        .await;
        let goodbye = json!({"reason": "this pod is shutting down", "restartExpectedMs": 1000});
        self.outbox()
            .push(Outgoing::Event(EventFrame::new("shutdown", &goodbye)));
        tokio::time::sleep_until(close_at).await;
        self.outbox().push(Outgoing::Close(Close::RESTART));
    }
}

impl Peer for Connection {
    fn caller(&self) -> &Caller {
        &self.caller
    }

    fn may_cross_tenants(&self) -> bool {
        self.may_cross_tenants
    }

    fn can_page(&self) -> bool {
        self.can_page
    }

    fn follow(&self, topic: Topic, observer: &str) -> BoxFuture<'_, Result<(), ErrorShape>> {
        let mut topics = self.topics.lock();
        let Some(topics) = topics.as_mut() else {
            return std::future::ready(Ok(())).boxed();
        };
        let is_known = topics.get(&topic).is_some_and(|it| it.contains(observer));
        if !is_known && topics.values().map(HashSet::len).sum::<usize>() >= MAX_TOPICS {
            let refusal = ErrorShape::invalid(format!(
                "a connection can subscribe to at most {MAX_TOPICS} sessions"
            ));
            return std::future::ready(Err(refusal)).boxed();
        }
        topics
            .entry(topic.clone())
            .or_default()
            .insert(observer.to_owned());
        self.edge
            .audience
            .join(topic, &self.listener)
            .map(Ok)
            .boxed()
    }

    fn unfollow(&self, topic: &Topic, observer: &str) {
        if let Some(topics) = self.topics.lock().as_mut()
            && let Some(observers) = topics.get_mut(topic)
            && observers.remove(observer)
            && observers.is_empty()
        {
            topics.remove(topic);
            self.edge.audience.leave(topic, &self.listener);
        }
    }
}
