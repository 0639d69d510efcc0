//! Converts OpenClaw's messages, from its transcripts or its history, to entries.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use xxhash_rust::xxh3::Xxh3;

use super::settings::if_known;
use crate::blobs::Blobs;
use crate::domain::{Tenant, UPLOADS_FOLDER, WorkspacePath};
use crate::store::{AttachmentRecord, EntryRecord, Record};
use crate::transcript::{
    AbortCause, Answer, Attachment, Body, Content, FileKind, MAX_ATTACHMENT_BYTES, Reasoning,
    Reply, StopReason, ToolCall, ToolResult, Usage, UserMessage, type_by_name,
};
use crate::transfer::file_type::type_of;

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
    Thinking(Thinking),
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

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Thinking {
    thinking: String,
    thinking_signature: Option<String>,
    redacted: bool,
}

impl Thinking {
    fn into_reasoning(self, api: &str) -> Reasoning {
        let text = self.thinking;
        match (api, self.thinking_signature) {
            ("anthropic-messages", Some(data)) if self.redacted => Reasoning::Redacted { data },
            ("anthropic-messages", Some(signature)) => Reasoning::Signed { text, signature },
            // For chat completions, the "signature" is the field that the text came in.
            (_, field) => {
                let field = field.filter(|field| field == "reasoning");
                let field = field.unwrap_or("reasoning_content".to_owned());
                Reasoning::Plain { field, text }
            }
        }
    }
}

/// A message as an entry's content and files, with a count of the files that could not be kept.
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

    /// History splits one entry into several messages, such as its text and its call.
    pub fn appended_to(mut self, earlier: Self) -> Self {
        let contents = [earlier.content, self.content.take()].into_iter().flatten();
        self.content = Some(Blocks::List(contents.flat_map(Blocks::into_list).collect()));
        self
    }

    /// `media` is the folder of the files that users sent.
    pub fn convert(mut self, media: Option<&Path>) -> Converted {
        let blocks = self.content.take().map_or(Vec::new(), Blocks::into_list);
        let text = text_of(&blocks);
        let is_file = |block: &&Block| matches!(block, Block::Image { .. } | Block::Other);
        let files = blocks.iter().filter(is_file).count();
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

    /// A message holds its files inline, names them by path, or does both for the same files.
    fn into_user(mut self, text: String, blocks: Vec<Block>, media: Option<&Path>) -> Converted {
        let inline = blocks.into_iter().filter_map(|block| match block {
            Block::Other => Some(None),
            Block::Image { data } => {
                Some(data.and_then(|it| STANDARD_PAD_INDIFFERENT.decode(it).ok()))
            }
            _ => None,
        });
        let mut contents: Vec<_> = inline.collect();
        let paths = &mut self.media_paths;
        if paths.is_empty() {
            paths.extend(self.media_path);
        }
        if paths.is_empty() {
            let files = self.meta.media.iter();
            let urls = files.map(|file| file["url"].as_str().or(file["path"].as_str()));
            paths.extend(urls.map(|url| url.unwrap_or_default().to_owned()));
        }
        // Only images and text can be inline too.
        let (mut named, mut documents) = (Vec::new(), Vec::new());
        for path in &*paths {
            match media.and_then(|folder| read_media(folder, path)) {
                Some(content) if FileKind::of(&type_of(&content, "")) == FileKind::Other => {
                    documents.push((document(path, &content), content));
                }
                content => named.push(content),
            }
        }
        let (readable, count) = (contents.iter().flatten().count(), named.len());
        if readable < count && named.iter().flatten().count() >= readable {
            contents = named;
        }
        let sent = contents.len().max(count) + documents.len();
        let others = contents
            .into_iter()
            .flatten()
            .map(|it| (described(&it, ""), it));
        let others = others.filter(|(file, _)| FileKind::of(&file.mime_type) != FileKind::Other);
        let (attachments, files): (_, Vec<_>) = others.chain(documents).unzip();
        let message = UserMessage {
            attachments,
            ..UserMessage::of_text(text)
        };
        Converted {
            content: Content::User(message),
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
            stop_reason: match is_aborted {
                true => StopReason::Aborted,
                false => self.stop_reason.unwrap_or_default(),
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
                    let arguments = match arguments {
                        Value::Null => "{}".to_owned(),
                        arguments => arguments.to_string(),
                    };
                    reply.tool_calls.push(ToolCall::new(id, name, &arguments));
                }
                Block::Thinking(block) => reply.reasoning.push(block.into_reasoning(&self.api)),
                _ => {}
            }
        }
        let error = (reply.stop_reason == StopReason::Error)
            .then(|| self.error_message.unwrap_or("the run failed".into()));
        Content::Assistant(Answer {
            reply,
            abort: is_aborted.then_some(AbortCause::Rpc),
            error,
            ..Answer::default()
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
    /// Notes how much text each document has, by which a prompt's room is divided.
    pub async fn measure_documents(
        &mut self,
        blobs: &Blobs,
        tenant: &Tenant,
    ) -> anyhow::Result<()> {
        let Content::User(message) = &mut self.content else {
            return Ok(());
        };
        for (file, content) in message.attachments.iter_mut().zip(&self.files) {
            if FileKind::of(&file.mime_type) == FileKind::Other {
                let reading = async { Ok(content.clone()) };
                let text = blobs.text_of(tenant, &file.mime_type, reading).await?;
                file.text_bytes = Some(text.map_or(0, |it| it.len()));
            }
        }
        Ok(())
    }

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
                // The id is derived from the content, so that a second import gives the same one.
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
        let entry = EntryRecord {
            id,
            parent_id,
            active,
            body,
        };
        records.insert(0, Record::Entry(entry));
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

fn described(content: &[u8], declared_type: &str) -> Attachment {
    Attachment {
        mime_type: type_of(content, declared_type),
        size_bytes: content.len(),
        ..Attachment::default()
    }
}

/// OpenClaw saves `report.pdf` as `report---UUID.pdf`. The workspace keeps that name, since it is unique.
fn document(path: &str, content: &[u8]) -> Attachment {
    let path = WorkspacePath::named(UPLOADS_FOLDER, path, "");
    let sent_as = path.name().rsplit_once("---").and_then(|(stem, rest)| {
        let (id, extension) = rest.split_at(rest.find('.').unwrap_or(rest.len()));
        uuid::Uuid::try_parse(id)
            .is_ok()
            .then(|| format!("{stem}{extension}"))
    });
    Attachment {
        file_name: Some(sent_as.unwrap_or_else(|| path.name().to_owned())),
        path: Some(path.to_string()),
        ..described(content, type_by_name(path.name()))
    }
}

/// Only the name is used, so that a path from another machine cannot reach other files.
fn read_media(folder: &Path, path: &str) -> Option<Vec<u8>> {
    let file = folder.join(file_name(path)?);
    let metadata = file.metadata().ok()?;
    let fits = metadata.is_file() && metadata.len() <= MAX_ATTACHMENT_BYTES as u64;
    fits.then(|| std::fs::read(file).ok())?
}

/// The last part of a Unix or Windows path.
pub fn file_name(path: &str) -> Option<&str> {
    path.rsplit(['/', '\\'])
        .next()
        .filter(|name| !matches!(*name, "" | "." | ".."))
}
