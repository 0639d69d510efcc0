//! Finding the session that a link names. The Control UI needs it to open a page by its address.

use claw_protocol::ErrorShape;
use serde::Deserialize;
use serde_json::{Value, json};

use super::params::{Id, Key, Text};
use super::{Answer, Call, ok, without_nulls};
use crate::run::session_not_found;
use crate::store::{Session, SessionFilter};

const MAX_CANDIDATES: i64 = 10;
const UUID_CHARS: usize = 36;
const UUID_HYPHENS: [usize; 4] = [8, 13, 18, 23];

pub async fn resolve(call: Call<'_>) -> Answer {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        key: Option<Key>,
        reference: Option<Reference>,
        label: Option<Key>,
        short_id: Option<Text<8, 32>>,
        agent_id: Option<Id>,
        allow_missing: Option<bool>,
    }
    #[derive(Deserialize)]
    struct Reference {
        key: Key,
    }
    let params: Params =
        call.params("sessionId slugHint spawnedBy includeGlobal includeUnknown")?;
    let key = params
        .key
        .or(params.reference.map(|reference| reference.key));
    let found = match (key, params.label, params.short_id) {
        (Some(key), None, None) => {
            let key = call.key(&key, &params.agent_id)?;
            Vec::from_iter(call.runner.store.session(&key).await?)
        }
        (None, Some(label), None) => {
            let label = Some(label.trim().to_owned());
            matching(
                call,
                SessionFilter {
                    label,
                    ..SessionFilter::default()
                },
            )
            .await?
        }
        (None, None, Some(short_id)) => {
            let key_pattern = Some(uuid_pattern(call, &short_id)?);
            matching(
                call,
                SessionFilter {
                    key_pattern,
                    ..SessionFilter::default()
                },
            )
            .await?
        }
        _ => {
            return Err(call
                .invalid("give one of key, reference, label and shortId")
                .into());
        }
    };
    let candidate = |session: &Session| {
        without_nulls(json!({
            "key": session.key.as_str(),
            "agentId": call.runner.agents.of(&session.key).id,
            "displayName": session.label.as_ref().or(session.details.title.as_ref()),
        }))
    };
    match found.as_slice() {
        [] if params.allow_missing == Some(true) => ok(json!({"ok": false})),
        [] => Err(session_not_found().into()),
        [session] => {
            let mut result = candidate(session);
            result["ok"] = true.into();
            ok(result)
        }
        several => {
            ok(json!({"ok": false, "candidates": several.iter().map(candidate).collect::<Value>()}))
        }
    }
}

async fn matching(call: Call<'_>, filter: SessionFilter) -> Result<Vec<Session>, ErrorShape> {
    let listing = call
        .runner
        .store
        .list_sessions(&call.caller.tenant, &filter, MAX_CANDIDATES, 0);
    Ok(listing.await?.0)
}

/// A short id is the first hex digits of the UUID that a key ends in.
fn uuid_pattern(call: Call<'_>, short_id: &str) -> Result<String, ErrorShape> {
    if !short_id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(call.invalid("shortId: must be hexadecimal"));
    }
    let mut digits = short_id.chars().map(|digit| digit.to_ascii_lowercase());
    let uuid = (0..UUID_CHARS).map(|place| match UUID_HYPHENS.contains(&place) {
        true => '-',
        false => digits.next().unwrap_or('_'),
    });
    Ok(format!("%{}", uuid.collect::<String>()))
}
