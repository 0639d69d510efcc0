//! The gateway's side of a chat: it sends, follows the session, and reconnects.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::anyhow;
use claw_protocol::client::{Client, Error, Event, Events};
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep};

use super::approvals::Approvals;
use super::messages::{Activity, Command};
use super::view::{Ending, View, id_of, run_of, text_of};
use crate::cli::remote::{Remote, describe};

const RECENT_MESSAGES: u32 = 20;
const CATCH_UP_MESSAGES: u32 = 200;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// A refusal with a longer `retryAfterMs`, as for a spent daily budget, is not retried.
const LONGEST_WAIT_MS: u64 = 60_000;

/// A message that this client sent, whose run has not ended.
struct Input {
    /// The idempotency key, which is also the run's id.
    run: String,
    text: String,
    acknowledged: bool,
}

/// Where the last page of history ended.
struct Bookmark {
    session_id: Value,
    newest_id: Option<String>,
}

pub struct Conversation {
    session: String,
    view: View,
    approvals: Approvals,
    commands: mpsc::UnboundedReceiver<Command>,
    activity: watch::Sender<Activity>,
    inputs: Vec<Input>,
    /// The session's running turn, whoever started it.
    active_run: Option<String>,
    /// The turn's text, joined from its deltas. A connection's first delta holds all so far.
    streamed: String,
    streamed_run: String,
    to_abort: Vec<String>,
    bookmark: Option<Bookmark>,
    offline_since: Option<Instant>,
    failures: usize,
}

impl Conversation {
    pub fn new(
        session: String,
        view: View,
        approvals: Approvals,
        commands: mpsc::UnboundedReceiver<Command>,
        activity: watch::Sender<Activity>,
    ) -> Self {
        Self {
            session,
            view,
            approvals,
            commands,
            activity,
            inputs: Vec::new(),
            active_run: None,
            streamed: String::new(),
            streamed_run: String::new(),
            to_abort: Vec::new(),
            bookmark: None,
            offline_since: None,
            failures: 0,
        }
    }

    /// Runs until the gateway refuses permanently, or is unreachable for longer than `max_offline`.
    pub async fn run(
        &mut self,
        remote: &Remote,
        mut connection: Result<(Client, Events), Error>,
        max_offline: Option<Duration>,
    ) -> anyhow::Error {
        loop {
            let error = match connection {
                Ok((client, events)) => match self.converse(&client, events).await {
                    Err(error) if is_permanent(&error) => return anyhow!(describe(&error)),
                    Err(error) => error,
                },
                Err(error) if is_permanent(&error) => return remote.explain(&error),
                Err(error) => error,
            };
            let since = *self.offline_since.get_or_insert_with(|| {
                self.view
                    .notice(format!("{}; reconnecting", describe(&error)));
                Instant::now()
            });
            if max_offline.is_some_and(|max_offline| since.elapsed() > max_offline) {
                return remote.explain(&error);
            }
            let pause = sleep(since.elapsed().clamp(FIRST_PAUSE, LONGEST_PAUSE));
            let reconnect = async {
                pause.await;
                remote.connect().await
            };
            tokio::pin!(reconnect);
            connection = loop {
                tokio::select! {
                    connection = &mut reconnect => break connection,
                    Some(command) = self.commands.recv() => self.accept(command),
                }
            };
        }
    }

    /// Finishes the output, and returns how many of this client's messages were refused or failed.
    pub fn leave(mut self) -> usize {
        self.view.close_paragraph();
        if self.inputs.iter().any(|input| !input.acknowledged) || !self.commands.is_empty() {
            self.view.notice("the last message may not have been sent");
        }
        self.failures
    }

