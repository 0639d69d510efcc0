//! A request's `messages`, as instructions and a conversation.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::body::parse_field;
use super::bounded::Bounded;
use super::errors::ApiError;
use crate::api::inline_file::{MAX_ATTACHMENTS, decode_inline};
use crate::service::{InlineFile, Said};
use crate::transcript::{Content, Reply, ToolCall, ToolResult, UserMessage, headline};

const MAX_FILE_NAME_CHARS: usize = 255;

#[derive(Deserialize)]
pub struct Message {
    role: Role,
    content: Option<Box<RawValue>>,
    tool_calls: Option<Bounded<Call, 128>>,
    tool_call_id: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Role {
    #[serde(alias = "developer")]
    System,
    User,
    Assistant,
    Tool,
}

#[derive(Deserialize)]
struct Call {
    id: String,
    function: Function,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    arguments: String,
}

#[derive(Deserialize)]
struct Part {
    #[serde(alias = "refusal")]
    text: Option<String>,
    image_url: Option<Box<RawValue>>,
    file: Option<File>,
}

#[derive(Deserialize)]
struct Image {
    url: String,
}

#[derive(Deserialize)]
struct File {
    file_data: String,
    filename: Option<String>,
}

/// Returns the text of the system messages, and the others. Those end with something to answer.
pub fn read(messages: Vec<Message>) -> Result<(String, Vec<Said>), ApiError> {
    let (mut instructions, mut said) = (String::new(), Vec::<Said>::new());
    let mut open_calls = Vec::<(String, String)>::new();
    for (index, message) in messages.into_iter().enumerate() {
        let name = format!("messages[{index}]");
        let (text, files) = read_content(&name, message.content)?;
        if message.role != Role::User && !files.is_empty() {
            return Err(ApiError::invalid(format!(
                "{name}: only a user's message can have images or files"
            )));
        }
        if matches!(message.role, Role::User | Role::Assistant) {
            require_results(&open_calls)?;
        }
        let content = match (message.role, said.last_mut()) {
            (Role::System, _) => {
                add_paragraph(&mut instructions, text);
                continue;
            }
            (Role::User, _) if text.trim().is_empty() && files.is_empty() => continue,
            (
                Role::User,
                Some(Said {
                    content: Content::User(earlier),
                    files: earlier_files,
                }),
            ) => {
                add_paragraph(&mut earlier.text, text);
                earlier_files.extend(files);
                continue;
            }
            (Role::User, _) => Content::User(UserMessage::of_text(text)),
            (Role::Assistant, _) => {
                let calls = message.tool_calls.unwrap_or_default().0.into_iter();
                let tool_calls = Vec::from_iter(
                    calls.map(|it| ToolCall::new(it.id, it.function.name, &it.function.arguments)),
                );
                open_calls.extend(tool_calls.iter().map(|it| (it.id.clone(), it.name.clone())));
                Content::Assistant(
                    Reply {
                        tool_calls,
                        ..Reply::of_text(text)
                    }
                    .into(),
                )
            }
            (Role::Tool, _) => {
                let place = open_calls
                    .iter()
                    .position(|(id, _)| Some(id) == message.tool_call_id.as_ref());
                let stray = || {
                    ApiError::invalid(format!(
                        "{name}: tool_call_id names no open call of the assistant's message before it"
                    ))
                };
                let (call_id, name) = open_calls.remove(place.ok_or_else(stray)?);
                Content::ToolResult(ToolResult {
                    call_id,
                    name,
                    text,
                    is_error: false,
                })
            }
        };
        said.push(Said { content, files });
    }
    require_results(&open_calls)?;
    if said
        .last()
        .is_none_or(|it| matches!(it.content, Content::Assistant(_)))
    {
        return Err(ApiError::invalid(
            "messages must end with a user's message that is not empty, or with a tool's result",
        ));
    }
    leave_out_old_files(&mut said)?;
    Ok((instructions, said))
}

fn require_results(open_calls: &[(String, String)]) -> Result<(), ApiError> {
    match open_calls.first() {
        Some((id, _)) => Err(ApiError::invalid(format!(
            "the call {:?} needs a message with the role tool",
            headline(id, 100)
        ))),
        None => Ok(()),
    }
}

/// A chat must be able to go on after its fiftieth image.
fn leave_out_old_files(said: &mut [Said]) -> Result<(), ApiError> {
    let mut files = 0;
    for (age, said) in said.iter_mut().rev().enumerate() {
        files += said.files.len();
        match &mut said.content {
            _ if files <= MAX_ATTACHMENTS || said.files.is_empty() => {}
            Content::User(message) if age > 0 => {
                add_paragraph(
                    &mut message.text,
                    "[This message's attachments are no longer shown.]".to_owned(),
                );
                said.files.clear();
            }
            _ => {
                return Err(ApiError::invalid(format!(
                    "a message takes at most {MAX_ATTACHMENTS} images and files"
                )));
            }
        }
    }
    Ok(())
}

fn add_paragraph(text: &mut String, more: String) {
    match (text.is_empty(), more.is_empty()) {
        (true, _) => *text = more,
        (false, false) => text.extend(["\n\n", &more]),
        (false, true) => {}
    }
}

fn read_content(
    message: &str,
    content: Option<Box<RawValue>>,
) -> Result<(String, Vec<InlineFile>), ApiError> {
    let (mut text, mut files) = (String::new(), Vec::new());
    let parts: Bounded<Part, 1000> = match (content, format!("{message}.content")) {
        (None, _) => Bounded::default(),
        (Some(json), name) if json.get().starts_with('[') => parse_field(&name, &json)?,
        (Some(json), name) => return Ok((parse_field(&name, &json)?, files)),
    };
    for (index, part) in parts.0.into_iter().enumerate() {
        let label = format!("{message}.content[{index}]");
        let (encoded, name) = match part {
            Part {
                image_url: Some(json),
                ..
            } => (data_url(&label, &json)?, None),
            Part {
                file: Some(file), ..
            } => (file.file_data, file.filename),
            Part {
                text: Some(more), ..
            } => {
                add_paragraph(&mut text, more);
                continue;
            }
            _ => {
                return Err(ApiError::invalid(format!(
                    "{label} must be a text, an image_url or a file"
                )));
            }
        };
        let (declared_type, bytes) = decode_inline(&label, encoded)?;
        let name = name
            .map(|it| headline(&it, MAX_FILE_NAME_CHARS))
            .filter(|it| !it.is_empty());
        files.push(InlineFile {
            name,
            declared_type,
            bytes,
        });
    }
    Ok((text, files))
}

fn data_url(label: &str, json: &RawValue) -> Result<String, ApiError> {
    let url: String = match json.get().starts_with('"') {
        true => parse_field(label, json)?,
        false => parse_field::<Image>(label, json)?.url,
    };
    match url.starts_with("data:") {
        true => Ok(url),
        false => Err(ApiError::invalid(format!(
            "{label}: the gateway fetches no images, so send this one as a data: URL"
        ))),
    }
}
