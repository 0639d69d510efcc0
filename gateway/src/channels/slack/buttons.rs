//! Clicks on Stop, and on an approval's buttons. The service decides whether their user may do that.

use serde_json::Value;

use super::Slack;
use super::api::{Called, text};
use super::members::{Sender, identify};
use super::post::tell_privately;
use super::to_mrkdwn::escape;
use crate::domain::commands::AbortTarget;
use crate::domain::{Caller, Error, Result, SlackPlace, SlackReply};

pub const STOP: &str = "stop";

/// What a button carries: its reply and, for an approval, that approval's id.
pub fn value(reply: &SlackReply, approval: &str) -> String {
    format!("{} {approval}", reply.id)
}

pub async fn click(slack: &Slack, payload: &Value) -> Called<()> {
    let (member, action) = (text(&payload["user"]["id"]), &payload["actions"][0]);
    let Some((Ok(id), approval)) = text(&action["value"])
        .split_once(' ')
        .map(|(id, rest)| (id.parse::<i64>(), rest))
    else {
        return Ok(());
    };
    let place = SlackPlace {
        channel: text(&payload["channel"]["id"]).to_owned(),
        thread: payload["message"]["thread_ts"].as_str().map(str::to_owned),
    };
    let reply = slack.service.owed_slack_reply(id).await?;
    let acted = match (
        identify(slack, member).await?,
        reply.filter(|it| it.place.channel == place.channel),
    ) {
        (Sender::Excluded, _) => return Ok(()),
        (_, None) => Err(Error::Invalid("that run has ended".to_owned())),
        (Sender::Unlinked(_), _) => Err(Error::NotRunStarter),
        (Sender::User(caller), Some(reply)) => {
            act(slack, caller, &reply, text(&action["action_id"]), approval).await
        }
    };
    let problem = match acted {
        Ok(()) => {
            slack.has_work.notify_one();
            return Ok(());
        }
        Err(Error::NotRunStarter | Error::OtherTenant) => {
            "only the person who asked can do that".to_owned()
        }
        Err(Error::ApprovalNotFound) => {
            "only the person who asked can decide that, and only until it expires".to_owned()
        }
        Err(error) => error.to_string(),
    };
    tell_privately(
        slack,
        &place,
        member,
        &format!("Nothing was done: {}.", escape(&problem)),
    )
    .await
}

async fn act(
    slack: &Slack,
    mut caller: Caller,
    reply: &SlackReply,
    action: &str,
    approval: &str,
) -> Result<()> {
    if reply.key.tenant.is_channel() {
        caller = caller.in_channel(reply.key.tenant.clone())?;
    }
    if action == STOP {
        let target = AbortTarget {
            run_id: Some(reply.run_id.clone()),
            ..AbortTarget::default()
        };
        return slack
            .service
            .abort(&caller, Some(&reply.key), &target)
            .await
            .map(drop);
    }
    let choice = action
        .parse()
        .map_err(|_| Error::Invalid("the button is unknown".to_owned()))?;
    slack
        .service
        .decide_approval(&caller, approval, choice)
        .await
}
