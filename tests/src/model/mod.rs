//! A scripted model, served once for the whole test process.
//!
//! A test makes a [`Script`] and puts its cue into a message. A request plays the script whose cue
//! comes last in its prompt. Like a real provider, the model refuses a malformed request.

mod answer;
mod anthropic;
mod claude;
mod makers;
mod openai;
mod responses;
mod rules;
mod server;

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{Arc, LazyLock},
    time::Instant,
};

pub use answer::Answer;
use answer::{Event, Step, Wire};
pub use anthropic::CACHE_USAGE;
use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Path},
    http::{HeaderMap, Method, StatusCode},
    response::{IntoResponse, Response},
    routing::any,
    serve::ListenerExt,
};
pub use claude::BOUND_SIGNATURE;
pub use makers::THOUGHT_SIGNATURE;
use parking_lot::Mutex;
use serde_json::{Value, json};
pub use server::Server;
use tokio::{net::TcpListener, sync::watch};

use crate::{eventually, text_of, unique};

const CUE_PREFIX: &str = "cue";
/// What a prompt without a cue gets.
pub const UNSCRIPTED: &str = "An unscripted reply";

static SCRIPTS: LazyLock<Mutex<HashMap<String, Arc<Stage>>>> = LazyLock::new(Mutex::default);

/// On a thread of its own, because each test's runtime ends with the test.
static ADDRESS: LazyLock<SocketAddr> = LazyLock::new(|| {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || serve(listener));
    address
});

/// A base URL for a gateway, in any of the three formats. Requests to it are recorded as coming from `caller`.
pub fn url_for(caller: &str) -> String {
    format!("http://{}/{caller}/v1", *ADDRESS)
}

#[derive(Clone, Debug)]
pub struct Request {
    pub caller: String,
    pub headers: HeaderMap,
    pub body: Value,
    pub at: Instant,
    /// The gateway closed the connection before the answer was whole.
    pub disconnected: bool,
    /// When the answer was whole, or its connection closed.
    pub ended: Option<Instant>,
    /// Why a real provider would have refused it.
    fault: Option<String>,
}

/// When dropped, it fails the test if one of its requests was malformed.
pub struct Script {
    pub cue: String,
    stage: Arc<Stage>,
}

/// Chooses the answer to the request of an index.
type Author = Box<dyn Fn(usize, &mut Request) -> Answer + Send + Sync>;

struct Stage {
    author: Author,
    requests: Mutex<Vec<Request>>,
    releases: watch::Sender<usize>,
}

impl Script {
    /// One answer for each request. The last one repeats.
    pub fn new(answers: impl IntoIterator<Item = Answer>) -> Self {
        Self::on(Stage::new(answers))
    }

    /// Answers by the request's index and body. Bodies are not kept, so it can last for hours.
    pub fn improvised(answer: impl Fn(usize, Value) -> Answer + Send + Sync + 'static) -> Self {
        Self::on(Stage::by(Box::new(move |index, request| {
            request.headers = HeaderMap::new();
            answer(index, request.body.take())
        })))
    }

    fn on(stage: Arc<Stage>) -> Self {
        let cue = unique(CUE_PREFIX);
        SCRIPTS.lock().insert(cue.clone(), stage.clone());
        Self { cue, stage }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.stage.requests.lock().clone()
    }

    /// Waits for the request of this index, counted from 0.
    pub async fn request(&self, index: usize) -> Request {
        let arrived = async || self.stage.requests.lock().len() > index;
        eventually(&format!("request {index} to the model"), arrived).await;
        self.requests().swap_remove(index)
    }

    /// Waits until the gateway hangs up on the request of this index.
    pub async fn disconnected(&self, index: usize) {
        let closed = async || self.request(index).await.disconnected;
        eventually("the model's connection to close", closed).await;
    }

    /// Lets every answer, now and later, past one more [`Answer::hold`].
    pub fn release(&self) {
        self.stage.releases.send_modify(|count| *count += 1);
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        SCRIPTS.lock().remove(&self.cue);
        self.stage.releases.send_replace(usize::MAX);
        if let Some(fault) = self.requests().into_iter().find_map(|it| it.fault) {
            assert!(
                std::thread::panicking(),
                "the model refused a request: {fault}"
            );
        }
    }
}

impl Stage {
    fn new(answers: impl IntoIterator<Item = Answer>) -> Arc<Self> {
        let answers: Vec<_> = answers.into_iter().collect();
        Self::by(Box::new(move |index, _| {
            answers[index.min(answers.len() - 1)].clone()
        }))
    }

    fn by(author: Author) -> Arc<Self> {
        Arc::new(Self {
            author,
            requests: Mutex::default(),
            releases: watch::Sender::new(0),
        })
    }