    async fn converse(&mut self, client: &Client, mut events: Events) -> Result<Infallible, Error> {
        let subscription = json!({"key": self.session});
        client
            .call("sessions.messages.subscribe", subscription)
            .await?;
        if self.offline_since.take().is_some() {
            self.view.notice("reconnected");
        }
        self.catch_up(client).await?;
        if self.active_run.is_some() || !self.approvals.is_empty() {
            let listed = match client
                .call("exec.approval.list", json!({"sessionKey": self.session}))
                .await
            {
                // A reader may not decide, and an older gateway has no approvals.
                Err(error) if is_permanent(&error) => Value::Null,
                listed => listed?,
            };
            self.approvals.replace(&listed, &mut self.view);
        }
        // Sending a key again starts no run, and reports how its run ended while this was offline.
        for input in &mut self.inputs {
            input.acknowledged = false;
        }
        let retry = sleep(Duration::ZERO);
        tokio::pin!(retry);
        let mut is_retrying = false;
        loop {
            self.report_activity();
            let unsent = self.inputs.iter().any(|input| !input.acknowledged);
            tokio::select! {
                event = events.next() => self.follow(&event?),
                Some(command) = self.commands.recv() => self.accept(command),
                () = &mut retry, if unsent || !self.to_abort.is_empty() => {
                    match self.deliver(client).await {
                        Err(Error::Refused(refusal)) => {
                            if !std::mem::replace(&mut is_retrying, true) {
                                self.view.notice(format!("{refusal}; trying again"));
                            }
                            retry.set(sleep(RETRY_PAUSE));
                        }
                        delivered => {
                            delivered?;
                            is_retrying = false;
                        }
                    }
                }
            }
        }
    }

    fn accept(&mut self, command: Command) {
        match command {
            Command::Say(text) => {
                let text = self.approvals.expand(text);
                let run = uuid::Uuid::new_v4().to_string();
                self.view.own_input(&run, &text);
                self.inputs.push(Input {
                    run,
                    text,
                    acknowledged: false,
                });
            }
            Command::Abort => {
                let own = self.inputs.iter().map(|input| input.run.clone());
                self.to_abort = self.active_run.iter().cloned().chain(own).collect();
                self.to_abort.dedup();
            }
        }
    }

    fn report_activity(&self) {
        let idle = self.inputs.is_empty() && self.active_run.is_none() && self.commands.is_empty();
        self.activity.send_modify(|now| match now {
            _ if idle => *now = Activity::Idle,
            Activity::Stopping => {}
            _ if !self.approvals.is_empty() => *now = Activity::Asking,
            _ => *now = Activity::Busy,
        });
    }

    /// Sends the pending aborts and messages. It returns a refusal only if trying again may help.
    async fn deliver(&mut self, client: &Client) -> Result<(), Error> {
        // Newest first, so that ending one run does not start the next.
        while let Some(run) = self.to_abort.last().cloned() {
            let params = json!({"sessionKey": self.session, "runId": run});
            match client.call("chat.abort", params).await {
                Err(error) if !is_permanent(&error) => return Err(error),
                Err(error) => self.view.notice(describe(&error)),
                // The gateway never got this one, or has ended it already.
                Ok(result) if result["aborted"] == false && self.is_unsent(&run) => {
                    self.catch_up(client).await?;
                    self.end(&run, Ending::Aborted);
                }
                Ok(_) => {}
            }
            self.to_abort.pop();
        }
        while let Some(index) = self.inputs.iter().position(|input| !input.acknowledged) {
            let Input { run, text, .. } = &self.inputs[index];
            let mut params =
                json!({"sessionKey": self.session, "message": text, "idempotencyKey": run});
            // A piped file that happens to start with `/new` must not reset the session.
            if text.contains('\n') {
                params["suppressCommandInterpretation"] = true.into();
            }
            let run = run.clone();
            let ending = match client.call("chat.send", params).await {
                Err(error) if !is_permanent(&error) => return Err(error),
                Err(error) => Ending::Failed(error.to_string()),
                Ok(ack) => match ack["status"].as_str() {
                    Some("started" | "in_flight") => {
                        self.inputs[index].acknowledged = true;
                        continue;
                    }
                    Some("timeout") => Ending::Aborted,
                    _ => Ending::Final,
                },
            };
            self.catch_up(client).await?;
            self.end(&run, ending);
        }
        Ok(())
    }

    fn is_unsent(&self, run: &str) -> bool {
        (self.inputs.iter()).any(|input| input.run == run && !input.acknowledged)
    }

