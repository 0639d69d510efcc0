//! A client that checks each event of a reply against the script, and notes when it came.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use claw_protocol::client::{Client, Events, Options};
use claw_tests::{new_session, text_of};
use serde_json::{Value, json};

use crate::model::{CHUNK_BYTES, Script};

const TURN_CHUNKS: usize = 50;

pub struct Connection {
    pub client: Client,
    events: Events,
    /// The session that it follows.
    pub session: String,
}

/// What one connection has seen of a run.
pub struct Reply {
    pub script: Arc<Script>,
    /// When each chunk came.
    pub arrivals: Vec<Instant>,
    length: usize,
    ending: Option<Value>,
}

/// Times are from the send.
pub struct Turn {
    pub acknowledged: Duration,
    pub first_delta: Duration,
    pub ended: Duration,
    pub request_bytes: usize,
}

impl Connection {
    pub async fn open(options: &Options, session: &str) -> Result<Self> {
        let (client, events) = Client::connect(options).await.context("connect")?;
        subscribe(&client, session).await?;
        Ok(Self {
            client,
            events,
            session: session.into(),
        })
    }

    pub async fn change_session(&mut self) -> Result<()> {
        let old = std::mem::replace(&mut self.session, new_session());
        call(
            &self.client,
            "sessions.messages.unsubscribe",
            json!({"key": old}),
        )
        .await?;
        subscribe(&self.client, &self.session).await
    }

    pub async fn send(&self, script: &Script) -> Result<()> {
        send(&self.client, &self.session, script).await
    }

    /// One message, answered with 50 chunks at once.
    pub async fn turn(&mut self) -> Result<Turn> {
        let script = Script::new(TURN_CHUNKS, Duration::ZERO);
        let mut reply = Reply::new(&script);
        let sent = Instant::now();
        let sending = async {
            send(&self.client, &self.session, &script).await?;
            Ok(sent.elapsed())
        };
        let reading = reply.read(&mut self.events, usize::MAX);
        let (acknowledged, ()) = tokio::try_join!(biased; sending, reading)?;
        let ended = sent.elapsed();
        reply.check_ending("final")?;
        Ok(Turn {
            acknowledged,
            first_delta: reply.arrivals[0] - sent,
            ended,
            request_bytes: script.request.wait().await.bytes,
        })
    }

    /// Reads until `chunks` have come, or the run has ended.
    pub async fn read(&mut self, reply: &mut Reply, chunks: usize) -> Result<()> {
        reply.read(&mut self.events, chunks).await
    }

    pub async fn read_to_end(&mut self, reply: &mut Reply, state: &str) -> Result<()> {
        self.read(reply, usize::MAX).await?;
        reply.check_ending(state)
    }

    pub async fn inject(&self, text: &str) -> Result<()> {
        let params = json!({"sessionKey": self.session, "message": text});
        call(&self.client, "chat.inject", params).await.map(drop)
    }
}

impl Reply {
    pub fn new(script: &Arc<Script>) -> Self {
        Self {
            script: script.clone(),
            arrivals: Vec::new(),
            length: 0,
            ending: None,
        }
    }

    async fn read(&mut self, events: &mut Events, chunks: usize) -> Result<()> {
        while self.ending.is_none() && self.arrivals.len() < chunks {
            let event = events.next().await?;
            if event.name == "chat" && event.payload["runId"] == self.script.id {
                self.take(event.payload, Instant::now())?;
            }
        }
        Ok(())
    }

    fn take(&mut self, event: Value, at: Instant) -> Result<()> {
        if event["state"] != "error" {
            if event["message"].is_object() {
                self.place(0, &text_of(&event["message"]))?;
            } else if let Some(text) = event["deltaText"].as_str() {
                let offset = if event["replace"] == true {
                    0
                } else {
                    self.length
                };
                self.place(offset, text)?;
            }
        }
        let chunks = (self.length + 1) / CHUNK_BYTES;
        self.arrivals.resize(chunks.max(self.arrivals.len()), at);
        if matches!(event["state"].as_str(), Some("final" | "aborted" | "error")) {
            self.ending = Some(event);
        }
        Ok(())
    }

    fn place(&mut self, offset: usize, text: &str) -> Result<()> {
        let is_right = self.script.text()[offset..].starts_with(text);
        ensure!(is_right, "wrong text from byte {offset}: {text:.80}");
        self.length = offset + text.len();
        Ok(())
    }

    fn check_ending(&self, expected: &str) -> Result<()> {
        let ending = self.ending.as_ref().context("the run has not ended")?;
        let (state, cause) = (&ending["state"], &ending["errorMessage"]);
        ensure!(
            state == expected,
            "a run ended as {state}, not as {expected}: {cause}"
        );
        let (length, whole) = (self.length, self.script.text().trim_end().len());
        ensure!(
            expected != "final" || length >= whole,
            "a reply had {length} of {whole} bytes"
        );
        Ok(())
    }
}

pub async fn call(client: &Client, method: &'static str, params: Value) -> Result<Value> {
    client.call(method, params).await.context(method)
}

pub async fn subscribe(client: &Client, session: &str) -> Result<()> {
    let params = json!({"key": session});
    call(client, "sessions.messages.subscribe", params)
        .await
        .map(drop)
}

/// The newest 50 messages.
pub async fn history(client: &Client, session: &str) -> Result<Vec<Value>> {
    let params = json!({"sessionKey": session, "limit": 50});
    match call(client, "chat.history", params).await?["messages"].take() {
        Value::Array(messages) => Ok(messages),
        _ => anyhow::bail!("chat.history answered without messages"),
    }
}

async fn send(client: &Client, session: &str, script: &Script) -> Result<()> {
    let params =
        json!({"sessionKey": session, "message": script.prompt(), "idempotencyKey": script.id});
    call(client, "chat.send", params).await.map(drop)
}
