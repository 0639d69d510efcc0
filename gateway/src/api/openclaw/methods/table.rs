//! Every method. `features.methods` is this table, so it lists exactly what works.

use super::cron;
use super::declaration::{Call, Method, Sequencing, to_json};
use super::{
    accounts, approvals, artifacts, attachments, branches, catalog, chat, compaction, history,
    listing, markdown, overview, records, sessions, skills, subscriptions, tokens, tools, usage,
    users, workspace,
};
use crate::domain::Permission::{Abort, Admin, Approve, Manage, Read, Usage, Write};

/// The `tenant` param is for methods that read, abort or inject. Subscriptions do not take it,
/// because an event names no tenant.
const ANY_TENANT: bool = true;
const OWN_TENANT: bool = false;

/// A function takes a [`Call`] and a struct from `params!`, and returns a `Payload`.
macro_rules! methods {
    ($($name:literal: $permission:expr, $sequencing:ident, $tenant:ident, $function:path;)*) => {
        &[$(Method {
            name: $name,
            permission: $permission,
            sequencing: Sequencing::$sequencing,
            takes_tenant: $tenant,
            answer: |call, json| Box::pin(async move {
                let (params, visitor) = call.admit(json).await?;
                let caller = visitor.as_ref().unwrap_or(call.caller);
                Ok(to_json($function(Call { caller, ..call }, params).await?))
            }),
            #[cfg(test)]
            schemas: || Method::schemas_of($function),
        }),*]
    };
}

