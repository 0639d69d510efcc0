//! Keeping a conversation within a model's context window. Tokens are estimated, so a provider's
//! own refusal remains the last word.

use claw_config::Agent;

use crate::model::{
    BYTES_PER_TOKEN, Model, TOKENS_PER_IMAGE, TOKENS_PER_MESSAGE, ToolSpec, reply_tokens,
    text_tokens,
};
use crate::transcript::{Attachment, Content, Entry};

/// The most that is kept free for the answer, and kept word for word by a compaction, unless set.
const DEFAULT_MARGIN_TOKENS: u64 = 20_000;

#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub tokens: u64,
    reserve: u64,
    pub keep_recent: u64,
}

/// The most of one text attachment that goes into a prompt: a quarter of the window.
pub fn inline_bytes(window_tokens: u64) -> usize {
    window_tokens as usize * BYTES_PER_TOKEN / 4
}

impl Window {
    /// `session` is the session's row.
    pub fn new(agent: &Agent, model: &Model, session: i64) -> Self {
        let tokens = model.window_of(session);
        let margin = |set: Option<u64>| {
            set.map_or(DEFAULT_MARGIN_TOKENS.min(tokens / 4), |set| {
                set.min(tokens / 3)
            })
        };
        Self {
            tokens,
            reserve: margin(agent.reserve_tokens),
            keep_recent: margin(agent.keep_recent_tokens),
        }
    }

    /// How much of a transcript to read. Stored JSON is larger than its text, hence the slack.
    pub fn read_budget(self) -> usize {
        (self.tokens as usize)
            .saturating_mul(2 * BYTES_PER_TOKEN)
            .saturating_add(256 * 1024)
    }

    pub fn inline_bytes(self) -> usize {
        inline_bytes(self.tokens)
    }

    pub fn is_filled_by(self, system: &str, tools: &[ToolSpec], entries: &[Entry]) -> bool {
        let tools = tools.iter().map(ToolSpec::estimated_tokens);
        let estimated = text_tokens(system) + tools.sum::<u64>() + self.total(entries);
        estimated.max(self.reported(entries).unwrap_or(0)) > self.tokens - self.reserve
    }

    pub fn total(self, entries: &[Entry]) -> u64 {
        let superseded = entries
            .iter()
            .rev()
            .filter(|entry| matches!(entry.body.content, Content::Compaction(_)))
            .skip(1);
        entries.iter().map(|entry| self.cost(entry)).sum::<u64>()
            - superseded.map(|entry| self.cost(entry)).sum::<u64>()
    }

    pub fn cost(self, entry: &Entry) -> u64 {
        let content = match &entry.body.content {
            Content::User(message) => {
                let quoted = message
                    .reply_to
                    .as_ref()
                    .map_or(0, |target| text_tokens(&target.text));
                let attached: u64 = message
                    .attachments
                    .iter()
                    .map(|file| self.attachment_cost(file))
                    .sum();
                text_tokens(&message.text) + quoted + attached
            }
            Content::System { text } | Content::Note { text } => text_tokens(text),
            Content::Assistant(answer) => reply_tokens(&answer.reply, text_tokens),
            Content::ToolResult(result) => text_tokens(&result.text),
            Content::Compaction(compaction) => text_tokens(&compaction.summary),
            Content::Command { .. }
            | Content::CommandReply { .. }
            | Content::Sent { .. }
            | Content::Reset
            | Content::Unknown => return 0,
        };
        content + TOKENS_PER_MESSAGE
    }

    /// The provider's last count since the last compaction, and an estimate of what came after.
    fn reported(self, entries: &[Entry]) -> Option<u64> {
        let mut since = 0_u64;
        for entry in entries.iter().rev() {
            match &entry.body.content {
                Content::Compaction(_) => return None,
                Content::Assistant(answer) if let Some(usage) = answer.reply.usage => {
                    return Some(since.saturating_add(usage.total()));
                }
                _ => since += self.cost(entry),
            }
        }
        None
    }

    fn attachment_cost(self, file: &Attachment) -> u64 {
        if file.is_image() {
            TOKENS_PER_IMAGE
        } else {
            (file.size_bytes.min(self.inline_bytes()) / BYTES_PER_TOKEN) as u64
        }
    }
}
