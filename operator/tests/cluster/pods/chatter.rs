//! Users who chat throughout a change, and check that no turn is lost or fails.

use std::time::Duration;

use claw_protocol::client::{Client, Credential, Error, Options};
use claw_tests::model::{Answer, Script};
use claw_tests::{new_session, texts};
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::talk;
use crate::support::until;

const CHATTERS: usize = 4;

/// A client as one should be written: it reconnects, and repeats what got no answer.
struct Chatter {
    options: Options,
    client: Option<Client>,
    session: String,
}

impl Chatter {
    async fn call(&mut self, method: &str, params: &Value) -> Value {
        until(async || {
            if self.client.is_none() {
                let connected = Client::connect(&self.options).await;
                self.client = Some(connected.map_err(|error| error.to_string())?.0);
            }
            match self
                .client
                .as_ref()
                .unwrap()
                .call(method, params.clone())
                .await
            {
                Ok(payload) => Ok(payload),
                Err(Error::Refused(refusal)) if !refusal.retryable => {
                    panic!("{method} was refused: {refusal:?}")
                }
                Err(error) => {
                    self.client = None;
                    Err(error.to_string())
                }
            }
        })
        .await
    }

    /// Takes turns until `stop`, and checks after each that the transcript has every one once.
    async fn chat(mut self, stop: &CancellationToken) -> usize {
        let script = Script::new([Answer::stream()
            .delta("one")
            .pause(1000)
            .delta(" two")
            .finish()]);
        let page = json!({"sessionKey": self.session, "limit": 1000});
        let mut expected = Vec::new();
        while !stop.is_cancelled() {
            let message = format!("{} {}", script.cue, expected.len());
            let send =
                json!({"sessionKey": self.session, "message": message, "idempotencyKey": message});
            self.call("chat.send", &send).await;
            expected.extend([message, "one two".to_owned()]);
            let history = talk::once_idle(async || self.call("chat.history", &page).await).await;
            assert_eq!(texts(&history), expected);
            assert_eq!(
                history["messages"][expected.len() - 1]["stopReason"],
                "stop"
            );
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        expected.len() / 2
    }
}

pub async fn chat_during(url: &str, token: &str, changes: impl Future<Output = ()>) {
    let stop = CancellationToken::new();
    let chatters = (0..CHATTERS).map(|_| {
        let chatter = Chatter {
            options: Options::new(url, Some(Credential::Token(token.into()))),
            client: None,
            session: new_session(),
        };
        chatter.chat(&stop)
    });
    let changing = async {
        changes.await;
        stop.cancel();
    };
    let (turns, ()) = tokio::join!(join_all(chatters), changing);
    assert!(
        turns.iter().all(|turns| *turns >= 2),
        "too few turns: {turns:?}"
    );
    println!("{} turns, and none failed", turns.iter().sum::<usize>());
}
