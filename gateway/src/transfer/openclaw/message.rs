//! OpenClaw's messages, as its transcripts and its history have them, turned into entries.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use xxhash_rust::xxh3::Xxh3;

use super::settings::if_known;
use crate::store::{AttachmentRecord, EntryRecord, Record};
use crate::transcript::{
    AbortCause, Answer, Attachment, Body, Content, MAX_ATTACHMENT_BYTES, Reasoning, Reply,
    StopReason, ToolCall, ToolResult, Usage, UserMessage, image_type, text_type,
};

/// The provider of the messages that OpenClaw writes itself.
const GATEWAY: &str = "openclaw";

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Message {
    pub role: String,
    pub timestamp: Option<f64>,
    content: Option<Blocks>,
    api: String,
    provider: String,
    model: String,
    #[serde(deserialize_with = "if_known")]
    usage: Option<Usage>,
    #[serde(deserialize_with = "if_known")]
    stop_reason: Option<StopReason>,
    error_message: Option<String>,
    openclaw_abort: Option<IgnoredAny>,
    tool_call_id: String,
    tool_name: String,
    is_error: bool,
    #[serde(rename = "MediaPaths")]
    media_paths: Vec<String>,
    #[serde(rename = "MediaPath")]
    media_path: Option<String>,
    #[serde(rename = "__openclaw")]
    pub meta: Meta,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Meta {
    pub id: Option<String>,
    pub kind: Option<String>,
    media: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "content must be text or a list of blocks")]
pub enum Blocks {
    Text(String),
    List(Vec<Block>),
}

#[derive(Deserialize)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub enum Block {
    Text {
        text: String,
    },
    Thinking {
        #[serde(default)]
        thinking: String,
        thinking_signature: Option<String>,
        #[serde(default)]
        redacted: bool,
    },
    ToolCall {
        id: String,
        name: String,
        #[serde(default)]
        arguments: Value,
    },
    /// History leaves the data out.
    Image {
        data: Option<String>,
    },
    #[serde(other)]
    Other,
}

/// What an entry holds, and what of the message it could not.
pub struct Converted {
    pub content: Content,
    files: Vec<Vec<u8>>,
    pub lost_files: usize,
}

impl Blocks {
    fn into_list(self) -> Vec<Block> {
        match self {
            Self::Text(text) => vec![Block::Text { text }],
            Self::List(blocks) => blocks,
        }
    }

    pub fn into_text(self) -> String {
        text_of(&self.into_list())
    }
}

impl Message {
    /// Whether [`Self::convert`] takes it.
    pub fn is_chat(&self) -> bool {
        matches!(
            self.role.as_str(),
            "user" | "assistant" | "toolResult" | "system"
        )
    }

    /// History shows one entry as several messages, such as a remark and the call that it came with.
    pub fn continuing(mut self, earlier: Self) -> Self {
        let blocks = [earlier.content, self.content.take()]
            .into_iter()
            .flatten()
            .flat_map(Blocks::into_list);
        Self {
            content: Some(Blocks::List(blocks.collect())),
            ..self
        }
    }

    /// `media` is the folder of the files that users sent.
    pub fn convert(mut self, media: Option<&Path>) -> Converted {
        let blocks = self
            .content
            .take()
            .map(Blocks::into_list)
            .unwrap_or_default();
        let text = text_of(&blocks);
        let files = blocks
            .iter()
            .filter(|block| matches!(block, Block::Image { .. } | Block::Other))
            .count();
        let content = match (self.role.as_str(), self.meta.kind.as_deref()) {
            ("user", _) => return self.into_user(text, blocks, media),
            ("assistant", _) => self.into_assistant(text, blocks),
            ("toolResult", _) => Content::ToolResult(ToolResult {
                call_id: self.tool_call_id,
                name: self.tool_name,
                text,
                is_error: self.is_error,
            }),
            (_, Some("reset")) => Content::Reset,
            _ => Content::System { text },
        };
        Converted {
            lost_files: files,
            ..content.into()
        }
    }

    /// A file is inline, or else named. A message may have both, for the same files.
    fn into_user(mut self, text: String, blocks: Vec<Block>, media: Option<&Path>) -> Converted {
        let mut files: Vec<_> = blocks
            .into_iter()
            .filter_map(|block| match block {
                Block::Other => Some(None),
                Block::Image { data } => {
                    Some(data.and_then(|data| STANDARD_PAD_INDIFFERENT.decode(data).ok()))
                }
                _ => None,
            })
            .collect();
        if self.media_paths.is_empty() {
            self.media_paths.extend(self.media_path);
        }
        let urls = self.meta.media.iter().map(|file| {
            file["url"]
                .as_str()
                .or(file["path"].as_str())
                .unwrap_or_default()
        });
        if self.media_paths.is_empty() {
            self.media_paths.extend(urls.map(str::to_owned));
        }
        if files.iter().flatten().count() < self.media_paths.len() {
            let named: Vec<_> = self
                .media_paths
                .iter()
                .map(|path| read_media(media?, path))
                .collect();
            if named.iter().flatten().count() >= files.iter().flatten().count() {
                files = named;
            }
        }
        let sent = files.len().max(self.media_paths.len());
        let (attachments, files): (Vec<_>, Vec<_>) = files
            .into_iter()
            .flatten()
            .filter_map(|content| {
                let mime_type = image_type(&content)
                    .map(str::to_owned)
                    .or_else(|| text_type("", &content))?;
                Some((
                    Attachment {
                        id: String::new(),
                        mime_type,
                        file_name: None,
                        size_bytes: content.len(),
                    },
                    content,
                ))
            })
            .unzip();
        Converted {
            content: Content::User(UserMessage {
                text,
                attachments,
                reply_to: None,
            }),
            lost_files: sent - files.len(),
            files,
        }
    }

