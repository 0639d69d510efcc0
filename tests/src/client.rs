//! A client that records every event, and holds the gateway to what it always promises.

use std::{collections::HashSet, ops::Deref, sync::Arc};

use claw_protocol::{
    ErrorShape,
    client::{self, Closed, Credential, Error, Event, Options},
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    PATIENCE, TOKEN, assert_has, eventually, has,
    model::{Answer, Script},
    patiently, text_of, unique,
};

/// One `chat.send`, and what the model will answer to it.
pub struct Run {
    pub id: String,
    pub params: Value,
    script: Script,
}

impl Deref for Run {
    type Target = Script;

    fn deref(&self) -> &Script {
        &self.script
    }
}

impl Run {
    /// A run that has not been sent. `answers` are as for [`Script::new`].
    pub fn new(session: &str, answers: impl IntoIterator<Item = Answer>) -> Self {
        let (id, script) = (unique("run"), Script::new(answers));
        let params = json!({"sessionKey": session, "message": script.cue, "idempotencyKey": id});
        Self { id, params, script }
    }

    pub fn answering(session: &str, text: &str) -> Self {
        Self::new(session, [Answer::text(text)])
    }

    /// Streams "partial" and waits. Once released, it adds " rest" and finishes.
    pub fn hanging(session: &str) -> Self {
        Self::new(session, [Answer::hanging()])
    }

    /// Uses `key` as the idempotency key, and so as the run's id.
    pub fn keyed(mut self, key: &str) -> Self {
        self.id = key.into();
        self.with("idempotencyKey", key)
    }

    pub fn with(mut self, param: &str, value: impl Into<Value>) -> Self {
        self.params[param] = value.into();
        self
    }
}

/// When dropped, it fails the test if a frame's `seq` had a gap or a run ended twice.
pub struct Client {
    inner: client::Client,
    events: Arc<Mutex<Vec<Event>>>,
}

impl Client {
    /// Connects as an admin with the deployment's token, unless `adjust` says otherwise.
    pub async fn connect(url: &str, adjust: impl FnOnce(&mut Options)) -> Result<Self, Error> {
        let mut options = Options::new(url, Some(Credential::Token(TOKEN.into())));
        options.timeout = PATIENCE;
        adjust(&mut options);
        let (inner, mut incoming) = client::Client::connect(&options).await?;
        let events = Arc::<Mutex<Vec<Event>>>::default();
        let record = events.clone();
        tokio::spawn(async move {
            while let Ok(event) = incoming.next().await {
                record.lock().push(event);
            }
        });
        Ok(Self { inner, events })
    }

    pub fn hello(&self) -> &Value {
        self.inner.hello()
    }

    pub async fn request(&self, method: &str, params: Value) -> Result<Value, ErrorShape> {
        self.inner
            .call(method, params)
            .await
            .map_err(|error| match error {
                Error::Refused(refusal) => refusal,
                error => panic!("{method} got no answer: {error}"),
            })
    }

    pub async fn call(&self, method: &str, params: Value) -> Value {
        let answer = self.request(method, params).await;
        answer.unwrap_or_else(|refusal| panic!("{method} was refused: {refusal:?}"))
    }

    /// The `error` of a request that must fail.
    pub async fn refused(&self, method: &str, params: Value) -> Value {
        let shown = params.to_string();
        match self.request(method, params).await {
            Ok(payload) => panic!("{method} {shown:.300} was not refused: {payload}"),
            Err(refusal) => json!(refusal),
        }
    }

    pub async fn closed(&self) -> Closed {
        patiently("the connection to close", self.inner.closed()).await
    }

    /// The payloads so far of the events of this name that [`has`] the `shape`.
    pub fn events(&self, name: &str, shape: Value) -> Vec<Value> {
        let events = self.events.lock();
        let wanted = |event: &&Event| event.name == name && has(&event.payload, &shape);
        let matching = events.iter().filter(wanted);
        matching.map(|event| event.payload.clone()).collect()
    }

    /// Waits for the first such event.
    pub async fn event(&self, name: &str, shape: Value) -> Value {
        let found = async || !self.events(name, shape.clone()).is_empty();
        eventually(&format!("the event {name} {shape}"), found).await;
        self.events(name, shape).remove(0)
    }

