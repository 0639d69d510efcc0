//! Pods are replaced while people chat.

use std::time::Duration;

use claw_protocol::client::{Client, Credential, Error, Options};
use claw_tests::model::{Answer, Script};
use claw_tests::{new_session, texts};
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::fixture::namespace;
use super::talk;
use crate::support::network::{Route, connect, scripted_model};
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

#[tokio::test]
#[ignore = "needs a cluster: tests/run cluster"]
async fn a_new_config_a_new_secret_and_scaling_lose_no_message_and_fail_no_run() {
    let namespace = namespace().await;
    namespace
        .secret("keys", json!({"MODEL_KEY": "first"}))
        .await;
    let mut config = scripted_model().await;
    config["models"]["providers"]["test"]["apiKey"] = json!("${MODEL_KEY}");
    let spec = json!({
        "config": config,
        "envFrom": [{"secretRef": {"name": "keys"}}],
        "ingress": {"host": "rollout.test"},
        "drainSeconds": 3,
    });
    namespace.gateway("demo", spec).await;
    let pods = namespace.rolled("demo", 2, &[]).await;
    let url = Route::plain("rollout.test").url().await;
    let token = namespace.secret_value("demo-token", "token").await;
    // This run outlasts every drain, so each pod that runs it has to hand it to another.
    let long_session = new_session();
    let long_run = talk::hang(&connect(&url, &token).await, &long_session).await;

    let stop = CancellationToken::new();
    let chatters = (0..CHATTERS).map(|_| {
        let options = Options::new(&url, Some(Credential::Token(token.clone())));
        Chatter {
            options,
            client: None,
            session: new_session(),
        }
        .chat(&stop)
    });
    let changes = async {
        let config = json!({"agents": {"defaults": {"timeoutSeconds": 1800}}});
        namespace
            .patch("clawgateway/demo", json!({"spec": {"config": config}}))
            .await;
        let pods = namespace.rolled("demo", 2, &pods).await;
        namespace
            .secret("keys", json!({"MODEL_KEY": "second"}))
            .await;
        let pods = namespace.rolled("demo", 2, &pods).await;
        namespace
            .kubectl("scale clawgateway/demo --replicas 3")
            .await;
        let more = namespace.rolled("demo", 3, &[]).await;
        assert!(
            pods.iter().all(|pod| more.contains(pod)),
            "scaling replaced a pod"
        );
        namespace
            .kubectl("scale clawgateway/demo --replicas 1")
            .await;
        let last = namespace.rolled("demo", 1, &[]).await;

        namespace.kubectl("delete secret keys").await;
        let status = namespace.reports("demo", "MissingSecret").await;
        assert_eq!(status["conditions"][0]["status"], "True", "{status}");
        namespace
            .secret("keys", json!({"MODEL_KEY": "second"}))
            .await;
        assert_eq!(namespace.rolled("demo", 1, &[]).await, last);
        stop.cancel();
    };
    let (turns, ()) = tokio::join!(join_all(chatters), changes);
    assert!(
        turns.iter().all(|turns| *turns >= 5),
        "too few turns: {turns:?}"
    );

    long_run.release();
    let history = talk::history(&connect(&url, &token).await, &long_session).await;
    assert_eq!(texts(&history), [long_run.cue.as_str(), "partial rest"]);
    assert_eq!(
        long_run.requests().last().unwrap().headers["authorization"],
        "Bearer second"
    );
}
