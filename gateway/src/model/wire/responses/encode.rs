use serde::Serialize;
use serde_json::{Value, json};

use crate::model::capabilities::profile::Flag;
use crate::model::prompt::Prompt;
use crate::model::prompt::turns::{AnswerPart, Turn, UserPart};
use crate::model::wire::body::{Function, body, data_url};
use crate::model::wire::generation::set_generation;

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

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    #[serde(flatten)]
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    strict: Option<bool>,
}

pub fn encode(prompt: &Prompt<'_>) -> String {
    let mut settings = settings(prompt);
    set_generation(&mut settings, prompt);
    let message = |role, content| Item::Message {
        role,
        content,
        phase: None,
    };
    let mut input = Vec::with_capacity(prompt.turns.len());
    for (position, turn) in prompt.turns.iter().enumerate() {
        match turn {
            Turn::System(text) if position == 0 && !prompt.has(Flag::NoInstructionsField) => {
                settings["instructions"] = (*text).into();
            }
            Turn::System(text) => input.push(message("system", Content::Text(text))),
            Turn::User(parts) => {
                let content = Content::Parts(parts.iter().map(input_part).collect());
                input.push(message("user", content));
            }
            Turn::Assistant(answer) => input.extend(answer.parts.iter().filter_map(output_item)),
            Turn::ToolResult { call_id, text, .. } => input.push(Item::FunctionCallOutput {
                call_id,
                output: text,
            }),
        }
    }
    // Strict mode, which is the default, would make every optional argument required.
    let strict = (!prompt.has(Flag::NoStrictField)).then_some(false);
    let tools = prompt.tools.iter().map(|it| Tool {
        function: it.into(),
        strict,
    });
    body(&settings, tools.collect(), "input", &input)
}

fn settings(prompt: &Prompt<'_>) -> Value {
    let mut settings = json!({"model": prompt.id, "stream": true});
    if !prompt.has(Flag::NoStoreField) {
        settings["store"] = false.into();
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
    // No user sees the summary, but it prevents an idle timeout while the model thinks.
    let takes_summary =
        !prompt.has(Flag::NoReasoningSummary) && !prompt.has(Flag::NoThinkingSetting);
    if prompt.has(Flag::Reasons) && takes_summary && !prompt.turns_thinking_off() {
        settings["reasoning"]["summary"] = "auto".into();
    }
    settings
}

fn input_part<'a>(part: &'a UserPart<'_>) -> InputPart<'a> {
    match part {
        UserPart::Text(text) => InputPart::InputText { text },
        UserPart::Image(image) => InputPart::InputImage {
            image_url: data_url(image),
            detail: "auto",
        },
    }
}

fn output_item<'a>(part: &'a AnswerPart<'_>) -> Option<Item<'a>> {
    Some(match part {
        AnswerPart::Text { text, phase } => Item::Message {
            role: "assistant",
            content: Content::Text(text),
            phase: *phase,
        },
        AnswerPart::Call(call) => Item::FunctionCall {
            call_id: &call.id,
            name: &call.name,
            arguments: &call.arguments,
        },
        AnswerPart::Encrypted(item) => Item::Reasoning(item),
        AnswerPart::Reasoning(_) | AnswerPart::Details(_) => return None,
    })
}
