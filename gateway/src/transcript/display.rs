//! Converts an entry to the message that clients see.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};

use super::{
    ANSWER_SEPARATOR, Answer, Attachment, Author, Body, Content, Entry, ToolCall, Usage,
    UserMessage, headline, prefix, show_note, show_partial_reply, show_reply,
    show_reply_with_media_lines, show_user_text,
};

/// The most that one message takes of a history page, as JSON.
pub const MAX_MESSAGE_BYTES: usize = 128 * 1024;
const CUT_MARK: &str = "\n...(truncated)...";
const PLACEHOLDER: &str = "[chat.history omitted: message too large]";
const REPLY_PREVIEW_CHARS: usize = 200;

/// A message as clients see it, before any cut. Large entries are stored with one as a preview.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ShownMessage {
    pub role: String,
    pub text: String,
    calls: Vec<ToolCall>,
    /// What a reply hands over.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<Attachment>,
    fields: Map<String, Value>,
    meta: Map<String, Value>,
}

/// A shown message with its id and depth in the transcript.
#[derive(Clone, Copy)]
pub struct PlacedMessage<'a> {
    pub id: &'a str,
    pub depth: i64,
    pub shown: &'a ShownMessage,
}

impl ShownMessage {
    /// `None` for an entry that is hidden.
    pub fn of(body: &Body) -> Option<Self> {
        let mut shown = match &body.content {
            Content::User(message) => Self::user(message),
            Content::Command { text } => Self::new("user", text.clone()),
            Content::System { text } => Self::new("system", text.clone()),
            Content::Assistant(answer) if answer.is_repeat => return None,
            Content::Assistant(answer) => Self::answer(answer, body.run_id.as_deref())?,
            Content::Note { text } | Content::Sent { text } => Self::note(show_note(text))?,
            Content::CommandReply { text } => Self::note(text.clone())?,
            Content::ToolResult(result) => Self::new("toolResult", result.text.clone())
                .field("toolCallId", &*result.call_id)
                .field("toolName", &*result.name)
                .field("isError", result.is_error),
            Content::Reset => Self::new("system", "Reset".into()).meta("kind", "reset"),
            Content::Compaction(_) => {
                Self::new("system", "Compaction".into()).meta("kind", "compaction")
            }
            Content::Unknown => return None,
        };
        if let Some(run_id) = &body.run_id {
            shown = match shown.role.as_str() {
                "user" => shown.field("idempotencyKey", format!("{run_id}:user")),
                _ => shown.meta("runId", &**run_id),
            };
        }
        if let Some(injected_by) = &body.injected_by {
            shown = shown.meta("injectedBy", &**injected_by);
        }
        if let Some(Author { id, name }) = &body.author {
            shown = shown
                .meta("senderId", &**id)
                .meta("senderName", &**name)
                .field("senderLabel", &**name);
        }
        Some(shown.field("timestamp", body.timestamp))
    }

    pub fn unreadable() -> Self {
        Self::of(&Body::unreadable()).unwrap_or_default()
    }

    /// Cuts each text to `max_chars` and one more character, so that a page still marks the cut.
    pub fn preview(mut self, max_chars: usize) -> Self {
        let arguments = self.calls.iter_mut().map(|call| &mut call.arguments);
        for text in arguments.chain([&mut self.text]) {
            text.truncate(text.ceil_char_boundary(prefix(text, max_chars).len() + 1));
        }
        self
    }

    pub fn timestamp(&self) -> Option<i64> {
        self.fields.get("timestamp")?.as_i64()
    }

    pub fn run_id(&self) -> Option<&str> {
        self.meta.get("runId")?.as_str()
    }

    /// Whether its text is only the error of a reply that failed before the model wrote anything.
    pub fn is_only_an_error(&self) -> bool {
        self.fields
            .get("errorMessage")
            .is_some_and(|error| *error == *self.text)
    }

    fn new(role: &str, text: String) -> Self {
        Self {
            role: role.to_owned(),
            text,
            ..Self::default()
        }
    }

    fn field(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.fields.insert(name.to_owned(), value.into());
        self
    }

    fn meta(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.meta.insert(name.to_owned(), value.into());
        self
    }