    /// Waits for the `chat` event that ends a run.
    pub async fn ending(&self, run: &str) -> Value {
        let find = || {
            let events = self.events.lock();
            let ending = events.iter().find(|event| run_ended_by(event) == Some(run));
            ending.map(|event| event.payload.clone())
        };
        eventually(&format!("the end of {run}"), async || find().is_some()).await;
        find().unwrap()
    }

    /// Waits for a run's end, and checks its state and text.
    pub async fn ends(&self, run: &Run, state: &str, text: &str) -> Value {
        let ending = self.ending(&run.id).await;
        assert_has(&ending, json!({"state": state}));
        assert_eq!(text_of(&ending["message"]), text);
        ending
    }

    /// What a screen shows after applying a run's deltas, each of which must agree with it.
    pub fn streamed(&self, run: &Run) -> String {
        let mut shown = String::new();
        for delta in self.events("chat", json!({"runId": run.id, "state": "delta"})) {
            if delta["replace"] == true {
                shown.clear();
            }
            shown += delta["deltaText"].as_str().expect("deltaText");
            assert_eq!(text_of(&delta["message"]), shown);
        }
        shown
    }

    pub async fn sees(&self, run: &Run, text: &str) {
        let what = format!("{} to have streamed {text:?}", run.id);
        eventually(&what, async || self.streamed(run) == text).await;
    }

    /// Sends, and returns the acknowledgement.
    pub async fn send(&self, run: &Run) -> Value {
        self.call("chat.send", run.params.clone()).await
    }

    /// Sends a run that must be new.
    pub async fn start(&self, run: Run) -> Run {
        assert_has(
            &self.send(&run).await,
            json!({"runId": run.id, "status": "started"}),
        );
        run
    }

    /// Starts [`Run::hanging`], and waits for its first text.
    pub async fn hang(&self, session: &str) -> Run {
        let run = self.start(Run::hanging(session)).await;
        self.sees(&run, "partial").await;
        run
    }

    /// A whole turn, in which the model answers `text`.
    pub async fn turn(&self, session: &str, text: &str) -> Run {
        let run = self.start(Run::answering(session, text)).await;
        self.ends(&run, "final", text).await;
        run
    }

    /// Sends a slash command, and returns its reply.
    pub async fn command(&self, session: &str, line: &str) -> String {
        let run = self
            .start(Run::answering(session, "").with("message", line))
            .await;
        text_of(&self.ending(&run.id).await["message"])
    }

    pub async fn abort(&self, run: &Run) -> Value {
        let params = json!({"sessionKey": run.params["sessionKey"], "runId": run.id});
        self.call("chat.abort", params).await
    }

    /// Creates the session if need be, appends assistant notes, and returns their ids.
    pub async fn seed(&self, session: &str, notes: &[impl AsRef<str>]) -> Vec<String> {
        self.call("sessions.patch", json!({"key": session})).await;
        let mut ids = Vec::new();
        for note in notes {
            let params = json!({"sessionKey": session, "message": note.as_ref()});
            let result = self.call("chat.inject", params).await;
            ids.push(result["messageId"].as_str().unwrap().into());
        }
        ids
    }

    /// The newest 200 messages.
    pub async fn history(&self, session: &str) -> Value {
        self.page(session, json!({"limit": 200})).await
    }

    /// `chat.history` with further params.
    pub async fn page(&self, session: &str, mut params: Value) -> Value {
        params["sessionKey"] = session.into();
        self.call("chat.history", params).await
    }

    /// The history, once nothing runs or waits in the session.
    pub async fn idle(&self, session: &str) -> Value {
        let idle = json!({"sessionInfo": {"hasActiveRun": false}, "pendingInputs": {"total": 0}});
        let is_idle = async || has(&self.history(session).await, &idle);
        eventually(&format!("{session} to go idle"), is_idle).await;
        self.history(session).await
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        let mut ended = HashSet::new();
        for (event, seq) in self.events.lock().iter().zip(1..) {
            assert_eq!(event.seq, Some(seq), "a gap in seq at {}", event.name);
            if let Some(run) = run_ended_by(event) {
                let run = (event.payload["sessionKey"].to_string(), run);
                assert!(ended.insert(run), "a second ending: {}", event.payload);
            }
        }
    }
}

fn run_ended_by(event: &Event) -> Option<&str> {
    let state = event.payload["state"].as_str();
    let ends = event.name == "chat" && matches!(state, Some("final" | "aborted" | "error"));
    event.payload["runId"].as_str().filter(|_| ends)
}
