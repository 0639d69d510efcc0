//! What an API client has set for the reply, in each API's fields.

use serde_json::{Value, json};

use crate::domain::{ReplyFormat, ToolChoice};
use crate::model::capabilities::profile::Format;
use crate::model::prompt::Prompt;

/// The first setting that the model has no way to take, by its name in chat completions.
pub fn unsupported(prompt: &Prompt<'_>) -> Option<&'static str> {
    let (wanted, format) = (prompt.request.generation?, prompt.profile.format());
    let is_chat = format == Format::Chat;
    let lacks = [
        (
            "frequency_penalty",
            wanted.frequency_penalty.is_some() && !is_chat,
        ),
        (
            "presence_penalty",
            wanted.presence_penalty.is_some() && !is_chat,
        ),
        ("seed", wanted.seed.is_some() && !is_chat),
        (
            "stop",
            !wanted.stop.is_empty() && format == Format::Responses,
        ),
        (
            "a response_format without a schema",
            wanted.format == ReplyFormat::Json && format == Format::Messages,
        ),
        (
            "tools",
            prompt.request.has_client_tools && prompt.tools.is_empty(),
        ),
    ];
    lacks
        .into_iter()
        .find_map(|(name, lacks)| lacks.then_some(name))
}

pub fn set_generation(settings: &mut Value, prompt: &Prompt<'_>) {
    let Some(wanted) = prompt.request.generation else {
        return;
    };
    let format = prompt.profile.format();
    let stop_field = if format == Format::Messages {
        "stop_sequences"
    } else {
        "stop"
    };
    let fields = [
        ("temperature", json!(wanted.temperature)),
        ("top_p", json!(wanted.top_p)),
        ("frequency_penalty", json!(wanted.frequency_penalty)),
        ("presence_penalty", json!(wanted.presence_penalty)),
        ("seed", json!(wanted.seed)),
        (
            stop_field,
            json!(Some(&wanted.stop).filter(|it| !it.is_empty())),
        ),
    ];
    for (name, value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
        settings[name] = value;
    }
    set_format(settings, &wanted.format, format);
    if !prompt.tools.is_empty() {
        set_tool_choice(
            settings,
            &wanted.tool_choice,
            wanted.one_call_at_a_time,
            format,
        );
    }
}

fn set_format(settings: &mut Value, wanted: &ReplyFormat, format: Format) {
    match (wanted, format) {
        (ReplyFormat::Text, _) | (ReplyFormat::Json, Format::Messages) => {}
        (ReplyFormat::Json, Format::Chat) => {
            settings["response_format"] = json!({"type": "json_object"})
        }
        (ReplyFormat::Json, Format::Responses) => {
            settings["text"]["format"] = json!({"type": "json_object"})
        }
        (ReplyFormat::Schema(named), Format::Chat) => {
            settings["response_format"] = json!({"type": "json_schema", "json_schema": named})
        }
        (ReplyFormat::Schema(named), Format::Responses) => {
            settings["text"]["format"] = named.clone();
            settings["text"]["format"]["type"] = "json_schema".into();
        }
        (ReplyFormat::Schema(named), Format::Messages) => {
            settings["output_config"]["format"] =
                json!({"type": "json_schema", "schema": named["schema"]})
        }
    }
}

fn set_tool_choice(settings: &mut Value, wanted: &ToolChoice, one_at_a_time: bool, format: Format) {
    if *wanted == ToolChoice::Auto && !one_at_a_time {
        return;
    }
    settings["tool_choice"] = match (wanted, format) {
        (ToolChoice::Auto, Format::Messages) => json!({"type": "auto"}),
        (ToolChoice::None, Format::Messages) => json!({"type": "none"}),
        (ToolChoice::Required, Format::Messages) => json!({"type": "any"}),
        (ToolChoice::Named(name), Format::Messages) => json!({"type": "tool", "name": name}),
        (ToolChoice::Auto, _) => json!("auto"),
        (ToolChoice::None, _) => json!("none"),
        (ToolChoice::Required, _) => json!("required"),
        (ToolChoice::Named(name), Format::Chat) => {
            json!({"type": "function", "function": {"name": name}})
        }
        (ToolChoice::Named(name), Format::Responses) => json!({"type": "function", "name": name}),
    };
    match format {
        _ if !one_at_a_time || *wanted == ToolChoice::None => {}
        Format::Messages => settings["tool_choice"]["disable_parallel_tool_use"] = true.into(),
        Format::Chat | Format::Responses => settings["parallel_tool_calls"] = false.into(),
    }
}
