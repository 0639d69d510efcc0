//! An OpenAI-compatible model that costs little: it parses no request, and notes when it writes.

use std::{
    collections::HashMap,
    convert::Infallible,
    net::Ipv4Addr,
    sync::{Arc, LazyLock, Weak},
    time::{Duration, Instant},
};

use anyhow::Result;
use axum::{
    Router,
    body::Body,
    extract::DefaultBodyLimit,
    http::{Uri, header},
    response::IntoResponse,
    routing::post,
    serve::ListenerExt,
};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::{net::TcpSocket, sync::SetOnce};

/// Chunks have one width, so the length of a text says how many have arrived.
pub const CHUNK_BYTES: usize = 12;
/// Twenty chunks a second.
pub const STREAM_GAP: Duration = Duration::from_millis(50);
const CUE: &str = "bench-cue-";

static SCRIPTS: LazyLock<Mutex<HashMap<String, Weak<Script>>>> = LazyLock::new(Mutex::default);

/// The model's reply to one message.
pub struct Script {
    /// The run's id, and the first word of the reply.
    pub id: String,
    text: String,
    gap: Duration,
    /// The first chunk waits for this, and the end for `finish`.
    pub start: SetOnce<()>,
    pub finish: SetOnce<()>,
    pub request: SetOnce<Request>,
    pub writes: Mutex<Vec<Write>>,
    /// When the gateway hung up, or the reply ended.
    pub closed: SetOnce<Instant>,
}

pub struct Request {
    /// Known only if the pod calls [`Model::url_for`].
    pub pod: Option<usize>,
    pub bytes: usize,
}

pub struct Write {
    pub due: Instant,
    pub at: Instant,
}

impl Script {
    /// Plays as soon as it is asked for.
    pub fn new(chunks: usize, gap: Duration) -> Arc<Self> {
        let script = Self::held(chunks, gap);
        let _ = (script.start.set(()), script.finish.set(()));
        script
    }

    pub fn held(chunks: usize, gap: Duration) -> Arc<Self> {
        let id = format!("r{:010x}", fastrand::u64(..1 << 40));
        let mut text = format!("{id} ");
        text.extend((1..chunks).map(|index| format!("w{index:010} ")));
        let script = Arc::new(Self {
            id: id.clone(),
            text,
            gap,
            start: SetOnce::new(),
            finish: SetOnce::new(),
            request: SetOnce::new(),
            writes: Mutex::default(),
            closed: SetOnce::new(),
        });
        SCRIPTS.lock().insert(id, Arc::downgrade(&script));
        script
    }

    pub fn prompt(&self) -> String {
        format!("{CUE}{}", self.id)
    }

    /// It ends with a space, which a gateway may trim.
    pub fn text(&self) -> &str {
        &self.text
    }

    fn cued_in(request: &str) -> Option<Arc<Self>> {
        let id = request.rsplit_once(CUE)?.1.get(..CHUNK_BYTES - 1)?;
        let script = SCRIPTS.lock().get(id)?.upgrade();
        script.filter(|script| !script.closed.initialized())
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        SCRIPTS.lock().remove(&self.id);
    }
}

pub struct Model {
    port: u16,
}

impl Model {
    pub fn serve(port: u16) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
        let port = socket.local_addr()?.port();
        let listener = {
            let _inside = runtime.enter();
            socket.listen(4096)?
        };
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let routes = Router::new()
            .route("/v1/chat/completions", post(complete))
            .route("/{pod}/v1/chat/completions", post(complete))
            .layer(DefaultBodyLimit::disable());
        std::thread::spawn(move || runtime.block_on(axum::serve(listener, routes).into_future()));
        Ok(Self { port })
    }

    pub fn url_for(&self, pod: usize) -> String {
        format!("http://127.0.0.1:{}/{pod}/v1", self.port)
    }
}

async fn complete(uri: Uri, request: String) -> impl IntoResponse {
    // A request for a summary has no live cue.
    let script = Script::cued_in(&request).unwrap_or_else(|| Script::new(1, Duration::ZERO));
    let _ = script.request.set(Request {
        pod: uri.path().split('/').nth(1).and_then(|it| it.parse().ok()),
        bytes: request.len(),
    });
    let playing = Playing {
        script,
        origin: None,
        next: 0,
    };
    let opening = event(r#"{"role":"assistant","content":""}"#, "null", "");
    let rest = stream::unfold(playing, async |mut playing| {
        Some((playing.next_event().await?, playing))
    });
    let events = stream::iter([opening]).chain(rest).map(Ok::<_, Infallible>);
    let headers = [(header::CONTENT_TYPE, "text/event-stream")];
    (headers, Body::from_stream(events))
}

struct Playing {
    script: Arc<Script>,
    origin: Option<Instant>,
    next: usize,
}

impl Playing {
    async fn next_event(&mut self) -> Option<String> {
        let (script, index) = (&self.script, self.next);
        let chunks = script.text.len() / CHUNK_BYTES;
        self.next += 1;
        if index > chunks {
            return None;
        }
        if index == chunks {
            script.finish.wait().await;
            let total = chunks + 10;
            let usage = format!(
                r#","usage":{{"prompt_tokens":10,"completion_tokens":{chunks},"total_tokens":{total}}}"#
            );
            return Some(event("{}", r#""stop""#, &usage) + "data: [DONE]\n\n");
        }
        script.start.wait().await;
        // The offset keeps streams out of lockstep.
        let offset = || Instant::now() + script.gap.mul_f64(fastrand::f64());
        let due = *self.origin.get_or_insert_with(offset) + script.gap * index as u32;
        if due > Instant::now() {
            tokio::time::sleep_until(due.into()).await;
        }
        let at = Instant::now();
        script.writes.lock().push(Write { due, at });
        let chunk = &script.text[index * CHUNK_BYTES..][..CHUNK_BYTES];
        Some(event(&format!(r#"{{"content":"{chunk}"}}"#), "null", ""))
    }
}

impl Drop for Playing {
    fn drop(&mut self) {
        let _ = self.script.closed.set(Instant::now());
    }
}

fn event(delta: &str, finish_reason: &str, more: &str) -> String {
    format!(
        "data: {{\"id\":\"chatcmpl-bench\",\"object\":\"chat.completion.chunk\",\"created\":0,\"model\":\"scripted\",\
         \"choices\":[{{\"index\":0,\"delta\":{delta},\"finish_reason\":{finish_reason}}}]{more}}}\n\n"
    )
}
