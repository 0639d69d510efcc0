use std::borrow::Cow;
use std::collections::BTreeMap;

use claw_config::ThinkingFormat;
use serde::Serialize;
use serde_json::{Value, json};

use crate::model::capabilities::profile::Flag;
use crate::model::prompt::Prompt;
use crate::model::prompt::turns::{AnswerPart, Turn, UserPart};
use crate::model::wire::body::{Function, body, data_url};
use crate::model::wire::generation::set_generation;
use crate::transcript::Reasoning;

/// An assistant message that is inserted between a tool's result and a user message. Mistral and
/// many chat templates refuse that order, and an unknown server may use such a template.
const AFTER_RESULTS: &str = "(I have seen the results above.)";
/// The value that Google accepts as the signature of a call that Gemini did not write.
const FOREIGN_SIGNATURE: &str = "skip_thought_signature_validator";

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum Message<'a> {
    System {
        content: &'a str,
    },
    User {
        content: UserContent<'a>,
    },
    Assistant {
        content: Option<Cow<'a, str>>,
        #[serde(flatten)]
        reasoning: BTreeMap<&'a str, &'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_details: Option<&'a [Value]>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Value>,
    },
    Tool {
        tool_call_id: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        name: Option<&'a str>,
        content: &'a str,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
enum UserContent<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Value>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: Function<'a>,
}

pub fn encode(prompt: &Prompt<'_>) -> String {
    let mut settings = json!({"model": prompt.id, "stream": true});
    if !prompt.has(Flag::NoStreamOptions) {
        settings["stream_options"] = json!({"include_usage": true});
    }
    match (prompt.max_tokens, prompt.has(Flag::MaxCompletionTokens)) {
        (Some(cap), true) => settings["max_completion_tokens"] = cap.into(),
        (Some(cap), false) => settings["max_tokens"] = cap.into(),
        (None, _) => {}
    }
    set_thinking(&mut settings, prompt);
    set_generation(&mut settings, prompt);

    let bridge = [AnswerPart::text(AFTER_RESULTS)];
    let mut messages = Vec::with_capacity(prompt.turns.len());
    for turn in &prompt.turns {
        if matches!(messages.last(), Some(Message::Tool { .. }))
            && matches!(turn, Turn::User(_) | Turn::System(_))
            && !prompt.has(Flag::UserAfterResults)
        {
            messages.push(assistant_message(&bridge, prompt));
        }
        messages.push(match turn {
            Turn::System(content) => Message::System { content },
            Turn::User(parts) => Message::User {
                content: user_content(parts),
            },
            Turn::Assistant(answer) => assistant_message(&answer.parts, prompt),
            Turn::ToolResult {
                call_id,
                name,
                text,
                ..
            } => Message::Tool {
                tool_call_id: call_id,
                name: prompt.has(Flag::NamedResults).then_some(name),
                content: text,
            },
        });
    }
    let tools = prompt.tools.iter().map(|it| Tool {
        function: it.into(),
    });
    body(&settings, tools.collect(), "messages", &messages)
}

fn set_thinking(settings: &mut Value, prompt: &Prompt<'_>) {
    if prompt.has(Flag::NoEffortWithTools) && !prompt.tools.is_empty() {
        if !prompt.has(Flag::NoEffort) {
            settings["reasoning_effort"] = "none".into();
        }
        return;
    }
    if prompt.thinking.is_none() {
        return;
    }
    let thinks = !prompt.turns_thinking_off();
    let switch = json!({"type": if thinks { "enabled" } else { "disabled" }});
    match (prompt.profile.thinking_format, prompt.effort()) {
        (ThinkingFormat::Openai, Some(effort)) => settings["reasoning_effort"] = effort.into(),
        (ThinkingFormat::Openai, None) => {}
        (ThinkingFormat::Openrouter, Some(effort)) => {
            settings["reasoning"] = json!({"effort": effort})
        }
        (ThinkingFormat::Openrouter | ThinkingFormat::Together, _) => {
            settings["reasoning"] = json!({"enabled": thinks})
        }
        (ThinkingFormat::Deepseek, Some(effort)) if thinks => {
            settings["thinking"] = switch;
            settings["reasoning_effort"] = effort.into();
        }
        (ThinkingFormat::Deepseek | ThinkingFormat::Zai, _) => settings["thinking"] = switch,
        (ThinkingFormat::Qwen, _) => settings["enable_thinking"] = thinks.into(),
        (ThinkingFormat::QwenChatTemplate, _) => {
            settings["chat_template_kwargs"] = json!({"enable_thinking": thinks})
        }
    }
}

/// Gives a plain string when there are no images, because text-only servers accept nothing else.
fn user_content<'a>(parts: &'a [UserPart<'_>]) -> UserContent<'a> {
    if let [UserPart::Text(text)] = parts {
        return UserContent::Text(text.as_ref().into());
    }
    let texts = parts.iter().map(|part| match part {
        UserPart::Text(text) => Some(text.as_ref()),
        UserPart::Image(_) => None,
    });
    if let Some(texts) = texts.collect::<Option<Vec<&str>>>() {
        return UserContent::Text(texts.join("\n\n").into());
    }
    let parts = parts.iter().map(|part| match part {
        UserPart::Text(text) => json!({"type": "text", "text": text}),
        UserPart::Image(image) => {
            json!({"type": "image_url", "image_url": {"url": data_url(image)}})
        }
    });
    UserContent::Parts(parts.collect())
}

fn assistant_message<'a>(parts: &'a [AnswerPart<'_>], prompt: &Prompt<'_>) -> Message<'a> {
    let (mut content, mut reasoning_details) = (None::<Cow<'_, str>>, None);
    let (mut reasoning, mut tool_calls) = (BTreeMap::new(), Vec::new());
    if prompt.has(Flag::ReasoningOnAnswers) {
        reasoning.insert("reasoning_content", "");
    }
    for part in parts {
        match part {
            AnswerPart::Text { text, .. } => match &mut content {
                Some(earlier) => earlier.to_mut().extend(["\n\n", text]),
                None => content = Some(text.as_ref().into()),
            },
            AnswerPart::Call(call) => {
                let function = json!({"name": call.name, "arguments": call.arguments});
                let mut sent = json!({"id": call.id, "type": "function", "function": function});
                if let Some(extra) = call.extra {
                    sent["extra_content"] = extra.clone();
                } else if tool_calls.is_empty() && prompt.has(Flag::SignedCalls) {
                    sent["extra_content"] =
                        json!({"google": {"thought_signature": FOREIGN_SIGNATURE}});
                }
                tool_calls.push(sent);
            }
            AnswerPart::Reasoning(Reasoning::Plain { field, text }) => {
                _ = reasoning.insert(field, text)
            }
            AnswerPart::Details(details) => reasoning_details = Some(*details),
            AnswerPart::Reasoning(_) | AnswerPart::Encrypted(_) => {}
        }
    }
    Message::Assistant {
        content,
        reasoning,
        reasoning_details,
        tool_calls,
    }
}