    fn cued_by(body: &Value) -> Arc<Self> {
        let (scripts, cue_length) = (SCRIPTS.lock(), unique(CUE_PREFIX).len());
        let messages = body
            .get("input")
            .unwrap_or(&body["messages"])
            .as_array()
            .into_iter()
            .flatten();
        let cued = messages.rev().find_map(|message| {
            let text = text_of(message);
            let mut starts = text.rmatch_indices(CUE_PREFIX);
            starts.find_map(|(at, _)| scripts.get(text.get(at..at + cue_length)?).cloned())
        });
        cued.unwrap_or_else(|| Self::new([Answer::text(UNSCRIPTED)]))
    }
}

/// One request being answered. Dropped before its last step, it marks the request disconnected.
struct Performance {
    stage: Arc<Stage>,
    index: usize,
    steps: std::vec::IntoIter<Step>,
    holds: usize,
    complete: bool,
}

impl Performance {
    /// The next step that puts something on the wire.
    async fn next(&mut self) -> Option<Wire> {
        while let Some(step) = self.steps.next() {
            match step {
                Step::Pause(duration) => tokio::time::sleep(duration).await,
                Step::Hold => {
                    self.holds += 1;
                    let mut releases = self.stage.releases.subscribe();
                    releases.wait_for(|count| *count >= self.holds).await.ok()?;
                }
                Step::Send(wire) => {
                    self.complete = self.steps.len() == 0;
                    return Some(wire);
                }
            }
        }
        self.complete = true;
        None
    }
}

impl Drop for Performance {
    fn drop(&mut self) {
        let request = &mut self.stage.requests.lock()[self.index];
        (request.disconnected, request.ended) = (!self.complete, Some(Instant::now()));
    }
}

#[tokio::main(flavor = "current_thread")]
async fn serve(listener: std::net::TcpListener) {
    let listener = TcpListener::from_std(listener).unwrap();
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let routes = Router::new().route("/{caller}/{*path}", any(answer));
    let routes = routes.layer(DefaultBodyLimit::disable());
    axum::serve(listener, routes).await.unwrap();
}

async fn answer(
    Path((caller, path)): Path<(String, String)>,
    method: Method,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let (path, body): (_, Value) = (
        format!("/{path}"),
        serde_json::from_slice(&body).unwrap_or_default(),
    );
    let mut is_served =
        ["/v1/chat/completions", "/v1/responses", "/v1/messages"].contains(&path.as_str());
    if let Some(server) = server::named(&caller) {
        let mut server = server.lock();
        if let Some(page) = server.pages.get(&format!("{method} {path}")) {
            return Json(page(&body)).into_response();
        }
        is_served = server.paths.contains(&path);
        if is_served && let Some((status, error)) = server.rules.iter().find_map(|rule| rule(&body))
        {
            server.refusals += 1;
            return (StatusCode::from_u16(status).unwrap(), Json(error)).into_response();
        }
    }
    if !is_served || method != Method::POST {
        (StatusCode::NOT_FOUND, "404 page not found").into_response()
    } else if path.ends_with("/responses") {
        let (fault, mut encoder) = (
            responses::check(&body).err(),
            responses::Encoder::new(&body),
        );
        perform(caller, headers, body, fault, move |event| {
            encoder.encode(event)
        })
        .await
    } else if path.ends_with("/messages") {
        let (fault, mut encoder) = (
            anthropic::check(&headers, &body).err(),
            anthropic::Encoder::new(&body),
        );
        perform(caller, headers, body, fault, move |event| {
            encoder.encode(event)
        })
        .await
    } else {
        let (fault, mut encoder) = (openai::check(&body).err(), openai::Encoder::new(&body));
        perform(caller, headers, body, fault, move |event| {
            encoder.encode(event)
        })
        .await
    }
}

async fn perform(
    caller: String,
    headers: HeaderMap,
    body: Value,
    fault: Option<String>,
    encode: impl FnMut(Event) -> String + Send + 'static,
) -> Response {
    let stage = Stage::cued_by(&body);
    let (index, answer) = {
        let mut requests = stage.requests.lock();
        requests.push(Request {
            caller,
            headers,
            body,
            at: Instant::now(),
            disconnected: false,
            ended: None,
            fault: fault.clone(),
        });
        let index = requests.len() - 1;
        (index, (stage.author)(index, &mut requests[index]))
    };
    if let Some(message) = fault {
        let error = json!({"error": {"message": message, "type": "invalid_request_error"}});
        return (StatusCode::BAD_REQUEST, Json(error)).into_response();
    }
    let performance = Performance {
        stage,
        index,
        steps: answer.steps.into_iter(),
        holds: 0,
        complete: false,
    };
    performance.respond(encode).await
}