    fn user(message: &UserMessage) -> Self {
        let mut shown = Self::new("user", show_user_text(&message.text));
        if let Some(target) = &message.reply_to {
            let preview = json!({"text": headline(&target.text, REPLY_PREVIEW_CHARS), "senderLabel": target.sender});
            shown = shown
                .meta("replyToId", &*target.id)
                .meta("replyToPreview", preview);
        }
        if message.attachments.is_empty() {
            return shown;
        }
        let media = message.attachments.iter().map(|file| {
            json!({
                "id": file.id,
                "url": file.url(),
                "contentType": file.mime_type,
                "kind": if file.is_image() { "image" } else { "document" },
                "fileName": file.file_name,
                "sizeBytes": file.size_bytes,
            })
        });
        shown.meta("media", media.collect::<Value>())
    }

    fn note(text: String) -> Option<Self> {
        let shown = Self::new("assistant", text)
            .field("provider", "claw-gateway")
            .field("model", "gateway-injected")
            .field("stopReason", "stop");
        (!shown.text.is_empty()).then_some(shown)
    }

    fn answer(answer: &Answer, run_id: Option<&str>) -> Option<Self> {
        let reply = &answer.reply;
        let mut shown = Self::new("assistant", answer.shown_text())
            .field("provider", &*reply.provider)
            .field("model", &*reply.model)
            .field("stopReason", json!(reply.stop_reason));
        shown.calls.clone_from(&reply.tool_calls);
        shown.files.clone_from(&answer.files);
        if let Some(usage) = reply.usage {
            shown = shown.field("usage", usage_json(usage));
        }
        if let Some(cause) = answer.abort {
            let abort = json!({"aborted": true, "origin": cause.origin(), "runId": run_id});
            shown = shown.field("openclawAbort", abort);
        }
        if let Some(error) = &answer.error {
            if shown.text.is_empty() {
                shown.text.clone_from(error);
            }
            shown = shown.field("errorMessage", &**error);
        }
        (!shown.text.is_empty() || !shown.calls.is_empty() || !shown.files.is_empty())
            .then_some(shown)
    }
}

impl Entry {
    pub fn placed<'a>(&'a self, shown: &'a ShownMessage) -> PlacedMessage<'a> {
        let (id, depth) = (self.id.as_str(), self.depth);
        PlacedMessage { id, depth, shown }
    }
}

impl Answer {
    pub fn shown_text(&self) -> String {
        if self.is_cut_short() {
            show_partial_reply(&self.reply.text)
        } else if self.hands_over_files() || !self.reply.tool_calls.is_empty() {
            let text = Some(show_reply(&self.reply.text)).filter(|it| !it.is_empty());
            Vec::from_iter(text.into_iter().chain(self.unattached.clone())).join(ANSWER_SEPARATOR)
        } else {
            show_reply_with_media_lines(&self.reply.text)
        }
    }
}

impl ToolCall {
    /// JSON parsers stop at about twice this, and records and messages add levels of their own.
    pub const MAX_DEPTH: usize = 64;

    pub fn is_too_deep(arguments: &Map<String, Value>) -> bool {
        (arguments.values()).any(|it| is_deeper(it, Self::MAX_DEPTH - 1))
    }

    /// The arguments as JSON or, where they are not that or are too deep, as the text that the model wrote.
    pub fn shown_arguments(&self, max_chars: usize) -> Value {
        let arguments = cut(&self.arguments, max_chars);
        let parsed = serde_json::from_str(&arguments).ok();
        parsed
            .filter(|it| !is_deeper(it, Self::MAX_DEPTH))
            .unwrap_or_else(|| json!({"raw": arguments}))
    }
}

/// Whether `value` has more than `levels` of arrays and objects.
fn is_deeper(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(|it| is_deeper(it, levels - 1)),
        Value::Object(fields) => levels == 0 || fields.values().any(|it| is_deeper(it, levels - 1)),
        _ => false,
    }
}

pub fn usage_json(usage: Usage) -> Value {
    let mut value = json!(usage);
    value["totalTokens"] = usage.total().into();
    value
}

