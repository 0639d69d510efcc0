//! One client's socket, from the handshake to the close. Each request gets a task of its own, so
//! a write that has begun is carried out even if the socket drops.

use std::collections::HashMap;
use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use claw_protocol::{ErrorCode, ErrorShape, capability};
use futures_util::future::{BoxFuture, OptionFuture};
use futures_util::stream::SplitStream;
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::oneshot::error::TryRecvError;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::{Instant, timeout};
use tokio_tungstenite::tungstenite::Utf8Bytes;

use super::events::WireEvent;
use super::follower::SocketFollower;
use super::frames::{self, BadFrame, EventFrame, Request};
use super::handshake::{self, Admitted};
use super::methods::{self, Answer, Method, Peer, Sequencing};
use super::outbox::{Outbox, Outgoing};
use super::server::{SocketServer, TICK_INTERVAL};
use super::socket::{self, Close, Received, Socket};
use super::subscriptions::Subscriptions;
use super::writing::write;
use crate::api::budgets::SMALL_BYTES;
use crate::auth::{Lapse, Source};
use crate::clock;
use crate::cluster::Topic;
use crate::domain::{Caller, Error, Permission, SessionKey};
use crate::metrics::METRICS;
use crate::service::{OpenLogIn, Service};
use crate::shares::{Counted, Reserved, compute};

const HANDSHAKE_LIMIT: Duration = Duration::from_secs(15);
/// Parsing a larger frame would hold up the other sockets of its thread.
const PARSE_IN_PLACE_BYTES: usize = 1024 * 1024;
const SPARE_ABORTS: usize = 2;
const OUTGOING_ROOM_LIMIT: Duration = Duration::from_secs(20);
/// Closes are spread out, so that the other pods do not get all of this one's clients at once.
const CLOSE_SPREAD_PER_CONNECTION: Duration = Duration::from_millis(10);
const MAX_CLOSE_SPREAD: Duration = Duration::from_secs(3);
const LAST_REQUESTS_LIMIT: Duration = Duration::from_secs(1);

struct Connection {
    server: Arc<SocketServer>,
    can_page: bool,
    follower: Arc<SocketFollower>,
    /// Without permits, the socket is not read. A request takes one, and one more for each MiB.
    in_flight: Arc<Semaphore>,
    max_in_flight: u32,
    /// These are used while the tenant has no room for more requests, so that one user's flood does not stop a teammate.
    spare_request: Arc<Semaphore>,
    spare_aborts: Arc<Semaphore>,
    /// This is `None` once the socket has closed.
    subscriptions: Mutex<Option<Subscriptions>>,
}

/// For each session, the latest request about it. It completes when that has been answered.
type LastRequests = HashMap<SessionKey, oneshot::Receiver<()>>;

/// A request, and the session in whose order it is answered.
type Parsed = Result<(Request, Option<SessionKey>), BadFrame>;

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
    let (counted, mut admitted) = match handshake.await.unwrap_or(Err(Close::HANDSHAKE_TIMEOUT)) {
        Ok(admitted) => admitted,
        Err(close) => return Box::pin(socket.close_with(close)).await,
    };
    socket.admit(admitted.grant.caller.tenant.clone(), server.budgets.clone());
    let (_open, _counted) = (server.connections.token(), counted);
    let expires_at_ms = admitted.grant.expires_at_ms;
    let log_in = OpenLogIn::take_from(&mut admitted.grant);
    let revoked = server.service.revoked(&admitted.grant.caller);
    let connection = Box::pin(Connection::open(server, admitted)).await;

    METRICS.connections.inc();
    let (mut sink, mut stream) = (&mut socket).split();
    let close = tokio::select! {
        Err(close) = connection.read(&mut stream) => close,
        Err(close) = write(connection.outbox(), &mut sink) => close,
        close = connection.outbox().abandoned() => close,
        () = expiry(expires_at_ms) => Close::EXPIRED,
        lapse = lapse(&connection.server.service, log_in) => close_for(lapse),
        lapse = revoked => close_for(lapse),
        never = connection.tick_until_shutdown() => match never {},
    };
    METRICS.connections.dec();
    if close == Close::SLOW {
        METRICS.slow_clients.inc();
    }
    connection.outbox().abandon(close);
    drop((sink, stream));
    let subscriptions = connection.subscriptions.lock().take();
    Box::pin(subscriptions.unwrap_or_default().end()).await;
    Box::pin(socket.close_with(close)).await;
}

