//! Every method. `features.methods` is this table, so it lists exactly what works.

use claw_protocol::Scope::{self, Admin, Read, Write};
use futures_util::future::BoxFuture;

use self::Sequencing::{AheadOfEvents, Free, InOrder};
use super::{
    Answer, Call, attachments, branches, catalog, chat, compaction, history, listing, markdown,
    records, resolve, sessions, tools,
};

pub struct Method {
    pub name: &'static str,
    scope: Option<Scope>,
    pub sequencing: Sequencing,
    pub(super) handler: for<'a> fn(Call<'a>) -> BoxFuture<'a, Answer>,
}

/// How a request relates to the same connection's other traffic about the same session.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sequencing {
    Free,
    /// It waits for earlier requests, and later ones wait for it.
    InOrder,
    /// In order, and the session's events also wait for its response.
    AheadOfEvents,
}

macro_rules! method {
    ($name:literal, $scope:expr, $sequencing:expr, $handler:path) => {
        Method {
            name: $name,
            scope: $scope,
            sequencing: $sequencing,
            handler: |call| Box::pin($handler(call)),
        }
    };
}

pub static METHODS: &[Method] = &[
    method!("health", None, Free, catalog::health),
    method!("agents.list", Some(Read), Free, catalog::agents),
    method!(
        "agent.identity.get",
        Some(Read),
        Free,
        catalog::agent_identity
    ),
    method!("models.list", Some(Read), Free, catalog::models),
    method!("commands.list", Some(Read), Free, catalog::commands),
    method!("question.list", Some(Read), Free, catalog::questions),
    method!("audit.list", Some(Admin), Free, records::audit),
    method!("usage.list", Some(Admin), Free, records::usage),
    method!("tools.catalog", Some(Read), Free, tools::catalog),
    method!("tools.effective", Some(Read), InOrder, tools::effective),
    method!("chat.send", Some(Write), AheadOfEvents, chat::send),
    method!("chat.abort", Some(Write), InOrder, chat::abort),
    method!("chat.inject", Some(Admin), AheadOfEvents, chat::inject),
    method!("chat.history", Some(Read), InOrder, history::history),
    method!("chat.startup", Some(Read), InOrder, history::history),
    method!("chat.message.get", Some(Read), Free, history::message),
    method!("chat.attachment.get", Some(Read), Free, attachments::get),
    method!("markdown.render", Some(Read), Free, markdown::render),
    method!("sessions.list", Some(Read), Free, listing::list),
    method!("sessions.resolve", Some(Read), InOrder, resolve::resolve),
    method!("sessions.describe", Some(Read), InOrder, sessions::describe),
    method!(
        "sessions.create",
        Some(Write),
        AheadOfEvents,
        sessions::create
    ),
    method!("sessions.patch", Some(Write), InOrder, sessions::patch),
    method!("sessions.abort", Some(Write), InOrder, chat::abort_session),
    method!("sessions.reset", Some(Admin), InOrder, sessions::reset),
    method!("sessions.delete", Some(Admin), InOrder, sessions::delete),
    method!("sessions.subscribe", Some(Read), Free, sessions::subscribe),
    method!(
        "sessions.messages.subscribe",
        Some(Read),
        InOrder,
        sessions::follow
    ),
    method!(
        "sessions.messages.unsubscribe",
        Some(Read),
        InOrder,
        sessions::unfollow
    ),
    method!("sessions.rewind", Some(Admin), InOrder, branches::rewind),
    method!("sessions.fork", Some(Write), InOrder, branches::fork),
    method!(
        "sessions.branches.list",
        Some(Read),
        InOrder,
        branches::list
    ),
    method!(
        "sessions.branches.switch",
        Some(Admin),
        InOrder,
        branches::switch
    ),
    // It lasts as long as a model call, and an abort must be able to overtake it.
    method!("sessions.compact", Some(Admin), Free, compaction::compact),
    method!(
        "sessions.compaction.list",
        Some(Read),
        InOrder,
        compaction::checkpoints
    ),
    method!(
        "sessions.compaction.branch",
        Some(Write),
        InOrder,
        compaction::branch_checkpoint
    ),
    method!(
        "sessions.compaction.restore",
        Some(Admin),
        InOrder,
        compaction::restore_checkpoint
    ),
];

impl Method {
    pub fn named(name: &str) -> Option<&'static Self> {
        METHODS.iter().find(|method| method.name == name)
    }

    pub(super) fn scope_for(&self, params: &str) -> Option<Scope> {
        if self.name == "sessions.delete" && sessions::is_archived_only(params) {
            Some(Write)
        } else {
            self.scope
        }
    }
}
