//! A connection that does little more than read a stream. With thousands of streams, the protocol's
//! client would take too much of the CPU that the gateway needs: it has a task and a queue for
//! each socket, and builds every event whole.

use anyhow::{Context, Result, ensure};
use claw_protocol::client::{Credential, Options};
use claw_tests::connect_params;
use futures_util::{SinkExt, TryStreamExt};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio::net::TcpStream;
use tokio_tungstenite::{
    MaybeTlsStream, WebSocketStream, connect_async_with_config,
    tungstenite::{Message, Utf8Bytes, protocol::WebSocketConfig},
};

use crate::reply::Reply;

/// tungstenite zeroes all of it for each read.
const READ_BUFFER_BYTES: usize = 1024;

pub struct Reader(WebSocketStream<MaybeTlsStream<TcpStream>>);

#[derive(Deserialize)]
struct Frame<'a> {
    event: Option<&'a str>,
    payload: Option<&'a RawValue>,
    ok: Option<bool>,
}

impl Reader {
    pub async fn open(options: &Options, session: &str) -> Result<Self> {
        let config = WebSocketConfig::default().read_buffer_size(READ_BUFFER_BYTES);
        let (socket, _) = connect_async_with_config(&options.url, Some(config), true).await?;
        let mut reader = Self(socket);
        let _challenge = reader.next_text().await?;
        let mut params = connect_params();
        (params["client"]["id"], params["client"]["mode"]) = ("cli".into(), "cli".into());
        params["caps"] = json!(options.caps);
        if let Some(Credential::Token(token)) = &options.credential {
            params["auth"]["token"] = json!(token);
        }
        reader.call("connect", params).await?;
        let params = json!({"key": session});
        reader.call("sessions.messages.subscribe", params).await?;
        Ok(reader)
    }

    /// Events that come ahead of the response are passed over.
    pub async fn call(&mut self, method: &str, params: Value) -> Result<()> {
        let request = json!({"type": "req", "id": method, "method": method, "params": params});
        self.0.send(request.to_string().into()).await?;
        loop {
            let text = self.next_text().await?;
            if let Some(ok) = serde_json::from_str::<Frame<'_>>(&text)?.ok {
                ensure!(ok, "{method} was refused: {text}");
                return Ok(());
            }
        }
    }

    /// Reads until `chunks` have come, or the run has ended.
    pub async fn read(&mut self, reply: &mut Reply, chunks: usize) -> Result<()> {
        while reply.awaits(chunks) {
            let text = self.next_text().await?;
            if let Frame {
                event: Some("chat"),
                payload: Some(payload),
                ..
            } = serde_json::from_str(&text)?
            {
                reply.take(serde_json::from_str(payload.get())?)?;
            }
        }
        Ok(())
    }

    async fn next_text(&mut self) -> Result<Utf8Bytes> {
        loop {
            if let Message::Text(text) = self.0.try_next().await?.context("the gateway hung up")? {
                return Ok(text);
            }
        }
    }
}
