//! A valid request for every method, about things that a tenant really has.

use claw_protocol::Scope::{self, Admin, Read, Write};

use super::*;
use crate::attachments::image;
use crate::tools::{exec, start_calls};

pub const KEY: &str = "agent:main:plans";
/// It is in every text of the owner's.
pub const PRIVATE: &str = "private";

/// The ids of what is in the session [`KEY`], and of a run that hangs in `main`.
pub struct Belongings {
    pub run: Run,
    message: String,
    leaf: String,
    attachment: Value,
    checkpoint: Value,
    artifact: Value,
    /// The ids of an approval that waits, and of a call that is always allowed.
    approval: Value,
    grant: Value,
    token: Value,
    job: Value,
}

pub struct Case {
    pub scope: Option<Scope>,
    pub reach: Reach,
    pub params: Value,
}

/// What the method does with the `tenant` param.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Refuses,
    Reads,
    Acts,
    /// It is about the tenant that the param names.
    Erases,
}

impl Belongings {
    pub async fn create(owner: &Client) -> Self {
        owner
            .call("sessions.patch", json!({"key": KEY, "label": PRIVATE}))
            .await;
        let first = owner
            .start(Run::answering(KEY, PRIVATE).with("attachments", image()))
            .await;
        owner.ends(&first, "final", PRIVATE).await;
        for path in ["MEMORY.md", "notes/private.md", "skills/private/SKILL.md"] {
            owner
                .call(
                    "agents.workspace.set",
                    json!({"path": path, "content": PRIVATE}),
                )
                .await;
        }
        let second = owner
            .start(Run::answering(KEY, "private\nMEDIA:notes/private.md"))
            .await;
        owner.ends(&second, "final", PRIVATE).await;
        let messages = owner.idle(KEY).await["messages"].take();
        owner
            .call("sessions.compact", json!({"key": KEY, "maxLines": 2}))
            .await;
        let listed = owner
            .call("sessions.compaction.list", json!({"key": KEY}))
            .await;
        owner.seed("main", &[PRIVATE]).await;
        let rules = json!({"version": 1, "defaults": {"ask": "always", "allowlist": [{"pattern": PRIVATE}]}});
        owner
            .call("exec.approvals.set", json!({"file": rules}))
            .await;
        let ask = async |command: &str| {
            let run = start_calls(owner, "commands", &[exec(command)]).await;
            let request = owner.event(
                "exec.approval.requested",
                json!({"request": {"runId": run.id}}),
            );
            let id = request.await["id"].take();
            (run, id)
        };
        let (allowed, grant) = ask("echo private").await;
        owner
            .call(
                "exec.approval.resolve",
                json!({"id": grant, "decision": "allow-always"}),
            )
            .await;
        owner.ends(&allowed, "final", "done").await;
        let job = json!({"schedule": {"kind": "at", "at": "2099-01-01"}, "payload": {"message": PRIVATE}});
        Self {
            job: owner.call("cron.add", job).await["id"].take(),
            grant,
            token: owner.call("tokens.create", json!({"label": PRIVATE})).await["id"].take(),
            approval: ask("echo private again").await.1,
            run: owner.hang("main").await,
            message: id_of(&messages[2]).into(),
            leaf: id_of(&messages[3]).into(),
            attachment: messages[0]["__openclaw"]["media"][0]["id"].clone(),
            artifact: messages[3]["content"][1]["attachment"]["artifactId"].clone(),
            checkpoint: listed["checkpoints"][0]["checkpointId"].clone(),
        }
    }

