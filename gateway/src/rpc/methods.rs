//! Every method. `features.methods` is this table, so it lists exactly what works.

use claw_protocol::Scope;
use futures_util::future::BoxFuture;

use self::Needs::{Admin, Manage, Nothing, Read, Write};
use self::Sequencing::{AheadOfEvents, Free, InOrder};
use super::{
    Answer, Call, attachments, background, branches, catalog, chat, compaction, history, listing,
    markdown, records, resolve, search, sessions, subscriptions, tools,
};
use crate::run::Caller;

pub struct Method {
    pub name: &'static str,
    needs: Needs,
    pub sequencing: Sequencing,
    pub(super) handler: for<'a> fn(Call<'a>) -> BoxFuture<'a, Answer>,
}

/// The scope that a method takes.
#[derive(Clone, Copy)]
enum Needs {
    Nothing,
    Read,
    Write,
    Admin,
    /// Write from the session's owner, or else admin.
    Manage,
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
    ($name:literal, $needs:expr, $sequencing:expr, $handler:path) => {
        Method {
            name: $name,
            needs: $needs,
            sequencing: $sequencing,
            handler: |call| Box::pin($handler(call)),
        }
    };
}

pub static METHODS: &[Method] = &[
    method!("health", Nothing, Free, catalog::health),
    method!("identity.get", Nothing, Free, catalog::identity),
    method!("agents.list", Read, Free, catalog::agents),
    method!("agent.identity.get", Read, Free, catalog::agent_identity),
    method!("models.list", Read, Free, catalog::models),
    method!("commands.list", Read, Free, catalog::commands),
    method!("question.list", Read, Free, catalog::questions),
    method!("audit.list", Admin, Free, records::audit),
    method!("usage.list", Admin, Free, records::usage),
    method!("tools.catalog", Read, Free, tools::catalog),
    method!("tools.effective", Read, InOrder, tools::effective),
    method!("chat.send", Write, AheadOfEvents, chat::send),
    method!("chat.abort", Write, InOrder, chat::abort),
    method!("chat.inject", Admin, AheadOfEvents, chat::inject),
    method!("chat.history", Read, InOrder, history::history),
    method!("chat.startup", Read, InOrder, history::history),
    method!("chat.message.get", Read, Free, history::message),
    method!("chat.attachment.get", Read, Free, attachments::get),
    method!("markdown.render", Read, Free, markdown::render),
    method!("markdown.highlight", Read, Free, markdown::highlight),
    method!("chat.background.get", Read, Free, background::get),
    method!("sessions.search", Read, Free, search::search),
    method!("sessions.list", Read, Free, listing::list),
    method!("sessions.resolve", Read, InOrder, resolve::resolve),
    method!("sessions.describe", Read, InOrder, sessions::describe),
    method!("sessions.create", Write, AheadOfEvents, sessions::create),
    method!("sessions.patch", Write, InOrder, sessions::patch),
    method!("sessions.abort", Write, InOrder, chat::abort_session),
    method!("sessions.reset", Manage, InOrder, sessions::reset),
    method!("sessions.delete", Manage, InOrder, sessions::delete),
    method!("sessions.subscribe", Read, Free, subscriptions::subscribe),
    method!(
        "sessions.messages.subscribe",
        Read,
        InOrder,
        subscriptions::follow
    ),
    method!(
        "sessions.messages.unsubscribe",
        Read,
        InOrder,
        subscriptions::unfollow
    ),
    method!("sessions.rewind", Manage, InOrder, branches::rewind),
    method!("sessions.fork", Write, InOrder, branches::fork),
    method!("sessions.branches.list", Read, InOrder, branches::list),
    method!(
        "sessions.branches.switch",
        Manage,
        InOrder,
        branches::switch
    ),
    // It lasts as long as a model call, and an abort must be able to overtake it.
    method!("sessions.compact", Manage, Free, compaction::compact),
    method!(
        "sessions.compaction.list",
        Read,
        InOrder,
        compaction::checkpoints
    ),
    method!(
        "sessions.compaction.branch",
        Write,
        InOrder,
        compaction::branch_checkpoint
    ),
    method!(
        "sessions.compaction.restore",
        Manage,
        InOrder,
        compaction::restore_checkpoint
    ),
];

impl Method {
    pub fn named(name: &str) -> Option<&'static Self> {
        METHODS.iter().find(|method| method.name == name)
    }

    pub(super) fn scope_for(&self, caller: &Caller, params: &str) -> Option<Scope> {
        match self.needs {
            Nothing => None,
            Read => Some(Scope::Read),
            Write => Some(Scope::Write),
            Admin => Some(Scope::Admin),
            Manage if self.name == "sessions.delete" && sessions::is_archived_only(params) => {
                Some(Scope::Write)
            }
            Manage => Some(caller.scope_to_manage()),
        }
    }
}
