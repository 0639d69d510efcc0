//! The `session_status` tool.

use serde_json::json;

use super::{About, User};

pub const ABOUT: About = About {
    label: "Session status",
    description: "Shows the current date and time, and this session's key, model and size.",
};

pub fn report(user: &User<'_>) -> String {
    let session = &user.session;
    let status = json!({
        "time": format!("{:.0}", jiff::Timestamp::now()),
        "sessionKey": session.key.as_str(),
        "agentId": user.agent.id,
        "model": user.model.reference(),
        "messages": session.message_count(),
        "contextWindow": user.model.context_window(),
        "tokensInLastCall": session.details.last_usage.map(|usage| usage.total()),
    });
    status.to_string()
}
