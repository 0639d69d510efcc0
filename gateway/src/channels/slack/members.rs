//! Who a member of Slack is to the gateway.

use std::time::{Duration, Instant};

use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::Slack;
use super::api::{Called, Failure, text};
use crate::domain::{Caller, Error, SlackAccount};

/// Spares `users.info`, which has a rate limit. What the user may do is never cached.
const FRESH_FOR: Duration = Duration::from_secs(60);
const EXCLUDING_FLAGS: [&str; 6] = [
    "deleted",
    "is_bot",
    "is_app_user",
    "is_restricted",
    "is_ultra_restricted",
    "is_stranger",
];

pub enum Sender {
    User(Caller),
    /// A full member of the workspace whom no user is known to be.
    Unlinked(SlackAccount),
    /// A guest, a bot, somebody from another workspace, or a disabled user.
    Excluded,
}

pub async fn identify(slack: &Slack, id: &str) -> Called<Sender> {
    let (workspace, member) = (&slack.bot().await?.workspace, member(slack, id).await?);
    if text(&member["team_id"]) != workspace
        || EXCLUDING_FLAGS.iter().any(|flag| member[*flag] == true)
    {
        return Ok(Sender::Excluded);
    }
    let email = member["profile"]["email"].as_str();
    let verified = email.filter(|_| member["is_email_confirmed"] != false);
    let account = format!("{workspace}:{id}");
    match slack.service.caller_for_slack(&account, verified).await {
        Ok(Some(caller)) => Ok(Sender::User(Caller {
            time_zone: member["tz"]
                .as_str()
                .filter(|it| TimeZone::get(it).is_ok())
                .map(str::to_owned),
            ..caller
        })),
        Ok(None) => {
            let name = member["real_name"].as_str().unwrap_or(id);
            // Anybody can choose a name, so the address is shown with it.
            let name = format!("{name} ({})", verified.unwrap_or(id)).replace(char::is_control, "");
            Ok(Sender::Unlinked(SlackAccount { id: account, name }))
        }
        Err(Error::NoSuchUser) => Ok(Sender::Excluded),
        Err(error) => Err(error.into()),
    }
}

async fn member(slack: &Slack, id: &str) -> Called<Value> {
    let cached = slack.members.lock().get(id).cloned();
    if let Some((_, member)) = cached.filter(|(at, _)| at.elapsed() < FRESH_FOR) {
        return Ok(member);
    }
    let member = match slack.api.call("users.info", json!({"user": id})).await {
        Err(Failure::Refused(_, error)) if error == "user_not_found" => Value::Null,
        answer => answer?["user"].take(),
    };
    slack
        .members
        .lock()
        .insert(id.to_owned(), (Instant::now(), member.clone()));
    Ok(member)
}
