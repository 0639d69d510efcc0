//! The `session_status` tool.

use serde_json::json;

use super::ToolContext;
use super::definition::About;

pub const ABOUT: About = About {
    label: "Session status",
    description: "Shows the current date and time, and this session's key, model and size.",
};

pub fn report(context: &ToolContext<'_>) -> String {
    let session = &context.session;
    let status = json!({
        "time": format!("{:.0}", jiff::Timestamp::now()),
        "sessionKey": session.key.as_str(),
        "agentId": context.agent.id,
        "model": context.model.reference(),
        "messages": session.message_count(),
        "contextWindow": context.model.context_window(),
        "tokensInLastCall": session.details.last_usage.map(|usage| usage.total()),
    });
    status.to_string()
}
