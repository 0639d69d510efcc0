//! A bare WebSocket, for what a well-behaved client would not do. It reads only when asked.

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, net::TcpStream};
use tokio_tungstenite::{
    MaybeTlsStream, WebSocketStream, connect_async,
    tungstenite::{self, Message, client::IntoClientRequest},
};

use crate::{TOKEN, assert_has, has, patiently, unique};

/// Valid params of `connect`, for an admin with the deployment's token.
pub fn connect_params() -> Value {
    json!({
        "minProtocol": 4,
        "maxProtocol": 4,
        "client": {"id": "test", "version": "1", "platform": "Linux", "mode": "test"},
        "role": "operator",
        "scopes": ["operator.admin"],
        "auth": {"token": TOKEN},
    })
}

pub struct Socket {
    stream: WebSocketStream<MaybeTlsStream<TcpStream>>,
    /// The payload of `connect.challenge`.
    pub challenge: Value,
    last_seq: u64,
}

impl Socket {
    /// Reads the challenge, and sends nothing.
    pub async fn open(url: &str) -> Self {
        Self::try_open(url).await.unwrap()
    }

    pub async fn try_open(url: &str) -> tungstenite::Result<Self> {
        Self::try_open_with(url, &[]).await
    }

    /// With further headers on the upgrade.
    pub async fn try_open_with(
        url: &str,
        headers: &[(&'static str, &str)],
    ) -> tungstenite::Result<Self> {
        let mut request = url.into_client_request()?;
        for (name, value) in headers {
            request.headers_mut().append(*name, value.parse()?);
        }
        let mut socket = Self {
            stream: patiently("the upgrade", connect_async(request)).await?.0,
            challenge: Value::Null,
            last_seq: 0,
        };
        socket.challenge =
            socket.frame(json!({"event": "connect.challenge"})).await["payload"].take();
        Ok(socket)
    }

    /// Opens, and passes the handshake with [`connect_params`].
    pub async fn connected(url: &str) -> Self {
        let mut socket = Self::open(url).await;
        let response = socket.request("connect", connect_params()).await;
        assert_has(&response, json!({"ok": true}));
        socket
    }

    /// A gateway may close the connection in mid-frame, so a failure shows only on reading.
    pub async fn send(&mut self, message: impl Into<Message>) {
        let _ = patiently("a frame to be taken", self.stream.send(message.into())).await;
    }

    /// Writes to the TCP stream, for example a part of a frame.
    pub async fn send_bytes(&mut self, bytes: &[u8]) {
        let writing = self.stream.get_mut().write_all(bytes);
        patiently("bytes to be taken", writing).await.unwrap();
    }

    /// Sends a request, and returns its id.
    pub async fn post(&mut self, method: &str, params: Value) -> String {
        let id = unique("request");
        let frame = json!({"type": "req", "id": id, "method": method, "params": params});
        self.send(frame.to_string()).await;
        id
    }

    /// The whole response frame.
    pub async fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.post(method, params).await;
        self.response(&id).await
    }

    pub async fn response(&mut self, id: &str) -> Value {
        self.frame(json!({"type": "res", "id": id})).await
    }

    /// Skips frames until one [`has`] the `shape`.
    pub async fn frame(&mut self, shape: Value) -> Value {
        patiently(&format!("a frame like {shape}"), async {
            loop {
                match self.next().await {
                    Ok(frame) if has(&frame, &shape) => return frame,
                    Ok(_) => {}
                    Err(code) => panic!("closed with {code:?} before a frame like {shape}"),
                }
            }
        })
        .await
    }

    /// Skips frames until the end. `None` means that no close frame came.
    pub async fn close_code(&mut self) -> Option<u16> {
        patiently("the socket to close", async {
            loop {
                if let Err(code) = self.next().await {
                    return code;
                }
            }
        })
        .await
    }

    /// The next JSON frame, whose `seq` must follow the last, or else the close code.
    pub async fn next(&mut self) -> Result<Value, Option<u16>> {
        loop {
            let frame: Value = match self.message().await.ok_or(None)? {
                Message::Text(text) => serde_json::from_str(&text).unwrap(),
                Message::Close(frame) => return Err(frame.map(|it| it.code.into())),
                _ => continue,
            };
            if let Some(seq) = frame["seq"].as_u64() {
                self.last_seq += 1;
                assert_eq!(seq, self.last_seq, "a gap in seq");
            }
            return Ok(frame);
        }
    }

    /// The next message of any kind, pings included.
    pub async fn message(&mut self) -> Option<Message> {
        patiently("a message", self.stream.next()).await?.ok()
    }
}
