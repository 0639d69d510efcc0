//! A user of the OpenAI-compatible API, hooks and Slack, who repeats each request until it is answered.

use std::time::Duration;

use claw_tests::model::{Answer, Script};
use claw_tests::{Pod, eventually, items, text_of, unique};
use futures_util::future::join_all;
use serde_json::{Value, json};
use sqlx::{Connection, PgConnection};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::cluster::{Cluster, VISITOR, token_of};
use crate::slack::workspace::{COUNT_UNHANDLED, SIGNING_SECRET, Workspace, http, signed};

const CALL_LIMIT: Duration = Duration::from_secs(15);
/// Longer than any series of faults that keeps every pod from answering.
const GIVE_UP_AFTER: Duration = Duration::from_secs(120);
const DIRECT_MESSAGES: &str = "dm ann";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Completion,
    Hook,
    Slack,
}

pub struct Visitor {
    script: Script,
    pub slack: Workspace,
}

#[derive(Debug)]
pub struct Asked {
    way: Way,
    id: String,
    /// What a completion has returned, unless its run failed.
    reply: Option<String>,
}

fn reply_to(id: &str) -> String {
    format!("Re {id}")
}

impl Visitor {
    pub async fn new() -> Self {
        let script = Script::improvised(|_, body| {
            let text = text_of(items(&body["messages"]).last().unwrap());
            let id = text.split_whitespace().rfind(|it| it.starts_with("ask"));
            let reply = Answer::stream().delta(&reply_to(id.unwrap()));
            reply.pause(600).finish()
        });
        let slack = Workspace::start(false).await;
        Self { script, slack }
    }

    pub async fn ask(&self, cluster: &Cluster, stop: &CancellationToken) -> Vec<Asked> {
        let paces = [
            (Way::Completion, 500),
            (Way::Hook, 1000),
            (Way::Slack, 4000),
        ];
        let askers = paces.map(async |(way, pause_ms)| {
            let mut asked = Vec::new();
            while !stop.is_cancelled() {
                asked.push(self.ask_until_answered(cluster, way).await);
                sleep(Duration::from_millis(pause_ms)).await;
            }
            asked
        });
        join_all(askers).await.into_iter().flatten().collect()
    }

    async fn ask_until_answered(&self, cluster: &Cluster, way: Way) -> Asked {
        let id = unique("ask");
        let text = format!("{} {id}", self.script.cue);
        let body = match way {
            Way::Completion => {
                json!({"model": "openclaw", "messages": [{"role": "user", "content": text}]})
            }
            Way::Hook => json!({"message": text}),
            Way::Slack => {
                let event = self
                    .slack
                    .write("ann", DIRECT_MESSAGES, &Value::Null, &text)
                    .await;
                json!({"type": "event_callback", "event_id": id, "event": event})
            }
        };
        let deadline = Instant::now() + GIVE_UP_AFTER;
        // An answered request is sometimes repeated too, as if its answer had been lost.
        let mut answers_to_ignore = u8::from(fastrand::u8(..4) == 0);
        loop {
            assert!(Instant::now() < deadline, "{way:?} {id} got no answer");
            if let Some(pod) = cluster.member(fastrand::usize(..))
                && let Some(reply) = send(&pod, way, &id, &body).await
            {
                if answers_to_ignore == 0 {
                    return Asked { way, id, reply };
                }
                answers_to_ignore -= 1;
            }
            sleep(Duration::from_millis(250)).await;
        }
    }

    /// Once all runs have ended: each message is stored once and has at most one reply, which its asker got once.
    pub async fn check(&self, asked: &[Asked], database_url: &str) {
        let mut database = PgConnection::connect(database_url).await.unwrap();
        eventually("every reply to reach Slack", async || {
            let count = sqlx::query_scalar::<_, i64>(COUNT_UNHANDLED).fetch_one(&mut database);
            count.await.unwrap() == 0
        })
        .await;
        let select = "SELECT body FROM entries JOIN sessions ON sessions.id = entries.session WHERE tenant = $1";
        let bodies = sqlx::query_scalar::<_, String>(select)
            .bind(VISITOR)
            .fetch_all(&mut database);
        let (mut messages, mut replies) = (String::new(), Vec::new());
        for body in bodies.await.unwrap() {
            let content = serde_json::from_str::<Value>(&body).unwrap()["content"].take();
            if content["type"] == "user" {
                messages += content["text"].as_str().unwrap();
            } else if content["reply"]["stopReason"] == "stop" {
                replies.push(content["reply"]["text"].clone());
            }
        }
        let posts = self.slack.posts(DIRECT_MESSAGES, &Value::Null).await;
        for way in [Way::Completion, Way::Hook, Way::Slack] {
            let (mut count, mut answered) = (0, 0);
            for it in asked.iter().filter(|it| it.way == way) {
                let expected = reply_to(&it.id);
                let stored = replies.iter().filter(|it| **it == expected).count();
                assert_eq!(
                    messages.matches(&it.id).count(),
                    1,
                    "{it:?} was lost or doubled"
                );
                assert!(stored <= 1, "{it:?} was answered {stored} times");
                if way == Way::Slack {
                    let posted = posts.iter().filter(|it| it["text"] == expected).count();
                    assert_eq!(posted, stored, "the posts for {it:?}");
                }
                if let Some(reply) = &it.reply {
                    assert_eq!((reply, stored), (&expected, 1), "{it:?}");
                }
                (count, answered) = (count + 1, answered + stored);
            }
            assert!(answered > 0, "no {way:?} was answered");
            println!("{way:?}: {count} messages stored once, {answered} with a reply of their own");
        }
    }
}

/// Returns `None` if the request is worth making again.
async fn send(pod: &Pod, way: Way, id: &str, body: &Value) -> Option<Option<String>> {
    let post = |path: &str| {
        let request = http().post(format!("http://{}{path}", pod.address()));
        request
            .bearer_auth(token_of(VISITOR))
            .header("idempotency-key", id)
            .json(body)
    };
    let request = match way {
        Way::Completion => post("/v1/chat/completions"),
        Way::Hook => post("/hooks/agent"),
        Way::Slack => signed(pod, SIGNING_SECRET, 0, body.to_string()),
    };
    let response = request.timeout(CALL_LIMIT).send().await.ok()?;
    let (status, text) = (response.status().as_u16(), response.text().await.ok()?);
    match (way, status) {
        (Way::Completion, 200) => {
            let answer: Value = serde_json::from_str(&text).unwrap();
            Some(Some(text_of(&answer["choices"][0]["message"])))
        }
        // A run is aborted if its first request hangs up, and fails if it loses too many pods.
        (Way::Completion, 409) if text.contains("aborted") => Some(None),
        (_, 200) | (Way::Completion, 502) => Some(None),
        (_, 429 | 503) => None,
        _ => panic!("{way:?} {id} got {status}: {text}"),
    }
}
