//! What a call to a hook sends.

use claw_config::ThinkingLevel;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::domain::{DeliveryFields, Error, Result};
use crate::json::{MAX_PROBLEM_CHARS, cause_of};
use crate::service::Hook;
use crate::transcript::{decode_file, headline};

const MAX_NAME_BYTES: usize = 512;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AgentBody {
    #[serde(default)]
    message: String,
    name: Option<String>,
    agent_id: Option<String>,
    session_key: Option<String>,
    idempotency_key: Option<String>,
    deliver: Option<bool>,
    channel: Option<String>,
    to: Option<String>,
    model: Option<String>,
    thinking: Option<ThinkingLevel>,
    timeout_seconds: Option<u32>,
    wait_for_completion: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WakeBody {
    #[serde(default)]
    text: String,
    agent_id: Option<String>,
    idempotency_key: Option<String>,
}

/// Also says whether the sender waits for the run's end.
pub fn agent(bytes: &[u8]) -> Result<(Hook, bool)> {
    let body: AgentBody = parse(bytes)?;
    DeliveryFields {
        mode: None,
        channel: body.channel,
        to: body.to,
    }
    .check()?;
    let hook = Hook {
        text: body.message,
        name: body.name,
        agent_id: name("agentId", body.agent_id)?,
        is_wake: false,
        session_key: name("sessionKey", body.session_key)?,
        idempotency_key: name("idempotencyKey", body.idempotency_key)?,
        is_quiet: body.deliver == Some(false),
        model: name("model", body.model)?,
        thinking: body.thinking,
        timeout_seconds: body.timeout_seconds,
    };
    Ok((hook, body.wait_for_completion == Some(true)))
}

pub fn wake(bytes: &[u8]) -> Result<Hook> {
    let body: WakeBody = parse(bytes)?;
    Ok(Hook {
        text: body.text,
        agent_id: name("agentId", body.agent_id)?,
        is_wake: true,
        idempotency_key: name("idempotencyKey", body.idempotency_key)?,
        ..Hook::default()
    })
}

/// A blank one counts as left out.
fn name(field: &str, text: Option<String>) -> Result<Option<String>> {
    match text.as_deref().map(str::trim) {
        None | Some("") => Ok(None),
        Some(text) if text.len() > MAX_NAME_BYTES || text.contains('\0') => Err(Error::Invalid(
            format!("{field}: must be at most {MAX_NAME_BYTES} bytes, without NUL"),
        )),
        Some(text) => Ok(Some(text.to_owned())),
    }
}

/// A file that `curl` sends may have a byte order mark.
fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let text = decode_file(bytes);
    let invalid = |problem: &str| Error::Invalid(headline(problem, MAX_PROBLEM_CHARS));
    if !text.trim_start().starts_with('{') {
        return Err(invalid("the body must be a JSON object"));
    }
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&text)).map_err(
        |error| {
            invalid(&format!(
                "the body is not valid at {}: {}",
                error.path(),
                cause_of(error.inner())
            ))
        },
    )
}
