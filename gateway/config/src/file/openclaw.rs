//! Adapts the settings of an `openclaw.json` that are named differently here, or are safe to
//! ignore.

use serde_json::Value;

use super::ignored::Ignored;
use super::variables::{Env, expand};
use crate::ProviderConfig;

/// A key, the values of it that only OpenClaw has, and what happens instead.
const FOREIGN_VALUES: [(&str, &[&str], &str); 3] = [
    (
        "gateway.bind",
        &["auto", "tailnet"],
        "the gateway listens on loopback",
    ),
    (
        "gateway.auth.mode",
        &["none"],
        "clients need the token or password",
    ),
    (
        "messages.queue.mode",
        &["queue", "steer-backlog", "steer+backlog"],
        "followup is used",
    ),
];

/// Rewrites or removes such settings, and returns the warnings.
pub fn adapt(tree: &mut Value, env: Env, ignored: &mut Ignored) -> Vec<String> {
    let mut warnings = Vec::new();
    // The oldest files, and many guides, have `agent` for what is now `agents.defaults`.
    for name in ["model", "workspace"] {
        let is_open = |node: &Value| node.is_object() || node.is_null();
        let (agents, defaults) = (&tree["agents"], &tree["agents"]["defaults"]);
        if is_open(agents)
            && is_open(defaults)
            && defaults[name].is_null()
            && let Some(value) = take(tree, &format!("agent.{name}"))
        {
            tree["agents"]["defaults"][name] = value;
        }
    }
    for key in ["channels.webchat", "gateway.webchat"] {
        if take(tree, key).is_some() {
            warnings.push(format!(
                "{key}: is retired and has no effect, so remove it; WebChat needs no settings, and a client can pass maxChars to chat.history"
            ));
        }
    }
    let pairing = "gateway.auth.trustedProxy.deviceAutoApprove";
    // Scopes without write access are a restriction, so the key is kept and later refused.
    let scopes = tree.pointer(&format!("/{}/scopes", pairing.replace('.', "/")));
    let may_write = |scope: &Value| scope == "operator.write" || scope == "operator.admin";
    let is_harmless = scopes
        .and_then(Value::as_array)
        .is_none_or(|scopes| scopes.iter().any(may_write));
    if is_harmless && take(tree, pairing).is_some() {
        warnings.push(format!(
            "{pairing}: is ignored, since devices are not paired; gateway.auth.identityScopes sets what users may do"
        ));
    }
    for (key, values, instead) in FOREIGN_VALUES {
        if let Some(value) = values
            .iter()
            .find(|value| text_at(tree, key) == Some(value))
        {
            take(tree, key);
            warnings.push(format!("{key}: {value} is not supported, so {instead}"));
        }
    }
    if text_at(tree, "gateway.bind") == Some("custom")
        && let Some(host) = take(tree, "gateway.customBindHost")
    {
        tree["gateway"]["bind"] = host;
    }
    if let Some(Value::Object(providers)) = tree.pointer_mut("/models/providers") {
        for (name, provider) in providers {
            warnings.extend(empty_if_unusable(name, provider, env, ignored));
        }
    }
    warnings
}

/// Removes the other keys of a provider that cannot be used, so that its variables need not be set.
fn empty_if_unusable(
    name: &str,
    provider: &mut Value,
    env: Env,
    ignored: &mut Ignored,
) -> Option<String> {
    let fields = provider.as_object_mut()?;
    let mut outline = ProviderConfig::default();
    if let Some(api) = fields.get("api") {
        outline.api = Some(expand(api.as_str()?, env).ok()?);
    }
    outline.base_url = fields.get("baseUrl").map(Value::to_string);
    let why = outline.usable_api(name).err()?;
    if let Some(models) = fields.get("models") {
        ignored.search(
            &["models", "providers", name, "models"].map(str::to_owned),
            models,
        );
    }
    // Without a baseUrl, the other keys are kept for the warning about its misspelling.
    let is_kept = |key: &str| match key {
        "api" => true,
        "apiKey" | "headers" | "models" => false,
        _ => outline.base_url.is_none(),
    };
    fields.retain(|key, _| is_kept(key));
    Some(format!(
        "models.providers.{}: cannot be used: {why}",
        name.escape_debug()
    ))
}

fn text_at<'a>(tree: &'a Value, key: &str) -> Option<&'a str> {
    key.split('.')
        .try_fold(tree, |node, name| node.get(name))?
        .as_str()
}

fn take(tree: &mut Value, key: &str) -> Option<Value> {
    let (parents, name) = key.rsplit_once('.')?;
    let parent = parents
        .split('.')
        .try_fold(tree, |node, name| node.get_mut(name))?;
    parent.as_object_mut()?.remove(name)
}
