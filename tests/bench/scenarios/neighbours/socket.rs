//! A noisy user's socket. It reads only when asked, and sends large frames without copying them.

use claw_protocol::{
    ErrorShape,
    capability::{DELTA_ONLY, SESSION_SCOPED_EVENTS, TOOL_EVENTS},
};
use claw_tests::connect_params;
use futures_util::{SinkExt, TryStreamExt};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, net::TcpStream};
use tokio_tungstenite::{
    MaybeTlsStream, WebSocketStream, connect_async_with_config,
    tungstenite::{
        Message,
        protocol::{
            WebSocketConfig,
            frame::{
                FrameHeader,
                coding::{Data, OpCode},
            },
        },
    },
};

use super::tally::{Miss, Outcome};

/// tungstenite zeroes all of it for each read.
const READ_BUFFER_BYTES: usize = 4096;
/// In the params of [`Socket::call_with_contents`], this text stands for a file's content.
pub const CONTENT: &str = "<content>";

pub struct Socket {
    stream: WebSocketStream<MaybeTlsStream<TcpStream>>,
    requests: u64,
}

#[derive(Deserialize)]
struct Frame {
    /// A response has none.
    event: Option<String>,
    #[serde(default)]
    payload: Value,
    error: Option<ErrorShape>,
}

impl Socket {
    pub async fn open(url: &str, token: &str) -> Outcome<Self> {
        let config = WebSocketConfig::default().read_buffer_size(READ_BUFFER_BYTES);
        let (stream, _) = connect_async_with_config(url, Some(config), true).await?;
        let mut socket = Self {
            stream,
            requests: 0,
        };
        let _challenge = socket.frame().await?;
        let mut params = connect_params();
        params["caps"] = json!([SESSION_SCOPED_EVENTS, DELTA_ONLY, TOOL_EVENTS]);
        params["auth"]["token"] = token.into();
        socket.call("connect", params).await?;
        Ok(socket)
    }

    pub async fn call(&mut self, method: &str, params: Value) -> Outcome<Value> {
        self.post(method, [params]).await?;
        self.response().await
    }

    /// Sends a request for each of `params`, and reads nothing.
    pub async fn post(
        &mut self,
        method: &str,
        params: impl IntoIterator<Item = Value>,
    ) -> Outcome<()> {
        for params in params {
            let request = self.request(method, params);
            self.stream.feed(request.into()).await?;
        }
        Ok(self.stream.flush().await?)
    }

    /// Each of `contents` takes the place of one [`CONTENT`], and is given in parts.
    pub async fn call_with_contents(
        &mut self,
        method: &str,
        params: Value,
        contents: &[[&str; 2]],
    ) -> Outcome<Value> {
        let request = self.request(method, params);
        let mut parts = Vec::new();
        for (index, text) in request.split(CONTENT).enumerate() {
            parts.push(text);
            parts.extend(contents.get(index).into_iter().flatten());
        }
        // A mask of zeros leaves the bytes as they are.
        let header = FrameHeader {
            opcode: OpCode::Data(Data::Text),
            mask: Some([0; 4]),
            ..FrameHeader::default()
        };
        let mut head = Vec::new();
        header.format(parts.iter().map(|it| it.len() as u64).sum(), &mut head)?;
        self.stream.flush().await?;
        self.stream.get_mut().write_all(&head).await?;
        for part in parts {
            self.stream.get_mut().write_all(part.as_bytes()).await?;
        }
        self.response().await
    }

    fn request(&mut self, method: &str, params: Value) -> String {
        self.requests += 1;
        let id = self.requests.to_string();
        json!({"type": "req", "id": id, "method": method, "params": params}).to_string()
    }

    /// The next response's payload. Events ahead of it are passed over.
    pub async fn response(&mut self) -> Outcome<Value> {
        loop {
            let frame = self.frame().await?;
            if frame.event.is_none() {
                return frame
                    .error
                    .map_or(Ok(frame.payload), |it| Err(Miss::Refused(it)));
            }
        }
    }

    /// Reads until the run has its `final`, and returns the `data` of its tools' results.
    pub async fn run_ends(&mut self, run_id: &str) -> Outcome<Vec<Value>> {
        let mut results = Vec::new();
        loop {
            let Frame {
                event, mut payload, ..
            } = self.frame().await?;
            match (event.as_deref(), payload["state"].as_str()) {
                _ if payload["runId"] != run_id => {}
                (Some("chat"), Some("final")) => return Ok(results),
                (Some("chat"), Some(state @ ("aborted" | "error"))) => {
                    let cause = &payload["errorMessage"];
                    return Err(Miss::Failed(format!("the run ended as {state}: {cause}")));
                }
                _ if payload["data"]["phase"] == "result" => results.push(payload["data"].take()),
                _ => {}
            }
        }
    }

    async fn frame(&mut self) -> Outcome<Frame> {
        loop {
            match self.stream.try_next().await? {
                Some(Message::Text(text)) => return Ok(serde_json::from_str(&text)?),
                Some(Message::Close(Some(why))) => {
                    return Err(Miss::Failed(format!("closed: {why}")));
                }
                Some(_) => {}
                None => return Err(Miss::Failed("the gateway hung up".into())),
            }
        }
    }
}