pub static METHODS: &[Method] = methods! {
    "health": None, Free, OWN_TENANT, catalog::health;
    "identity.get": None, Free, OWN_TENANT, catalog::identity;
    "tokens.create": Some(Write), Free, OWN_TENANT, tokens::create;
    "tokens.list": Some(Write), Free, OWN_TENANT, tokens::list;
    "tokens.revoke": Some(Write), Free, OWN_TENANT, tokens::revoke;
    "agents.list": Some(Read), Free, OWN_TENANT, catalog::agents;
    "agent.identity.get": Some(Read), Free, OWN_TENANT, catalog::agent_identity;
    "agents.files.list": Some(Read), Free, OWN_TENANT, workspace::list_start_up;
    "agents.files.get": Some(Read), Free, OWN_TENANT, workspace::get_start_up;
    "agents.files.set": Some(Manage), Free, OWN_TENANT, workspace::set_start_up;
    "agents.workspace.list": Some(Read), Free, OWN_TENANT, workspace::list;
    "agents.workspace.get": Some(Read), Free, OWN_TENANT, workspace::get;
    "agents.workspace.set": Some(Manage), Free, OWN_TENANT, workspace::set;
    "agents.workspace.delete": Some(Manage), Free, OWN_TENANT, workspace::delete;
    "skills.status": Some(Read), Free, OWN_TENANT, skills::status;
    "artifacts.list": Some(Read), InOrder, OWN_TENANT, artifacts::list;
    "artifacts.get": Some(Read), Free, OWN_TENANT, artifacts::get;
    "artifacts.download": Some(Read), Free, OWN_TENANT, artifacts::download;
    "models.list": Some(Read), Free, OWN_TENANT, catalog::models;
    "commands.list": Some(Read), Free, OWN_TENANT, catalog::commands;
    "question.list": Some(Read), Free, OWN_TENANT, catalog::questions;
    "audit.list": Some(Admin), Free, ANY_TENANT, records::audit;
    "audit.search": Some(Admin), Free, OWN_TENANT, overview::audit;
    "usage.list": Some(Usage), Free, ANY_TENANT, usage::list;
    "usage.cost": Some(Read), Free, OWN_TENANT, usage::cost;
    "usage.report": Some(Admin), Free, OWN_TENANT, overview::report;
    "usage.export": Some(Admin), Free, OWN_TENANT, overview::export;
    "tenants.list": Some(Admin), Free, OWN_TENANT, overview::tenants;
    "runs.list": Some(Admin), Free, OWN_TENANT, overview::runs;
    "runs.abort": Some(Admin), Free, OWN_TENANT, overview::abort;
    "users.list": Some(Admin), Free, OWN_TENANT, users::list;
    "users.disable": Some(Admin), Free, OWN_TENANT, users::disable;
    "users.enable": Some(Admin), Free, OWN_TENANT, users::enable;
    "tenants.erase": Some(Admin), Free, ANY_TENANT, users::erase;
    "tenants.move": Some(Admin), Free, OWN_TENANT, users::move_history;
    "tools.catalog": Some(Read), Free, OWN_TENANT, tools::catalog;
    "tools.effective": Some(Read), InOrder, OWN_TENANT, tools::effective;
    "mcp.accounts.list": Some(Read), Free, OWN_TENANT, accounts::list;
    "mcp.accounts.connect": Some(Write), Free, OWN_TENANT, accounts::connect;
    "mcp.accounts.complete": Some(Write), Free, OWN_TENANT, accounts::complete;
    "mcp.accounts.disconnect": Some(Write), Free, OWN_TENANT, accounts::disconnect;
    "exec.approval.list": Some(Approve), Free, OWN_TENANT, approvals::list;
    "exec.approval.get": Some(Approve), Free, OWN_TENANT, approvals::get;
    "exec.approval.resolve": Some(Approve), Free, OWN_TENANT, approvals::resolve;
    "exec.approval.grants.list": Some(Approve), Free, OWN_TENANT, approvals::grants;
    "exec.approval.grants.revoke": Some(Approve), Free, OWN_TENANT, approvals::revoke;
    "exec.approvals.get": Some(Admin), Free, OWN_TENANT, approvals::rules;
    "exec.approvals.set": Some(Admin), Free, OWN_TENANT, approvals::set_rules;
    "cron.status": Some(Read), Free, OWN_TENANT, cron::status;
    "cron.list": Some(Read), Free, OWN_TENANT, cron::list;
    "cron.get": Some(Read), Free, OWN_TENANT, cron::get;
    "cron.runs": Some(Read), Free, OWN_TENANT, cron::runs;
    "cron.add": Some(Write), Free, OWN_TENANT, cron::add;
    "cron.update": Some(Write), Free, OWN_TENANT, cron::update;
    "cron.remove": Some(Write), Free, OWN_TENANT, cron::remove;
    "cron.run": Some(Write), Free, OWN_TENANT, cron::run;
    "slack.links.list": Some(Read), Free, OWN_TENANT, super::slack::list;
    "slack.links.preview": Some(Write), Free, OWN_TENANT, super::slack::preview;
    "slack.links.confirm": Some(Write), Free, OWN_TENANT, super::slack::confirm;
    "slack.links.remove": Some(Write), Free, OWN_TENANT, super::slack::remove;
    "chat.send": Some(Write), AheadOfEvents, OWN_TENANT, chat::send;
    "chat.abort": Some(Abort), InOrder, ANY_TENANT, chat::abort;
    "chat.inject": Some(Admin), AheadOfEvents, ANY_TENANT, chat::inject;
    "chat.history": Some(Read), InOrder, ANY_TENANT, history::history;
    "chat.startup": Some(Read), InOrder, ANY_TENANT, history::history;
    "chat.message.get": Some(Read), Free, ANY_TENANT, history::message;
    "chat.attachment.get": Some(Read), Free, ANY_TENANT, attachments::get;
    "markdown.render": Some(Read), Free, OWN_TENANT, markdown::render;
    "markdown.highlight": Some(Read), Free, OWN_TENANT, markdown::highlight;
    "chat.background.get": Some(Read), Free, OWN_TENANT, history::background;
    "sessions.search": Some(Read), Free, OWN_TENANT, listing::search;
    "sessions.list": Some(Read), Free, ANY_TENANT, listing::list;
    "sessions.resolve": Some(Read), InOrder, ANY_TENANT, listing::resolve;
    "sessions.describe": Some(Read), InOrder, ANY_TENANT, listing::describe;
    "sessions.create": Some(Write), AheadOfEvents, OWN_TENANT, sessions::create;
    "sessions.patch": Some(Write), InOrder, OWN_TENANT, sessions::patch;
    "sessions.abort": Some(Abort), InOrder, ANY_TENANT, chat::abort_session;
    "sessions.reset": Some(Manage), InOrder, OWN_TENANT, sessions::reset;
    "sessions.delete": Some(Manage), InOrder, OWN_TENANT, sessions::delete;
    "sessions.subscribe": Some(Read), Free, OWN_TENANT, subscriptions::subscribe;
    "sessions.messages.subscribe": Some(Read), InOrder, OWN_TENANT, subscriptions::follow;
    "sessions.messages.unsubscribe": Some(Read), InOrder, OWN_TENANT, subscriptions::unfollow;
    "sessions.rewind": Some(Manage), InOrder, OWN_TENANT, branches::rewind;
    "sessions.fork": Some(Write), InOrder, OWN_TENANT, branches::fork;
    "sessions.branches.list": Some(Read), InOrder, ANY_TENANT, branches::list;
    "sessions.branches.switch": Some(Manage), InOrder, OWN_TENANT, branches::switch;
    // It lasts as long as a model call, and an abort must be able to overtake it.
    "sessions.compact": Some(Manage), Free, OWN_TENANT, compaction::compact;
    "sessions.compaction.list": Some(Read), InOrder, ANY_TENANT, compaction::list;
    "sessions.compaction.branch": Some(Write), InOrder, OWN_TENANT, compaction::branch;
    "sessions.compaction.restore": Some(Manage), InOrder, OWN_TENANT, compaction::restore;
};

impl Method {
    pub fn named(name: &str) -> Option<&'static Self> {
        METHODS.iter().find(|method| method.name == name)
    }
}