async fn lapse(service: &Service, log_in: Option<Box<OpenLogIn>>) -> Lapse {
    let Some(log_in) = log_in else {
        return std::future::pending().await;
    };
    Box::pin(service.lapse(log_in)).await
}

fn close_for(lapse: Lapse) -> Close {
    match lapse {
        Lapse::Ended => Close::REVOKED,
        Lapse::Changed => Close::LOG_IN_AGAIN,
    }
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
        let outbox = Outbox::new(server.budgets.outgoing.of(&grant.caller.tenant));
        let connection = Arc::new(Self {
            can_page: !connect.client.id.starts_with("openclaw-"),
            follower: Arc::new(SocketFollower {
                settings: server.service.settings.clone(),
                caller: grant.caller,
                outbox,
                wants_tool_events: has_cap(capability::TOOL_EVENTS),
                is_delta_only: has_cap(capability::DELTA_ONLY),
                needs_opening_delta: connect.client.id == "openclaw-tui",
            }),
            in_flight: Arc::new(Semaphore::new(max_in_flight as usize)),
            max_in_flight,
            spare_request: Arc::new(Semaphore::new(1)),
            spare_aborts: Arc::new(Semaphore::new(SPARE_ABORTS)),
            subscriptions: Mutex::new(Some(Subscriptions::default())),
            server,
        });
        connection.outbox().push_response(hello);
        if !has_cap(capability::SESSION_SCOPED_EVENTS) {
            // A caller who may not read is refused, and stays connected without events.
            let tenant = Topic::Tenant(connection.caller().tenant.clone());
            // This one is not counted, so that no limit can refuse it.
            let subscribed = connection.subscribe(tenant, "", || Ok(None));
            OptionFuture::from(subscribed.ok().flatten()).await;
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
        frames: &mut SplitStream<&mut Socket>,
    ) -> Result<Infallible, Close> {
        let mut last_requests = HashMap::new();
        loop {
            let received = socket::receive(frames).await?;
            // Boxing keeps the waits for room out of every idle connection's task.
            Box::pin(self.start(received, &mut last_requests)).await?;
        }
    }

    /// Returns once the request has its task. Until then, the socket is not read.
    async fn start(
        self: &Arc<Self>,
        Received { text, reserved }: Received,
        last_requests: &mut LastRequests,
    ) -> Result<(), Close> {
        let weight = self.max_in_flight.min(1 + (text.len() >> 20) as u32);
        let (parsed, reserved) = if text.len() > PARSE_IN_PLACE_BYTES {
            let connection = self.clone();
            let parsing = compute((), move || (connection.parse(&text), reserved));
            parsing.await.map_err(|_| Close::TRY_LATER)?
        } else {
            (self.parse(&text), reserved)
        };
        let (request, key) = match parsed {
            Ok(parsed) => parsed,
            Err(BadFrame::NotRequest(response)) => {
                self.outbox().caught_up().await;
                self.outbox().push_response(response);
                return Ok(());
            }
            Err(BadFrame::NotJson) => return Ok(()),
        };
        let permit = self.in_flight.clone().acquire_many_owned(weight).await;
        let room = self.wait_for_room(&request).await;
        let ticket = key.map(|key| Ticket::after(last_requests, key, &request));
        let connection = self.clone();
        tokio::spawn(async move {
            connection.respond(request, ticket).await;
            drop((permit, room, reserved));
        });
        Ok(())
    }

    fn parse(&self, frame: &Utf8Bytes) -> Parsed {
        let request = Request::parse(frame)?;
        let (service, caller) = (&self.server.service, self.caller());
        let key = Method::named(&request.method)
            .filter(|method| method.sequencing != Sequencing::Free)
            .and_then(|_| methods::session_named_in(service, caller, &request.params));
        Ok((request, key))
    }

    /// An abort waits only for its own connection's earlier aborts.
    async fn wait_for_room(
        &self,
        request: &Request,
    ) -> (Option<Reserved>, Option<OwnedSemaphorePermit>) {
        let in_share = (self.server.budgets.requests).reserve(&self.caller().tenant, 1);
        let spare = if needs(request, Permission::Abort) {
            &self.spare_aborts
        } else {
            self.outbox().caught_up().await;
            &self.spare_request
        };
        tokio::select! {
            biased;
            reserved = in_share => (Some(reserved), None),
            spare = spare.clone().acquire_owned() => (None, spare.ok()),
        }
    }

    async fn respond(&self, request: Request, mut ticket: Option<Ticket>) {
        let previous = ticket.as_mut().and_then(|ticket| ticket.previous.take());
        let has_waited = previous.is_some();
        if let Some(previous) = previous {
            let _ = previous.await;
        }
        let _copies = (self.server.budgets.admit_copies(request.params.len())).await;
        let is_read = needs(&request, Permission::Read);
        if is_read && self.outbox().is_abandoned() {
            return;
        }
        let held = ticket.as_ref().filter(|it| it.holds_events);
        held.inspect(|it| self.outbox().hold(&it.key));
        let response = frames::response(&request.id, self.answer(&request, has_waited).await);
        if is_read && response.len() > SMALL_BYTES && !self.outbox().tally.has_room() {
            drop(response);
            Box::pin(self.read_again(&request)).await;
        } else {
            self.outbox().push_response(response);
        }
        held.inspect(|it| self.outbox().release(&it.key));
    }

    /// A response's size is not known until it is made. One that has no room is made again later,
    /// because keeping it would take the very memory that is short.
    async fn read_again(&self, request: &Request) {
        let outbox = self.outbox();
        let room = outbox.tally.wait_for_room(OUTGOING_ROOM_LIMIT).await;
        let answer = match &room {
            _ if outbox.is_abandoned() => return,
            Ok(_) => self.answer(request, true).await,
            Err(exhausted) => Err(Error::from(*exhausted).into()),
        };
        outbox.push_response(frames::response(&request.id, answer));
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
            && !needs(request, Permission::Abort)
        {
            return Err(ErrorShape::retry_later("the database is unavailable").into());
        }
        let traced = request.traceparent.clone().map(|parent| {
            Box::new(Caller {
                traceparent: Some(parent),
                ..self.caller().clone()
            })
        });
        let caller = traced.as_deref().unwrap_or(self.caller());
        let answering = methods::answer(
            &self.server.service,
            self,
            caller,
            &request.method,
            &request.params,
        );
        let answer = AssertUnwindSafe(answering).catch_unwind().await;
        let message = "the request failed on a fault in the gateway";
        answer.unwrap_or_else(|_| Err(ErrorShape::new(ErrorCode::Unavailable, message).into()))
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
    fn subscribe<A: FnOnce() -> Result<Option<Counted>, Error>>(
        &self,
        topic: Topic,
        observer: &str,
        admit: A,
    ) -> Result<Option<impl Future + use<A>>, Error> {
        let mut subscriptions = self.subscriptions.lock();
        let Some(all) = subscriptions.as_mut() else {
            return Ok(None);
        };
        let follow =
            |topic| (self.server.service).follow(self.caller(), topic, self.follower.clone());
        Ok(Some(all.add(topic, observer, admit, follow)?.established()))
    }
}

impl Ticket {
    fn after(last_requests: &mut LastRequests, key: SessionKey, request: &Request) -> Self {
        last_requests.retain(|_, answered| answered.try_recv() == Err(TryRecvError::Empty));
        let (answered, next) = oneshot::channel();
        Self {
            previous: last_requests.insert(key.clone(), next),
            key,
            _answered: answered,
            holds_events: Method::named(&request.method)
                .is_some_and(|method| method.sequencing == Sequencing::AheadOfEvents),
        }
    }
}

fn needs(request: &Request, permission: Permission) -> bool {
    Method::named(&request.method).is_some_and(|method| method.permission == Some(permission))
}

impl Peer for Connection {
    fn caller(&self) -> &Caller {
        &self.follower.caller
    }

    fn can_page(&self) -> bool {
        self.can_page
    }

    fn follow(&self, topic: Topic, observer: &str) -> BoxFuture<'_, Result<(), ErrorShape>> {
        let admit = || (self.server.service.admit_subscription(self.caller())).map(Some);
        let subscribed = self.subscribe(topic, observer, admit);
        Box::pin(async {
            OptionFuture::from(subscribed?).await;
            Ok(())
        })
    }

    fn unfollow(&self, topic: &Topic, observer: &str) {
        if let Some(all) = self.subscriptions.lock().as_mut()
            && all.remove(topic, observer)
        {
            self.outbox().forget_runs();
        }
    }
}