/// `text` within `max_chars`, with a mark if any was left out.
pub fn cut(text: &str, max_chars: usize) -> Cow<'_, str> {
    match prefix(text, max_chars) {
        kept if kept.len() == text.len() => Cow::Borrowed(text),
        kept => Cow::Owned(format!("{kept}{CUT_MARK}")),
    }
}

#[derive(Serialize)]
struct WireMessage<'a> {
    role: &'a str,
    content: WireContent<'a>,
    #[serde(flatten)]
    fields: &'a Map<String, Value>,
    #[serde(rename = "__openclaw")]
    meta: WireMeta<'a>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum WireContent<'a> {
    Text(&'a str),
    Blocks(Vec<WireBlock<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
enum WireBlock<'a> {
    Text {
        text: &'a str,
    },
    ToolCall {
        id: &'a str,
        name: &'a str,
        arguments: Value,
    },
    Attachment {
        attachment: Value,
    },
}

#[derive(Serialize)]
struct WireMeta<'a> {
    id: &'a str,
    seq: i64,
    #[serde(flatten)]
    more: &'a Map<String, Value>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'static str>,
}

impl PlacedMessage<'_> {
    /// The message with each of its texts cut at `max_chars`.
    pub fn to_json(self, max_chars: usize) -> Box<RawValue> {
        let arguments = self.shown.calls.iter().map(|call| &call.arguments);
        let mut texts = arguments.chain([&self.shown.text]);
        let was_cut = texts.any(|text| prefix(text, max_chars).len() < text.len());
        self.write(max_chars, was_cut.then_some("display-cap"))
    }

    /// Like [`Self::to_json`], but a message that is still too large is replaced by a placeholder.
    pub fn to_bounded_json(self, max_chars: usize) -> Box<RawValue> {
        let message = self.to_json(max_chars);
        if message.get().len() <= MAX_MESSAGE_BYTES {
            message
        } else {
            self.placeholder()
        }
    }

    /// As much of the message as fits in `max_bytes` of JSON.
    pub fn to_fitted_json(self, max_chars: usize, max_bytes: usize) -> Box<RawValue> {
        let (mut fits, mut too_long) = (0, max_chars.min(max_bytes) + 1);
        while too_long - fits > 1 {
            let middle = fits.midpoint(too_long);
            if self.to_json(middle).get().len() <= max_bytes {
                fits = middle
            } else {
                too_long = middle
            }
        }
        if fits == 0 {
            self.placeholder()
        } else {
            self.to_json(fits)
        }
    }

    fn placeholder(self) -> Box<RawValue> {
        let shown = &ShownMessage::new(&self.shown.role, PLACEHOLDER.to_owned())
            .field("timestamp", self.shown.timestamp());
        PlacedMessage { shown, ..self }.write(usize::MAX, Some("oversized"))
    }

    fn write(self, max_chars: usize, reason: Option<&'static str>) -> Box<RawValue> {
        let Self { id, depth, shown } = self;
        let text = cut(&shown.text, max_chars);
        let content = if shown.role == "user" {
            WireContent::Text(&text)
        } else {
            let text = (!text.is_empty() || shown.calls.is_empty())
                .then_some(WireBlock::Text { text: &text });
            let calls = shown.calls.iter().map(|call| WireBlock::ToolCall {
                id: &call.id,
                name: &call.name,
                arguments: call.shown_arguments(max_chars),
            });
            let files = shown.files.iter().map(|file| WireBlock::Attachment {
                attachment: json!({
                    "artifactId": file.id,
                    "url": file.url(),
                    "kind": if file.is_image() { "image" } else { "document" },
                    "label": file.file_name,
                    "mimeType": file.mime_type,
                    "sizeBytes": file.size_bytes,
                }),
            });
            WireContent::Blocks(text.into_iter().chain(files).chain(calls).collect())
        };
        let meta = WireMeta {
            id,
            seq: depth,
            more: &shown.meta,
            truncated: reason.is_some(),
            reason,
        };
        to_raw_value(&WireMessage {
            role: &shown.role,
            content,
            fields: &shown.fields,
            meta,
        })
        .expect("a message has only string keys")
    }
}
