//! A client that follows one session, and talks in it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use claw_protocol::client::{Client, Error, Events, Options};
use claw_tests::new_session;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    reply::{Chat, Reply},
    script::{Call, Script},
};

const TURN_CHUNKS: usize = 50;

pub struct Connection {
    pub client: Client,
    events: Events,
    /// The session that it follows.
    pub session: String,
    /// Whether a turn repeats its send after a retryable refusal, and does not fail.
    pub repeats_refused_sends: bool,
}

/// Times are from the send.
pub struct Turn {
    pub acknowledged: Duration,
    pub first_delta: Duration,
    pub ended: Duration,
    pub request_bytes: usize,
    /// How often the send was refused and repeated.
    pub refusals: usize,
}

impl Connection {
    pub async fn open(options: &Options, session: &str) -> Result<Self> {
        let (client, events) = Client::connect(options).await.context("connect")?;
        subscribe(&client, session).await?;
        Ok(Self {
            client,
            events,
            session: session.into(),
            repeats_refused_sends: false,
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
        self.turn_with(Script::new(TURN_CHUNKS, Duration::ZERO))
            .await
    }

    /// The same after a round for each of `calls`. Each call or its result must hold one file.
    pub async fn turn_after(&mut self, calls: impl Iterator<Item = Call>) -> Result<Turn> {
        let script = Script::new(TURN_CHUNKS, Duration::ZERO);
        script.rounds.lock().extend(calls);
        let expected = script.rounds.lock().len();
        let turn = self.turn_with(script.clone()).await?;
        let files = script.request.wait().await.files;
        anyhow::ensure!(
            files == expected,
            "the model got {files} of {expected} files"
        );
        Ok(turn)
    }

    pub async fn turn_with(&mut self, script: Arc<Script>) -> Result<Turn> {
        let mut reply = Reply::new(&script);
        let sent = Instant::now();
        let mut refusals = 0;
        let sending = async {
            while let Err(error) = send(&self.client, &self.session, &script).await {
                match error.downcast_ref() {
                    Some(Error::Refused(it)) if it.retryable && self.repeats_refused_sends => {
                        refusals += 1
                    }
                    _ => return Err(error),
                }
            }
            Ok(sent.elapsed())
        };
        let reading = read(&mut self.events, &mut reply, usize::MAX);
        let (acknowledged, ()) = tokio::try_join!(biased; sending, reading)?;
        let ended = sent.elapsed();
        reply.check_ending("final")?;
        Ok(Turn {
            acknowledged,
            first_delta: reply.arrivals[0] - sent,
            ended,
            request_bytes: script.request.wait().await.bytes,
            refusals,
        })
    }

    /// The time of a turn in which the model runs one command, which must succeed.
    pub async fn run_command(&mut self, command: &str) -> Result<Duration> {
        let script = Script::new(1, Duration::ZERO);
        *script.calls.lock() = vec![("exec", json!({"command": command}))];
        let sent = Instant::now();
        self.send(&script).await?;
        let is_end = |it: &Value| {
            it["runId"] == script.id
                && matches!(it["state"].as_str(), Some("final" | "aborted" | "error"))
        };
        while !is_end(&self.events.next().await?.payload) {}
        let time = sent.elapsed();
        let messages = history(&self.client, &self.session).await?;
        let id = format!("{}c0", script.id);
        let result = messages.iter().find(|it| it["toolCallId"] == id);
        let result = result.context("the command has no result")?;
        anyhow::ensure!(result["isError"] != true, "the command failed: {result}");
        Ok(time)
    }

    /// Reads until `chunks` have come, or the run has ended.
    pub async fn read(&mut self, reply: &mut Reply, chunks: usize) -> Result<()> {
        read(&mut self.events, reply, chunks).await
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

async fn read(events: &mut Events, reply: &mut Reply, chunks: usize) -> Result<()> {
    while reply.awaits(chunks) {
        let event = events.next().await?;
        if event.name == "chat" {
            reply.take(Chat::deserialize(&event.payload)?)?;
        }
    }
    Ok(())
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
    call(client, "chat.send", script.send_params(session))
        .await
        .map(drop)
}
