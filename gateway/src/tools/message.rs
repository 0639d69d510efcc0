//! The `message` tool. It reaches the chat that the run is in, and no other.

use serde::Deserialize;
use serde_json::{Value, json};

use super::ToolHost;
use super::definition::{About, Outcome, non_blank, schema};
use crate::domain::SessionKey;

/// The only channel.
pub const CHANNEL: &str = "webchat";

pub const ABOUT: About = About {
    label: "Message",
    description: "Shows the user a message in this chat at once, such as progress during long work. \
        It reaches no other chat. Your final answer is shown without this tool.",
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    action: Option<String>,
    #[serde(alias = "text")]
    message: String,
    #[serde(alias = "to")]
    target: Option<String>,
    channel: Option<String>,
}

pub fn parameters() -> Value {
    let properties = json!({
        "action": {"type": "string", "enum": ["send"]},
        "message": {"type": "string", "description": "Markdown"},
    });
    schema(properties, &["message"])
}

pub async fn call(arguments: Arguments, session: &SessionKey, host: &impl ToolHost) -> Outcome {
    let differs =
        |argument, own| non_blank(argument).is_some_and(|it| !it.eq_ignore_ascii_case(own));
    if differs(&arguments.action, "send") {
        return Err("The only action is send.".to_owned());
    }
    if differs(&arguments.target, session.as_str()) || differs(&arguments.channel, CHANNEL) {
        let refusal = "Nothing was sent: WebChat is no outbound channel. To write in this chat, \
            give no target and no channel.";
        return Err(refusal.to_owned());
    }
    if arguments.message.trim().is_empty() {
        return Err("The message is empty.".to_owned());
    }
    host.send_message(arguments.message).await?;
    Ok("The user sees the message. Do not repeat it.".to_owned())
}