    /// Fails on a method that it does not know, so that none is added unchecked.
    pub fn case(&self, method: &str, key: &str) -> Case {
        use Reach::{Acts, Erases, Reads, Refuses};
        let (by_key, by_session_key) = (json!({"key": key}), json!({"sessionKey": key}));
        let at_entry = json!({"sessionKey": key, "entryId": self.message});
        let at_checkpoint = json!({"key": key, "checkpointId": self.checkpoint});
        let (scope, reach, params) = match method {
            "health" | "identity.get" | "agents.list" | "models.list" | "commands.list"
            | "question.list" | "sessions.subscribe" => (Read, Refuses, json!({})),
            "tokens.create" => (Write, Refuses, json!({"label": "mine"})),
            "tokens.list" => (Write, Refuses, json!({})),
            "tokens.revoke" => (Write, Refuses, json!({"id": self.token})),
            "agent.identity.get" | "tools.effective" => (Read, Refuses, by_session_key),
            "tools.catalog" | "agents.files.list" | "skills.status" => (Read, Refuses, json!({})),
            "mcp.accounts.list" => (Read, Refuses, json!({})),
            "mcp.accounts.connect" | "mcp.accounts.disconnect" => {
                (Write, Refuses, json!({"server": "tracker"}))
            }
            "mcp.accounts.complete" => (Write, Refuses, json!({"state": "unknown"})),
            "agents.files.get" => (Read, Refuses, json!({"name": "MEMORY.md"})),
            "agents.files.set" => (
                Admin,
                Refuses,
                json!({"name": "MEMORY.md", "content": "mine"}),
            ),
            "agents.workspace.list" => (Read, Refuses, json!({"path": "notes"})),
            "agents.workspace.get" => (Read, Refuses, json!({"path": "notes/private.md"})),
            "agents.workspace.set" => (
                Admin,
                Refuses,
                json!({"path": "notes/mine.md", "content": "mine"}),
            ),
            "agents.workspace.delete" => {
                (Admin, Refuses, json!({"path": "notes", "recursive": true}))
            }
            "artifacts.list" => (Read, Refuses, by_session_key),
            "artifacts.get" | "artifacts.download" => (
                Read,
                Refuses,
                json!({"sessionKey": key, "artifactId": self.artifact}),
            ),
            "markdown.render" => (Read, Refuses, json!({"texts": ["**a**"]})),
            "markdown.highlight" => (Read, Refuses, json!({"language": "rust", "code": "fn"})),
            "sessions.search" => (Read, Refuses, json!({"query": PRIVATE})),
            "chat.background.get" => (
                Read,
                Refuses,
                json!({"sessionKey": key, "runId": self.run.id}),
            ),
            "audit.list" | "usage.list" => (Admin, Reads, json!({})),
            "usage.cost" => (Read, Refuses, json!({})),
            "audit.search" | "usage.report" | "usage.export" | "tenants.list" | "runs.list" => {
                (Admin, Refuses, json!({}))
            }
            "runs.abort" => (Admin, Refuses, json!({"id": 1})),
            "users.list" => (Admin, Refuses, json!({})),
            "users.disable" | "users.enable" => (Admin, Refuses, json!({"name": "ann"})),
            "tenants.erase" => (Admin, Erases, json!({})),
            "tenants.move" => (Admin, Refuses, json!({"from": "ann", "to": "bob"})),
            "exec.approval.list" | "exec.approval.grants.list" => (Write, Refuses, json!({})),
            "exec.approval.get" => (Write, Refuses, json!({"id": self.approval})),
            "exec.approval.resolve" => (
                Write,
                Refuses,
                json!({"id": self.approval, "decision": "allow-once"}),
            ),
            "exec.approval.grants.revoke" => (Write, Refuses, json!({"grantId": self.grant})),
            "slack.links.list" => (Read, Refuses, json!({})),
            "slack.links.preview" | "slack.links.confirm" => {
                (Write, Refuses, json!({"code": "unknown"}))
            }
            "slack.links.remove" => (Write, Refuses, json!({"account": "T1:U1"})),
            "exec.approvals.get" => (Admin, Refuses, json!({})),
            "exec.approvals.set" => (Admin, Refuses, json!({"file": {"version": 1}})),
            "cron.status" | "cron.list" | "cron.runs" => (Read, Refuses, json!({})),
            "cron.get" => (Read, Refuses, json!({"id": self.job})),
            "cron.run" | "cron.remove" => (Write, Refuses, json!({"id": self.job})),
            "cron.update" => (
                Write,
                Refuses,
                json!({"id": self.job, "patch": {"enabled": false}}),
            ),
            "cron.add" => (
                Write,
                Refuses,
                json!({"schedule": {"kind": "at", "at": "2099-01-01"}, "payload": {"message": "mine"}}),
            ),
            "chat.send" => (
                Write,
                Refuses,
                json!({"sessionKey": key, "message": "hi", "idempotencyKey": self.run.id, "replyToId": self.leaf}),
            ),
            "chat.abort" => (Write, Acts, json!({"runId": self.run.id})),
            "chat.inject" => (Admin, Acts, json!({"sessionKey": key, "message": "a note"})),
            "chat.history" | "chat.startup" | "sessions.branches.list" => {
                (Read, Reads, by_session_key)
            }
            "chat.message.get" => (
                Read,
                Reads,
                json!({"sessionKey": key, "messageId": self.leaf}),
            ),
            "chat.attachment.get" => (Read, Reads, json!({"attachmentId": self.attachment})),
            "sessions.list" => (Read, Reads, json!({})),
            "sessions.resolve" | "sessions.describe" | "sessions.compaction.list" => {
                (Read, Reads, by_key)
            }
            "sessions.create" => (Write, Refuses, by_key),
            "sessions.patch" => (Write, Refuses, json!({"key": key, "pinned": true})),
            "sessions.abort" => (Write, Acts, by_key),
            "sessions.reset" | "sessions.delete" | "sessions.compact" => (Admin, Refuses, by_key),
            "sessions.messages.subscribe" | "sessions.messages.unsubscribe" => {
                (Read, Refuses, by_key)
            }
            "sessions.rewind" => (Admin, Refuses, at_entry),
            "sessions.fork" => (Write, Refuses, at_entry),
            "sessions.branches.switch" => (
                Admin,
                Refuses,
                json!({"sessionKey": key, "leafEntryId": self.leaf}),
            ),
            "sessions.compaction.branch" => (Write, Refuses, at_checkpoint),
            "sessions.compaction.restore" => (Admin, Refuses, at_checkpoint),
            _ => panic!("{method} needs a case here"),
        };
        Case {
            scope: (!matches!(method, "health" | "identity.get")).then_some(scope),
            reach,
            params,
        }
    }
}

/// The method table. Those that empty a session come last, so that the others find it whole.
pub fn methods(client: &Client) -> Vec<&str> {
    let listed = items(&client.hello()["features"]["methods"]).iter();
    let mut methods: Vec<_> = listed.map(|name| name.as_str().unwrap()).collect();
    let last = ["sessions.rewind", "sessions.reset", "sessions.delete"];
    methods.sort_by_key(|method| last.iter().position(|it| it == method));
    methods
}
