use serde::Serialize;
use serde_json::{Value, json};

use crate::model::body::{body, data_url};
use crate::model::profile::Flag;
use crate::model::prompt::Prompt;
use crate::model::turns::{Part, Piece, Turn};

/// The API refuses a smaller cap.
const MIN_OUTPUT_TOKENS: u64 = 16;

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: &'static str,
        content: Content<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<&'a str>,
    },
    FunctionCall {
        call_id: &'a str,
        name: &'a str,
        arguments: &'a str,
    },
    FunctionCallOutput {
        call_id: &'a str,
        output: &'a str,
    },
    #[serde(untagged)]
    Reasoning(&'a Value),
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(&'a str),
    Parts(Vec<InputPart<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum InputPart<'a> {
    InputText {
        text: &'a str,
    },
    InputImage {
        image_url: String,
        detail: &'static str,
    },
}

pub fn encode(prompt: &Prompt<'_>) -> String {
    let mut settings = settings(prompt);
    let message = |role, content| Item::Message {
        role,
        content,
        phase: None,
    };
    let mut input = Vec::with_capacity(prompt.turns.0.len());
    for (position, turn) in prompt.turns.0.iter().enumerate() {
        match turn {
            Turn::System(text) if position == 0 && !prompt.has(Flag::NoInstructionsField) => {
                settings["instructions"] = (*text).into();
            }
            Turn::System(text) => input.push(message("system", Content::Text(text))),
            Turn::User(parts) => {
                input.push(message(
                    "user",
                    Content::Parts(parts.iter().map(input_part).collect()),
                ));
            }
            Turn::Assistant(answer) => input.extend(answer.pieces.iter().filter_map(output_item)),
            Turn::ToolResult { call_id, text, .. } => input.push(Item::FunctionCallOutput {
                call_id,
                output: text,
            }),
        }
    }
    body(&settings, "input", &input)
}

fn settings(prompt: &Prompt<'_>) -> Value {
    let mut settings = json!({"model": prompt.id, "stream": true});
    if !prompt.has(Flag::NoStoreField) {
        settings["store"] = false.into();
    }
    if !prompt.tools.is_empty() {
        let tools = prompt.tools.iter().map(|tool| {
            let mut sent = json!({"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters});
            // Strict mode, which is the default, would make every optional argument required.
            if !prompt.has(Flag::NoStrictField) {
                sent["strict"] = false.into();
            }
            sent
        });
        settings["tools"] = tools.collect();
    }
    if let Some(cap) = prompt.max_tokens {
        settings["max_output_tokens"] = cap.max(MIN_OUTPUT_TOKENS).into();
    }
    if prompt.has(Flag::Reasons) && !prompt.has(Flag::NoEncryptedReasoning) {
        settings["include"] = json!(["reasoning.encrypted_content"]);
    }
    if let Some(effort) = prompt.effort() {
        settings["reasoning"]["effort"] = effort.into();
    }
    // No user sees the summary, but it keeps the stream from falling silent while the model thinks.
    let takes_summary =
        !prompt.has(Flag::NoReasoningSummary) && !prompt.has(Flag::NoThinkingSetting);
    if prompt.has(Flag::Reasons) && takes_summary && !prompt.turns_thinking_off() {
        settings["reasoning"]["summary"] = "auto".into();
    }
    settings
}

fn input_part<'a>(part: &'a Part<'_>) -> InputPart<'a> {
    match part {
        Part::Text(text) => InputPart::InputText { text },
        Part::Image(image) => InputPart::InputImage {
            image_url: data_url(image),
            detail: "auto",
        },
    }
}

fn output_item<'a>(piece: &'a Piece<'_>) -> Option<Item<'a>> {
    Some(match piece {
        Piece::Text { text, phase } => Item::Message {
            role: "assistant",
            content: Content::Text(text),
            phase: *phase,
        },
        Piece::Call(call) => Item::FunctionCall {
            call_id: &call.id,
            name: &call.name,
            arguments: &call.arguments,
        },
        Piece::Encrypted(item) => Item::Reasoning(item),
        Piece::Reasoning(_) | Piece::Details(_) => return None,
    })
}
