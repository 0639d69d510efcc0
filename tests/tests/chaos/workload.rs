//! Clients that do a bit of everything, on whichever pod will have them.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use claw_protocol::{
    ErrorCode,
    client::{self, Closed, Credential, Error, Events, Options},
};
use claw_tests::{PATIENCE, id_of, items, text_of};
use fastrand::Rng;
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{
    cluster::{Cluster, token_of},
    provider::Provider,
    record::*,
};

const CLIENTS_PER_TENANT: usize = 8;
const SESSIONS_PER_TENANT: usize = 12;
const RECENT_REQUESTS: usize = 8;
const CALL_LIMIT: Duration = Duration::from_secs(8);

#[derive(Clone)]
struct Request {
    id: String,
    key: String,
    kind: Kind,
    method: &'static str,
    params: Value,
}

/// What the clients of one tenant share.
pub struct Tenant<'a> {
    name: &'static str,
    cluster: &'a Cluster,
    provider: &'a Provider,
    record: &'a Arc<Mutex<Record>>,
    /// Sends and injects, listed before they are made, so that a repeat can race its original.
    recent: Mutex<VecDeque<Request>>,
}

pub struct Link {
    client: client::Client,
    pod: String,
}

fn session_key(number: usize) -> String {
    format!("agent:main:s{number}")
}

impl<'a> Tenant<'a> {
    pub fn new(
        name: &'static str,
        cluster: &'a Cluster,
        provider: &'a Provider,
        record: &'a Arc<Mutex<Record>>,
    ) -> Self {
        let recent = Mutex::default();
        Self {
            name,
            cluster,
            provider,
            record,
            recent,
        }
    }

    /// Works until `stop`, and returns the connections, still open.
    pub async fn work(&self, mut random: Rng, stop: &CancellationToken) -> Vec<Link> {
        let clients = (0..CLIENTS_PER_TENANT).map(|it| self.client(it, random.fork(), stop));
        join_all(clients).await
    }

    /// Sends once more to every session.
    pub async fn send_last(&self, link: &Link) {
        for number in 0..SESSIONS_PER_TENANT {
            let request = Request {
                kind: Kind::LastSend,
                ..self.send(format!("{}.last.{number}", self.name), session_key(number))
            };
            let deadline = Instant::now() + PATIENCE;
            while self.call(link, &request).await.is_none() && Instant::now() < deadline {
                sleep(Duration::from_millis(500)).await;
            }
        }
    }

    async fn client(&self, number: usize, mut random: Rng, stop: &CancellationToken) -> Link {
        let (mut serial, mut unanswered) = (0, None);
        loop {
            let Some(link) = self.connect(random.usize(..)).await else {
                sleep(Duration::from_millis(250)).await;
                continue;
            };
            let leave_at = Instant::now() + Duration::from_secs(random.u64(3..90));
            while Instant::now() < leave_at {
                tokio::select! {
                    biased;
                    _ = link.client.closed() => break,
                    () = stop.cancelled() => return link,
                    () = sleep(Duration::from_millis(random.u64(..750))) => {}
                }
                serial += 1;
                let id = format!("{}.{number}.{serial}", self.name);
                let request = match unanswered.take() {
                    Some(request) => request,
                    None => self.choose(id, &mut random, &link).await,
                };
                if self.call(&link, &request).await.is_none() {
                    unanswered = Some(request).filter(Request::has_key);
                    if random.bool() {
                        break;
                    }
                }
            }
        }
    }

    async fn choose(&self, id: String, random: &mut Rng, link: &Link) -> Request {
        let key = session_key(random.usize(..SESSIONS_PER_TENANT));
        let earlier = random.choice(self.recent.lock().iter()).cloned();
        let plain = |kind, method, params| Request {
            id: id.clone(),
            key: key.clone(),
            kind,
            method,
            params,
        };
        let inject = |mut params: Value| {
            (params["sessionKey"], params["idempotencyKey"]) = (json!(key), json!(id));
            plain(Kind::Inject, "chat.inject", params)
        };
        let read = plain(
            Kind::Read,
            "chat.history",
            json!({"sessionKey": key, "limit": 6}),
        );
        let request = match (random.u8(..100), earlier) {
            (0..14, Some(earlier)) => return earlier,
            (14..26, Some(earlier)) => {
                let params = json!({"sessionKey": earlier.key, "runId": earlier.id});
                Request {
                    key: earlier.key,
                    ..plain(Kind::Abort, "chat.abort", params)
                }
            }
            (26..30, _) => plain(Kind::Abort, "chat.abort", json!({"sessionKey": key})),
            (30..42, _) => inject(json!({"message": id})),
            (42..48, _) => {
                inject(json!({"content": self.provider.message(&id), "asSystem": random.bool()}))
            }
            (48..52, _) => plain(Kind::Reset, "sessions.reset", json!({"key": key})),
            (52..57, _) => {
                let page = self.call(link, &read).await.unwrap_or_default();
                let mut messages = page["messages"].as_array().into_iter().flatten();
                let Some(entry) = messages.rfind(|it| it["role"] == "user").map(id_of) else {
                    return read;
                };
                let params = json!({"sessionKey": key, "entryId": entry});
                plain(
                    Kind::Rewind {
                        entry: entry.into(),
                    },
                    "sessions.rewind",
                    params,
                )
            }
            (roll, _) => {
                let mut send = self.send(id.clone(), key.clone());
                send.params["queueMode"] = json!(match roll {
                    57..60 => "interrupt",
                    60..63 => "steer",
                    63..66 => "collect",
                    _ => "followup",
                });
                send
            }
        };
        if request.has_key() {
            let mut recent = self.recent.lock();
            recent.truncate(RECENT_REQUESTS - 1);
            recent.push_front(request.clone());
        }
        request
    }

