//! A Slack workspace as its members use it.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use aws_lc_rs::hmac;
use claw_tests::*;
use serde_json::{Value, json};

use super::stand_in::{APP_TOKEN, BOT, MEMBERS, StandIn};

pub const SIGNING_SECRET: &str = "the-signing-secret";
/// The events that still wait, and the replies that are still owed.
pub const COUNT_UNHANDLED: &str = "SELECT (SELECT COUNT(message) FROM slack_events) + (SELECT COUNT(progress) FROM slack_replies)";

pub struct Workspace {
    pub api: Arc<StandIn>,
    /// Of members, of channels, and under `dm NAME` of each member's direct messages.
    ids: HashMap<String, String>,
    uses_sockets: bool,
}

impl Workspace {
    pub async fn start(uses_sockets: bool) -> Self {
        let (api, mut ids) = (StandIn::start().await, HashMap::new());
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        for (method, list) in [
            ("users.list", "members"),
            ("conversations.list", "channels"),
        ] {
            let listed = api.call(BOT, method, json!({})).await;
            ids.extend(
                items(&listed[list])
                    .iter()
                    .map(|it| (text(&it["name"]), text(&it["id"]))),
            );
        }
        for member in &MEMBERS[1..] {
            let opened = api
                .call(member, "conversations.open", json!({"users": ids[BOT]}))
                .await;
            ids.insert(format!("dm {member}"), text(&opened["channel"]["id"]));
        }
        Self {
            api,
            ids,
            uses_sockets,
        }
    }

    pub fn id(&self, name: &str) -> &str {
        &self.ids[name]
    }

    pub fn settings(&self) -> Value {
        json!({
            "mode": if self.uses_sockets { "socket" } else { "http" },
            "apiUrl": format!("{}/api", self.api.url),
            "botToken": BOT, "appToken": APP_TOKEN, "signingSecret": SIGNING_SECRET,
            "channels": {self.id("team"): {"systemPrompt": "Speak like a pirate."}, self.id("other"): {}},
        })
    }

    /// Posts a message, and returns its event. `@claw` in it is a mention.
    pub async fn write(&self, member: &str, channel: &str, thread: &Value, text: &str) -> Value {
        let text = text.replace("@claw", &format!("<@{}>", self.id(BOT)));
        let arguments = json!({"channel": self.id(channel), "text": text, "thread_ts": thread});
        let mut event =
            self.api.call(member, "chat.postMessage", arguments).await["message"].take();
        event["channel"] = self.id(channel).into();
        event["channel_type"] = if channel.starts_with("dm ") {
            "im"
        } else {
            "channel"
        }
        .into();
        event
    }

    pub async fn say(
        &self,
        gateway: &Deployment,
        member: &str,
        channel: &str,
        thread: &Value,
        text: &str,
    ) -> Value {
        let event = self.write(member, channel, thread, text).await;
        self.announce(gateway, &event).await;
        event["ts"].clone()
    }

    pub async fn tell(&self, gateway: &Deployment, member: &str, text: &str) {
        self.say(gateway, member, &format!("dm {member}"), &Value::Null, text)
            .await;
    }

    pub async fn announce(&self, gateway: &Deployment, event: &Value) {
        self.deliver(
            gateway,
            json!({"type": "event_callback", "event_id": unique("Ev"), "event": event}),
        )
        .await;
    }

    pub async fn click(
        &self,
        gateway: &Deployment,
        member: &str,
        channel: &str,
        message: &Value,
        label: &str,
    ) {
        let buttons = items(&items(&message["blocks"]).last().unwrap()["elements"]);
        let button = buttons
            .iter()
            .find(|it| it["text"]["text"] == label)
            .expect(label);
        let click = json!({
            "type": "block_actions", "user": {"id": self.id(member)}, "channel": {"id": self.id(channel)},
            "message": message, "actions": [button],
        });
        self.deliver(gateway, click).await;
    }