    fn into_assistant(self, text: String, blocks: Vec<Block>) -> Content {
        let is_aborted =
            self.openclaw_abort.is_some() || self.stop_reason == Some(StopReason::Aborted);
        match (self.provider.as_str(), self.model.as_str()) {
            (GATEWAY, "delivery-mirror") => return Content::Sent { text },
            (GATEWAY, _) if !is_aborted => return Content::Note { text },
            _ => {}
        }
        let mut reply = Reply {
            provider: self.provider,
            model: self.model,
            text,
            stop_reason: if is_aborted {
                StopReason::Aborted
            } else {
                self.stop_reason.unwrap_or_default()
            },
            usage: self.usage.filter(|usage| usage.total() > 0),
            ..Reply::default()
        };
        for block in blocks {
            match block {
                Block::ToolCall {
                    id,
                    name,
                    arguments,
                } => {
                    let arguments = if arguments.is_null() {
                        "{}".to_owned()
                    } else {
                        arguments.to_string()
                    };
                    reply.tool_calls.push(ToolCall {
                        id,
                        name,
                        arguments,
                        extra: None,
                    });
                }
                Block::Thinking {
                    thinking: text,
                    thinking_signature,
                    redacted,
                } => {
                    reply
                        .reasoning
                        .push(match (self.api.as_str(), thinking_signature) {
                            ("anthropic-messages", Some(data)) if redacted => {
                                Reasoning::Redacted { data }
                            }
                            ("anthropic-messages", Some(signature)) => {
                                Reasoning::Signed { text, signature }
                            }
                            // For chat completions, the "signature" is the field that the text came in.
                            (_, Some(field)) if field == "reasoning" => {
                                Reasoning::Plain { field, text }
                            }
                            _ => Reasoning::Plain {
                                field: "reasoning_content".to_owned(),
                                text,
                            },
                        });
                }
                _ => {}
            }
        }
        let error = (reply.stop_reason == StopReason::Error).then(|| {
            self.error_message
                .unwrap_or_else(|| "the run failed".to_owned())
        });
        Content::Assistant(Answer {
            reply,
            abort: is_aborted.then_some(AbortCause::Rpc),
            error,
            is_repeat: false,
        })
    }
}

impl From<Content> for Converted {
    fn from(content: Content) -> Self {
        Self {
            content,
            files: Vec::new(),
            lost_files: 0,
        }
    }
}

impl Converted {
    /// The entry, then its attachments.
    pub fn into_records(
        mut self,
        id: String,
        parent_id: Option<String>,
        active: bool,
        timestamp: i64,
    ) -> Vec<Record> {
        let mut records = Vec::new();
        if let Content::User(message) = &mut self.content {
            for (attachment, content) in message.attachments.iter_mut().zip(self.files) {
                // From the content, so that a second import is seen to be the same.
                let mut hash = Xxh3::with_seed(records.len() as u64);
                hash.update(id.as_bytes());
                hash.update(&content);
                attachment.id = uuid::Builder::from_random_bytes(hash.digest128().to_le_bytes())
                    .into_uuid()
                    .to_string();
                records.push(Record::Attachment(AttachmentRecord {
                    id: attachment.id.clone(),
                    entry_id: id.clone(),
                    mime_type: attachment.mime_type.clone(),
                    content,
                }));
            }
        }
        let body = Body {
            timestamp,
            ..Body::new(self.content)
        };
        records.insert(
            0,
            Record::Entry(EntryRecord {
                id,
                parent_id,
                active,
                body,
            }),
        );
        records
    }
}

fn text_of(blocks: &[Block]) -> String {
    let texts = blocks.iter().filter_map(|block| match block {
        Block::Text { text } => Some(text.as_str()),
        _ => None,
    });
    texts.collect::<Vec<_>>().join("\n")
}

/// Only the name counts: the path is from wherever OpenClaw ran, and must not lead to other files here.
fn read_media(folder: &Path, path: &str) -> Option<Vec<u8>> {
    let file = folder.join(super::folder::file_name(path)?);
    let size = file
        .metadata()
        .ok()
        .filter(|metadata| metadata.is_file())?
        .len();
    (size <= MAX_ATTACHMENT_BYTES as u64).then(|| std::fs::read(file).ok())?
}