    fn send(&self, id: String, key: String) -> Request {
        let message = self.provider.message(&id);
        let params = json!({"sessionKey": key, "message": message, "idempotencyKey": id});
        Request {
            id,
            key,
            kind: Kind::Send,
            method: "chat.send",
            params,
        }
    }

    /// Records the request. Returns `None` if it is worth making again.
    async fn call(&self, link: &Link, request: &Request) -> Option<Value> {
        let from = now();
        let answer = link
            .client
            .call(request.method, request.params.clone())
            .await;
        let span = Span::new(from, now());
        let (outcome, payload) = match answer {
            Ok(payload) => (Outcome::Done(done(&payload)), Some(payload)),
            Err(Error::Refused(refusal))
                if refusal.code == ErrorCode::Unavailable && refusal.retryable =>
            {
                // A busy session will not be idle soon, but a full queue or a database is retried.
                (
                    Outcome::Retryable,
                    matches!(request.kind, Kind::Rewind { .. }).then_some(Value::Null),
                )
            }
            Err(Error::Refused(refusal)) => (Outcome::Refused(refusal.message), Some(Value::Null)),
            Err(_) => (Outcome::Unknown, None),
        };
        let mut record = self.record.lock();
        payload.iter().for_each(|it| record.show(self.name, it));
        record.operations.push(Operation {
            id: request.id.clone(),
            session: Session {
                tenant: self.name.into(),
                key: request.key.clone(),
            },
            kind: request.kind.clone(),
            pod: link.pod.clone(),
            span,
            outcome,
        });
        payload
    }

    async fn connect(&self, aim: usize) -> Option<Link> {
        let member = self.cluster.member(aim)?;
        let mut options = Options::new(member.url(), Some(Credential::Token(token_of(self.name))));
        options.timeout = CALL_LIMIT;
        let (client, events) = client::Client::connect(&options).await.ok()?;
        let mut record = self.record.lock();
        let index = record.connections.len();
        record.connections.push(Connection {
            tenant: self.name.into(),
            pod: member.name.clone(),
            opened: now(),
            ..Connection::default()
        });
        tokio::spawn(listen(events, self.name, index, self.record.clone()));
        Some(Link {
            client,
            pod: member.name.clone(),
        })
    }
}

impl Request {
    fn has_key(&self) -> bool {
        self.params["idempotencyKey"].is_string()
    }
}

fn done(payload: &Value) -> Done {
    let list = |name: &str| payload.get(name).map(items).unwrap_or_default().iter();
    let replies =
        list("messages").filter(|it| it["role"] == "assistant" && it["stopReason"] != "error");
    Done {
        started: payload["status"] == "started",
        aborted: list("runIds")
            .filter_map(Value::as_str)
            .map(Into::into)
            .collect(),
        replies: replies.map(|it| (id_of(it).into(), text_of(it))).collect(),
    }
}

async fn listen(mut events: Events, tenant: &str, index: usize, record: Arc<Mutex<Record>>) {
    let closed = loop {
        let event = match events.next().await {
            Ok(event) => event,
            Err(closed) => break closed,
        };
        let mut record = record.lock();
        record.show(tenant, &event.payload);
        let field = |name: &str| event.payload[name].as_str().unwrap_or_default();
        let (run, state) = (field("runId"), field("state"));
        // An injected message is shown as the `final` of a run that does not exist.
        if event.name == "chat" && state != "delta" && !run.starts_with("inject-") {
            record.connections[index].endings.push(Ending {
                run: run.into(),
                state: state.into(),
                text: text_of(&event.payload["message"]),
                at: now(),
            });
        }
    };
    let connection = &mut record.lock().connections[index];
    (connection.closed, connection.dropped) = (Some(now()), closed != Closed::Dropped);
}