    /// Sends it to one pod after another, until one acknowledges it.
    pub async fn deliver(&self, gateway: &Deployment, payload: Value) {
        let is_click = payload["type"] == "block_actions";
        eventually("an acknowledgement", async || {
            if !self.uses_sockets {
                let json = payload.to_string();
                let body = match is_click {
                    true => format!(
                        "payload={}",
                        String::from_iter(json.bytes().map(|it| format!("%{it:02X}")))
                    ),
                    false => json,
                };
                return post_signed(gateway.any_pod(), SIGNING_SECRET, 0, body)
                    .await
                    .status()
                    == 200;
            }
            let (id, sockets) = (unique("envelope"), self.open_sockets());
            let Some(socket) = fastrand::choice(&sockets) else {
                return false;
            };
            let kind = if is_click {
                "interactive"
            } else {
                "events_api"
            };
            let _ = socket.send(json!({"envelope_id": id, "type": kind, "payload": payload}));
            let acknowledged = eventually("the pod to answer", async || {
                self.api.state.lock().acknowledged.contains(&id)
            });
            tokio::time::timeout(std::time::Duration::from_secs(3), acknowledged)
                .await
                .is_ok()
        })
        .await;
    }

    pub fn open_sockets(&self) -> Vec<tokio::sync::mpsc::UnboundedSender<Value>> {
        self.api
            .state
            .lock()
            .sockets
            .iter()
            .filter(|it| !it.is_closed())
            .cloned()
            .collect()
    }

    /// The app's messages, oldest first.
    pub async fn posts(&self, channel: &str, thread: &Value) -> Vec<Value> {
        let method = if thread.is_null() {
            "conversations.history"
        } else {
            "conversations.replies"
        };
        let listed = self
            .api
            .call(
                BOT,
                method,
                json!({"channel": self.id(channel), "ts": thread, "limit": 999}),
            )
            .await;
        let mut posts = Vec::from_iter(
            items(&listed["messages"])
                .iter()
                .filter(|it| it["user"] == self.id(BOT))
                .cloned(),
        );
        posts.sort_by_key(|it| it["ts"].to_string());
        posts
    }

    /// Waits for a message of the app's whose JSON holds all of `parts`.
    pub async fn post_with(&self, channel: &str, thread: &Value, parts: &[&str]) -> Value {
        let find = async || {
            let mut posts = self.posts(channel, thread).await.into_iter();
            posts.find(|post| parts.iter().all(|part| post.to_string().contains(part)))
        };
        eventually(&format!("a post with {parts:?}"), async || {
            find().await.is_some()
        })
        .await;
        find().await.unwrap()
    }

    /// Waits until the reply that ends in `last` is whole and no draft is left, and returns all of the app's texts.
    pub async fn texts_until(&self, channel: &str, thread: &Value, last: &str) -> Vec<String> {
        let mut texts = Vec::new();
        eventually(&format!("a reply with {last:?}"), async || {
            let posts = self.posts(channel, thread).await;
            texts = Vec::from_iter(
                posts
                    .iter()
                    .map(|it| it["text"].as_str().unwrap().to_owned()),
            );
            texts.iter().any(|it| it.contains(last))
                && !json!(posts).to_string().contains(r#""action_id":"stop""#)
        })
        .await;
        texts
    }

    pub async fn tells_privately(&self, member: &str, part: &str) {
        let is_it =
            |it: &Value| it["user"] == self.id(member) && it["text"].to_string().contains(part);
        eventually(part, async || {
            self.api.state.lock().ephemeral.iter().any(is_it)
        })
        .await;
    }

    pub fn assert_no_faults(&self) {
        assert_eq!(self.api.state.lock().faults, [""; 0]);
    }
}

pub fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

pub async fn post_signed(
    pod: &Pod,
    secret: &str,
    age_seconds: u64,
    body: String,
) -> reqwest::Response {
    signed(pod, secret, age_seconds, body).send().await.unwrap()
}

pub fn signed(pod: &Pod, secret: &str, age_seconds: u64, body: String) -> reqwest::RequestBuilder {
    let time = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_secs()
        - age_seconds;
    let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
    let signature = hex::encode(hmac::sign(&key, format!("v0:{time}:{body}").as_bytes()));
    let request = http().post(format!("http://{}/slack/events", pod.address()));
    let request = request
        .header("x-slack-request-timestamp", time)
        .header("x-slack-signature", format!("v0={signature}"));
    request.body(body)
}
