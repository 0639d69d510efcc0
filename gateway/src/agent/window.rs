//! Keeps a conversation within a model's context window. Tokens are only estimated, so a provider
//! may still report an overflow.

use claw_config::Agent;

use super::file_share::share_of_each;
use super::prompt::summary_of;
use crate::model::{
    BYTES_PER_TOKEN, Model, TOKENS_PER_IMAGE, TOKENS_PER_MESSAGE, ToolSpec, reply_tokens,
    text_tokens,
};
use crate::transcript::{Attachment, Content, Entry};

/// The default for `reserve` and for `keep_recent`.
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
    /// `session` is the session's row id.
    pub fn new(agent: &Agent, model: &Model, session: i64) -> Self {
        let tokens = model.window_of(session);
        let margin = |set: Option<u64>| match set {
            Some(set) => set.min(tokens / 3),
            None => DEFAULT_MARGIN_TOKENS.min(tokens / 4),
        };
        Self {
            tokens,
            reserve: margin(agent.reserve_tokens),
            keep_recent: margin(agent.keep_recent_tokens),
        }
    }

    /// The bytes of a transcript to read, with slack because stored JSON is larger than its text.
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

    /// The tokens of the messages and of the newest summary, which replaces the earlier ones.
    pub fn total(self, entries: &[Entry]) -> u64 {
        let summary = summary_of(entries).map_or(0, |it| text_tokens(it) + TOKENS_PER_MESSAGE);
        summary + entries.iter().map(|it| self.message_cost(it)).sum::<u64>()
    }

    /// Zero for an entry that the model does not see as a message.
    pub fn message_cost(self, entry: &Entry) -> u64 {
        let content = match &entry.body.content {
            Content::User(message) => {
                let quoted = message.reply_to.iter().map(|it| text_tokens(&it.text));
                let share = share_of_each(&message.attachments, self.inline_bytes());
                let attached = message.attachments.iter().map(|it| file_cost(it, share));
                text_tokens(&message.text) + quoted.chain(attached).sum::<u64>()
            }
            Content::System { text } | Content::Note { text } => text_tokens(text),
            Content::Assistant(answer) => reply_tokens(&answer.reply, text_tokens),
            Content::ToolResult(result) => text_tokens(&result.text),
            Content::Compaction(_)
            | Content::Command { .. }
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
                _ => since += self.message_cost(entry),
            }
        }
        None
    }
}

fn file_cost(file: &Attachment, share: usize) -> u64 {
    match file.is_image() {
        true => TOKENS_PER_IMAGE,
        false => (file.text_size().min(share) / BYTES_PER_TOKEN) as u64,
    }
}
