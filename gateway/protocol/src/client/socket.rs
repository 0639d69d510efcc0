//! The handshake, and the task that owns the socket after it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::{SinkExt, Stream, StreamExt};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    net::TcpStream,
    sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot},
    time::timeout,
};
use tokio_tungstenite::{
    MaybeTlsStream, WebSocketStream, connect_async_with_config,
    tungstenite::{self, Message, protocol::WebSocketConfig},
};

use super::{Closed, Credential, Error, Event, Options};
use crate::{ErrorShape, MAX_BUFFERED_BYTES, VERSION};

type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;
/// The calls that await a response, by request id.
pub type Waiting = Arc<Mutex<HashMap<String, oneshot::Sender<Result<Value, ErrorShape>>>>>;

/// RFC 6455's code for a close frame that has none.
const NO_STATUS: u16 = 1005;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Frame {
    Res {
        id: String,
        #[serde(default)]
        payload: Value,
        error: Option<ErrorShape>,
    },
    Event(Event),
    #[serde(other)]
    Unknown,
}

/// Connects, and returns the socket with the payload of `hello-ok`.
pub async fn open(options: &Options) -> Result<(Socket, Value), Error> {
    let config = WebSocketConfig::default()
        .read_buffer_size(8 * 1024)
        .max_frame_size(Some(MAX_BUFFERED_BYTES))
        .max_message_size(Some(MAX_BUFFERED_BYTES));
    let (mut socket, _) = connect_async_with_config(&options.url, Some(config), true)
        .await
        .map_err(|error| match error {
            tungstenite::Error::Io(error) => Error::Connect(error.to_string()),
            error => Error::Connect(error.to_string()),
        })?;
    loop {
        match read_frame(&mut socket).await?.0 {
            Frame::Event(event) if event.name == "connect.challenge" => {
                let connect = request("0", "connect", connect_params(options));
                socket.send(connect.into()).await.map_err(broken)?;
            }
            Frame::Res { payload, error, .. } => {
                return error.map_or(Ok((socket, payload)), |it| Err(Error::Refused(it)));
            }
            _ => {}
        }
    }
}

fn connect_params(options: &Options) -> Value {
    let auth = match &options.credential {
        Some(Credential::Token(token)) => json!({"token": token}),
        Some(Credential::Password(password)) => json!({"password": password}),
        None => json!({}),
    };
    json!({
        "minProtocol": VERSION,
        "maxProtocol": VERSION,
        "client": {
            "id": "cli",
            "mode": "cli",
            "version": env!("CARGO_PKG_VERSION"),
            "platform": std::env::consts::OS,
        },
        "role": "operator",
        "scopes": options.scopes,
        "caps": options.caps,
        "auth": auth,
    })
}

pub struct Task {
    pub waiting: Waiting,
    pub events: mpsc::UnboundedSender<(Event, OwnedSemaphorePermit)>,
    pub silence_limit: Duration,
}

impl Task {
    /// Reads and writes concurrently, because a gateway may stop reading until its frames are read.
    pub async fn run(self, socket: Socket, mut requests: mpsc::Receiver<String>) -> Closed {
        let (mut sink, stream) = socket.split();
        let write = async {
            while let Some(request) = requests.recv().await {
                // The reader reports a failure, and may find a close code first.
                let _ = sink.send(request.into()).await;
            }
            Closed::Dropped
        };
        let closed = tokio::select! {
            Err(closed) = self.read(stream) => closed,
            closed = write => closed,
        };
        let _ = timeout(Duration::from_secs(1), sink.close()).await;
        closed
    }

    async fn read(&self, mut stream: impl Incoming) -> Result<(), Closed> {
        let room = Arc::new(Semaphore::new(MAX_BUFFERED_BYTES));
        loop {
            let next = timeout(self.silence_limit, read_frame(&mut stream)).await;
            match next.map_err(|_| Closed::Silent)?? {
                (Frame::Res { id, payload, error }, _) => {
                    if let Some(caller) = self.waiting.lock().remove(&id) {
                        let _ = caller.send(error.map_or(Ok(payload), Err));
                    }
                }
                (Frame::Event(event), bytes) => {
                    let taken = room.clone().try_acquire_many_owned(bytes);
                    let _ = self.events.send((event, taken.or(Err(Closed::Backlog))?));
                }
                (Frame::Unknown, _) => {}
            }
        }
    }
}

trait Incoming: Stream<Item = tungstenite::Result<Message>> + Unpin {}
impl<S: Stream<Item = tungstenite::Result<Message>> + Unpin> Incoming for S {}

/// The next frame, with its size in bytes.
async fn read_frame(stream: &mut impl Incoming) -> Result<(Frame, u32), Closed> {
    while let Some(message) = stream.next().await {
        match message.map_err(broken)? {
            Message::Text(text) => {
                let frame = crate::from_json(text.as_bytes()).map_err(broken)?;
                return Ok((frame, text.len().try_into().unwrap_or(u32::MAX)));
            }
            Message::Close(frame) => {
                let (code, reason) = frame.map_or((NO_STATUS, String::new()), |frame| {
                    (frame.code.into(), frame.reason.to_string())
                });
                return Err(Closed::ByGateway { code, reason });
            }
            _ => {}
        }
    }
    Err(broken("end of stream"))
}

fn broken(cause: impl ToString) -> Closed {
    Closed::Broken(cause.to_string())
}

pub fn request(id: &str, method: &str, params: Value) -> String {
    let mut frame = json!({"type": "req", "id": id, "method": method});
    frame["params"] = params;
    frame.to_string()
}
