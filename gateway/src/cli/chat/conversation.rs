//! The gateway's side of a chat: it sends, follows the session, and reconnects.

use std::{convert::Infallible, time::Duration};

use anyhow::anyhow;
use claw_protocol::client::{Client, Error, Event, Events};
use serde_json::{Value, json};
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep},
};

use super::{
    Activity, Command,
    view::{Ending, View, id_of, run_of, text_of},
};
use crate::cli::remote::{Remote, describe};

const RECENT_MESSAGES: u32 = 20;
const CATCH_UP_MESSAGES: u32 = 200;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// A refusal that lasts longer, as for a spent daily budget, is not waited out.
const LONGEST_WAIT_MS: u64 = 60_000;

/// A message of ours whose run has not ended.
struct Input {
    /// The idempotency key, which is also the run's id.
    run: String,
    text: String,
    acknowledged: bool,
}

/// Where the last page of history ended.
struct Bookmark {
    session_id: Value,
    newest_message: Option<String>,
}

pub struct Conversation {
    session: String,
    view: View,
    commands: mpsc::UnboundedReceiver<Command>,
    activity: watch::Sender<Activity>,
    inputs: Vec<Input>,
    /// The session's running turn, whoever started it.
    active_run: Option<String>,
    /// The turn's text, put together from its deltas. A connection's first delta has all before it.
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
        commands: mpsc::UnboundedReceiver<Command>,
        activity: watch::Sender<Activity>,
    ) -> Self {
        Self {
            session,
            view,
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

    /// Runs until the gateway refuses us for good, or stays away longer than `patience`.
    pub async fn run(
        &mut self,
        remote: &Remote,
        connection: (Client, Events),
        patience: Option<Duration>,
    ) -> anyhow::Error {
        let mut connection = Ok(connection);
        loop {
            let error = match connection {
                Ok((client, events)) => match self.converse(&client, events).await {
                    Err(error) if is_final(&error) => return anyhow!(describe(&error)),
                    Err(error) => error,
                },
                Err(error) if is_final(&error) => return remote.explain(&error),
                Err(error) => error,
            };
            let since = *self.offline_since.get_or_insert_with(|| {
                self.view
                    .notice(format!("{}; reconnecting", describe(&error)));
                Instant::now()
            });
            if patience.is_some_and(|patience| since.elapsed() > patience) {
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

    /// Finishes the screen, and returns how many of our messages were refused or failed.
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
        // Sending a key again starts nothing, and tells how its run ended in our absence.
        for input in &mut self.inputs {
            input.acknowledged = false;
        }
        let retry = sleep(Duration::ZERO);
        tokio::pin!(retry);
        let mut held_back = false;
        loop {
            self.report_activity();
            let unsent = self.inputs.iter().any(|input| !input.acknowledged);
            tokio::select! {
                event = events.next() => self.follow(&event?),
                Some(command) = self.commands.recv() => self.accept(command),
                () = &mut retry, if unsent || !self.to_abort.is_empty() => {
                    match self.deliver(client).await {
                        Err(Error::Refused(refusal)) => {
                            if !std::mem::replace(&mut held_back, true) {
                                self.view.notice(format!("{refusal}; trying again"));
                            }
                            retry.set(sleep(RETRY_PAUSE));
                        }
                        delivered => {
                            delivered?;
                            held_back = false;
                        }
                    }
                }
            }
        }
    }

    fn accept(&mut self, command: Command) {
        match command {
            Command::Say(text) => {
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
            _ => *now = Activity::Busy,
        });
    }

    /// Sends what waits. A refusal comes back only if trying again may help.
    async fn deliver(&mut self, client: &Client) -> Result<(), Error> {
        // Newest first, so that ending one run does not start the next.
        while let Some(run) = self.to_abort.last().cloned() {
            let params = json!({"sessionKey": self.session, "runId": run});
            match client.call("chat.abort", params).await {
                Err(error) if !is_final(&error) => return Err(error),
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
                Err(error) if !is_final(&error) => return Err(error),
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

    /// Shows what the session gained since the last look, or at first its recent messages.
    async fn catch_up(&mut self, client: &Client) -> Result<(), Error> {
        let returning = self.bookmark.is_some();
        let limit = if returning {
            CATCH_UP_MESSAGES
        } else {
            RECENT_MESSAGES
        };
        let params = json!({"sessionKey": self.session, "limit": limit});
        let page = client.call("chat.history", params).await?;
        let messages = page["messages"].as_array().map_or(&[][..], Vec::as_slice);
        let seen = (self
            .bookmark
            .as_ref()
            .and_then(|it| it.newest_message.as_ref()))
        .and_then(|newest| messages.iter().position(|it| id_of(it) == newest));
        let running = page["inFlightRun"]["runId"].as_str();

        let unseen = &messages[seen.map_or(0, |index| index + 1)..];
        for (index, message) in unseen.iter().enumerate() {
            if returning
                && message["__openclaw"]["truncated"] == true
                && !self.view.has_shown(message)
            {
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
                    // Sending our key again will tell why.
                    Some("error") if self.inputs.iter().any(|input| input.run == run) => {}
                    Some("error") => self.end(&run, failure(message)),
                    _ => self.end(&run, Ending::Final),
                }
            }
        }

        self.active_run = running
            .filter(|run| !self.view.has_ended(run))
            .map(Into::into);
        if let (Some(run), Some(text)) = (running, page["inFlightRun"]["text"].as_str()) {
            self.view.stream(run, text, false);
        }
        self.turn_page(Bookmark {
            session_id: page["sessionId"].clone(),
            newest_message: messages.last().map(|it| id_of(it).to_owned()),
        });
        Ok(())
    }

    /// A deleted session has forgotten our keys, so sending them again would run them again.
    fn turn_page(&mut self, next: Bookmark) {
        let before = self.bookmark.as_ref().map(|it| &it.session_id);
        let replaced = before.is_some_and(|id| !id.is_null() && *id != next.session_id);
        if replaced || next.session_id.is_null() {
            let lost = self.inputs.iter().filter(|input| input.acknowledged);
            for run in lost.map(|input| input.run.clone()).collect::<Vec<_>>() {
                self.end(&run, Ending::Aborted);
            }
        }
        self.bookmark = Some(next);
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
fn is_final(error: &Error) -> bool {
    match error {
        Error::Refused(refusal) => {
            !refusal.retryable || refusal.retry_after_ms > Some(LONGEST_WAIT_MS)
        }
        error => matches!(error, Error::TooLarge),
    }
}
