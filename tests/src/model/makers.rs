//! What particular makers' models refuse beyond their API's own rules, going by the model's id.

use serde_json::Value;

use super::rules::{each_schema, list, require};

/// What a Gemini model puts on the first call of each reply.
pub const THOUGHT_SIGNATURE: &str = "c2lnbmVkIGJ5IEdlbWluaQ==";

/// The efforts that each of OpenAI's models takes.
const EFFORTS: [(&str, &str); 5] = [
    ("gpt-6-astra", "low medium high xhigh max"),
    ("gpt-5.6", "none low medium high xhigh max"),
    ("gpt-5.4", "none low medium high xhigh"),
    ("gpt-5", "minimal low medium high"),
    ("gpt-4", ""),
];

pub fn check_effort(model: &str, effort: &Value) -> Result<(), String> {
    let known = EFFORTS.iter().find(|(start, _)| model.starts_with(start));
    let is_taken =
        |effort| known.is_none_or(|(_, efforts)| efforts.split(' ').any(|it| it == effort));
    require(
        effort.as_str().is_none_or(is_taken),
        format!("Unsupported value: {effort} with {model}"),
    )
}

pub fn check_chat(body: &Value) -> Result<(), String> {
    let (model, messages) = (
        body["model"].as_str().unwrap_or_default(),
        list(&body["messages"]),
    );
    let is = |starts: &[&str]| starts.iter().any(|start| model.starts_with(start));
    check_effort(model, &body["reasoning_effort"])?;
    require(
        !is(&["gpt-5", "gpt-6"]) || body["max_tokens"].is_null(),
        "'max_tokens' is not supported",
    )?;
    let reasons_with_tools = body["tools"].is_array() && body["reasoning_effort"] != "none";
    require(
        !is(&["gpt-5.6", "gpt-6"]) || !reasons_with_tools,
        "Function tools with reasoning_effort are not supported",
    )?;
    let calling = || {
        messages
            .iter()
            .filter(|message| message["tool_calls"].is_array())
    };
    if is(&["deepseek"]) {
        require(
            calling().all(|it| it["reasoning_content"].is_string()),
            "reasoning_content must be passed back",
        )?;
    }
    if is(&["gemini"]) {
        check_gemini(body, messages)?;
    } else {
        let mut calls = calling().flat_map(|message| list(&message["tool_calls"]));
        require(
            calls.all(|call| call["extra_content"].is_null()),
            "unknown field extra_content",
        )?;
    }
    if is(&["mistral"]) {
        for pair in messages.windows(2) {
            let roles = (pair[0]["role"].as_str(), pair[1]["role"].as_str());
            let is_unexpected = matches!(
                roles,
                (Some("tool"), Some("user")) | (Some("tool" | "assistant"), Some("system"))
            );
            require(!is_unexpected, format!("Unexpected roles {roles:?}"))?;
        }
        let is_id = |id: &str| id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric());
        let mut calls = calling().flat_map(|message| list(&message["tool_calls"]));
        require(
            calls.all(|call| call["id"].as_str().is_some_and(is_id)),
            "an id must have a length of 9",
        )?;
    }
    Ok(())
}

fn check_gemini(body: &Value, messages: &[Value]) -> Result<(), String> {
    for calls in messages
        .iter()
        .filter_map(|message| message["tool_calls"].as_array())
    {
        let signature = &calls[0]["extra_content"]["google"]["thought_signature"];
        let is_valid =
            signature == THOUGHT_SIGNATURE || signature == "skip_thought_signature_validator";
        require(is_valid, "Function call is missing a thought_signature")?;
    }
    list(&body["tools"]).iter().try_for_each(|tool| {
        each_schema(&tool["function"]["parameters"], &|schema| {
            require(
                schema["type"].is_string() || schema["anyOf"].is_array(),
                "a schema has no single type",
            )?;
            let unknown = [
                "$schema",
                "additionalProperties",
                "const",
                "exclusiveMinimum",
            ];
            require(
                unknown.iter().all(|it| schema.get(it).is_none()),
                "Unknown name in a schema",
            )?;
            let is_identifier =
                |name: &String| !name.starts_with(char::is_numeric) && !name.contains(['.', '-']);
            require(
                schema["properties"]
                    .as_object()
                    .is_none_or(|it| it.keys().all(is_identifier)),
                "Invalid property name",
            )
        })
    })
}