    fn follow(&mut self, event: &Event) {
        let payload = &event.payload;
        let is_input = matches!(payload["message"]["role"].as_str(), Some("user" | "system"));
        match (event.name.as_str(), payload["runId"].as_str()) {
            ("exec.approval.requested", _) => self.approvals.add(payload, &mut self.view),
            ("exec.approval.resolved", _) => self.approvals.resolve(payload, &mut self.view),
            // An injected input comes as both events.
            ("session.message" | "chat", _) if is_input => self.view.stored(&payload["message"]),
            ("session.message", _) if payload["message"]["stopReason"] == "toolUse" => {
                self.view.stored(&payload["message"]);
            }
            ("chat", Some(run)) if !self.view.has_ended(run) => {
                if let Some(delta) = payload["deltaText"].as_str() {
                    let replaces = payload["replace"] == true;
                    if replaces || self.streamed_run != run {
                        self.streamed.clear();
                        run.clone_into(&mut self.streamed_run);
                    }
                    self.streamed.push_str(delta);
                    self.view.stream(run, &self.streamed, replaces);
                } else {
                    self.view.stream(run, &text_of(&payload["message"]), false);
                }
                match payload["state"].as_str() {
                    Some("final") => self.end(run, Ending::Final),
                    Some("aborted") => self.end(run, Ending::Aborted),
                    Some("error") => self.end(run, failure(payload)),
                    _ => self.active_run = Some(run.into()),
                }
            }
            _ => {}
        }
    }

    /// Shows the messages added since the last call or, at the first call, the recent ones.
    async fn catch_up(&mut self, client: &Client) -> Result<(), Error> {
        let returning = self.bookmark.is_some();
        let limit = match returning {
            true => CATCH_UP_MESSAGES,
            false => RECENT_MESSAGES,
        };
        let params = json!({"sessionKey": self.session, "limit": limit});
        let page = client.call("chat.history", params).await?;
        let messages = page["messages"].as_array().map_or(&[][..], Vec::as_slice);
        let newest = self.bookmark.as_ref().and_then(|it| it.newest_id.as_ref());
        let seen = newest.and_then(|newest| messages.iter().position(|it| id_of(it) == newest));
        let running = page["inFlightRun"]["runId"].as_str();

        let unseen = &messages[seen.map_or(0, |index| index + 1)..];
        for (index, message) in unseen.iter().enumerate() {
            let is_cut = message["__openclaw"]["truncated"] == true;
            if returning && is_cut && !self.view.has_shown(message) {
                let params = json!({"sessionKey": self.session, "messageId": id_of(message)});
                let whole = client.call("chat.message.get", params).await?;
                self.view.stored(whole.get("message").unwrap_or(message));
            } else {
                self.view.stored(message);
            }
            let run = run_of(message);
            let is_of_run = |it: &Value| it["role"] == "assistant" && run_of(it) == run;
            let goes_on = running == Some(&run) || unseen[index + 1..].iter().any(is_of_run);
            if message["role"] == "assistant" && !goes_on {
                match message["stopReason"].as_str() {
                    Some("toolUse") => {}
                    Some("aborted") => self.end(&run, Ending::Aborted),
                    // Sending the key again returns the error.
                    Some("error") if self.inputs.iter().any(|input| input.run == run) => {}
                    Some("error") => self.end(&run, failure(message)),
                    _ => self.end(&run, Ending::Final),
                }
            }
        }

        let unended = running.filter(|run| !self.view.has_ended(run));
        self.active_run = unended.map(Into::into);
        if let (Some(run), Some(text)) = (running, page["inFlightRun"]["text"].as_str()) {
            self.view.stream(run, text, false);
        }
        // A deleted session has lost its idempotency keys, so its inputs would run again if resent.
        let session_id = page["sessionId"].clone();
        let before = self.bookmark.as_ref().map(|it| &it.session_id);
        if session_id.is_null() || before.is_some_and(|id| !id.is_null() && *id != session_id) {
            let lost = self.inputs.iter().filter(|input| input.acknowledged);
            for run in Vec::from_iter(lost.map(|input| input.run.clone())) {
                self.end(&run, Ending::Aborted);
            }
        }
        self.bookmark = Some(Bookmark {
            session_id,
            newest_id: messages.last().map(|it| id_of(it).to_owned()),
        });
        Ok(())
    }

    fn end(&mut self, run: &str, ending: Ending) {
        self.view.end(run, &ending);
        self.active_run.take_if(|active| active == run);
        if let Some(index) = self.inputs.iter().position(|input| input.run == run) {
            self.inputs.remove(index);
            self.failures += usize::from(matches!(ending, Ending::Failed(_)));
        }
    }
}

fn failure(source: &Value) -> Ending {
    let why = source["errorMessage"].as_str();
    Ending::Failed(why.unwrap_or("the run failed").into())
}

/// Whether trying again, on this connection or another, cannot help.
fn is_permanent(error: &Error) -> bool {
    match error {
        Error::Refused(refusal) => {
            !refusal.retryable || refusal.retry_after_ms > Some(LONGEST_WAIT_MS)
        }
        error => matches!(error, Error::TooLarge),
    }
}
