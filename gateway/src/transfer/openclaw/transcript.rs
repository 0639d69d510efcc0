//! Reads one `.jsonl` transcript twice: first for its tree, and then for its content.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{bail, ensure};
use indicatif::ProgressBar;
use serde::Deserialize;
use serde_json::Value;

use super::message::{Blocks, Converted, Message};
use super::settings::Settings;
use super::tree::{Link, Tree};
use crate::transcript::{Compaction, CompactionReason, Content};
use crate::transfer::import::{Importer, Incoming};
use crate::transfer::lines::Lines;

/// Lines that hold no conversation.
const BOOKKEEPING: [&str; 7] = [
    "session",
    "model_change",
    "thinking_level_change",
    "custom",
    "custom_message",
    "label",
    "session_info",
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    /// The oldest releases wrote some messages without one.
    #[serde(rename = "type")]
    kind: Option<String>,
    id: Option<String>,
    #[serde(default, deserialize_with = "crate::json::nullable")]
    parent_id: Option<Option<String>>,
    append_mode: Option<String>,
    #[serde(default)]
    timestamp: Value,
    message: Option<Message>,
    // Of a `leaf`.
    target_id: Option<String>,
    append_parent_id: Option<String>,
    // Of a `compaction` or a `branch_summary`.
    summary: Option<String>,
    first_kept_entry_id: Option<String>,
    tokens_before: Option<f64>,
    tokens_after: Option<f64>,
    // Of a `custom_message`.
    content: Option<Blocks>,
    display: Option<bool>,
}

impl Line {
    fn kind(&self) -> &str {
        self.kind.as_deref().unwrap_or("message")
    }

    fn is_entry(&self) -> bool {
        match self.kind() {
            "message" => self.message.as_ref().is_some_and(Message::is_chat),
            "custom_message" => self.display == Some(true),
            kind => matches!(kind, "compaction" | "branch_summary" | "reset"),
        }
    }

    fn time(&self) -> Option<i64> {
        let sent = self.message.as_ref().and_then(|message| message.timestamp);
        if let Some(milliseconds) = sent.or(self.timestamp.as_f64()) {
            return Some(milliseconds as i64);
        }
        let written: jiff::Timestamp = self.timestamp.as_str()?.parse().ok()?;
        Some(written.as_millisecond())
    }

    fn convert(self, tree: &Tree, node: usize, media: Option<&Path>) -> Converted {
        let summary = self.summary.unwrap_or_default();
        Converted::from(match (self.kind.as_deref(), self.message) {
            (Some("compaction"), _) => {
                let kept = tree.first_kept(node, &self.first_kept_entry_id.unwrap_or_default());
                Content::Compaction(Compaction {
                    summary,
                    first_kept_id: kept.id.clone(),
                    first_kept_depth: kept.depth,
                    reason: CompactionReason::AutoThreshold,
                    tokens_before: self.tokens_before.unwrap_or_default() as u64,
                    tokens_after: self.tokens_after.unwrap_or_default() as u64,
                })
            }
            (Some("reset"), _) => Content::Reset,
            (_, Some(message)) => return message.convert(media),
            (_, None) => Content::System {
                text: self.content.map_or(summary, Blocks::into_text),
            },
        })
    }
}

pub struct Transcript<'p> {
    pub file: &'p Path,
    pub media: Option<&'p Path>,
    pub agent: &'p str,
    pub key: &'p str,
}

impl Transcript<'_> {
    pub async fn read<'a>(
        &self,
        importer: &Importer<'a>,
        mut settings: Settings,
    ) -> anyhow::Result<Incoming<'a>> {
        let (tree, newest) = self.read_tree(importer, &mut settings)?;
        let head = settings.into_head(self.key, newest);
        let mut incoming = importer.begin(head, self.agent, |problem| problem).await?;
        incoming.fills_uploads = true;
        let mut lines = Lines::open(self.file, importer.progress)?;
        let (mut time, mut lost_files) = (0, 0);
        for (index, node) in tree.nodes.iter().enumerate() {
            let line = loop {
                match lines.next::<Line>()?.transpose()? {
                    Some(line) if !line.is_entry() => {}
                    Some(line) if line.id.as_ref().is_none_or(|id| *id == node.id) => break line,
                    _ => bail!("{} was rewritten while it was read", lines.name),
                }
            };
            time = line.time().unwrap_or(time);
            let mut converted = line.convert(&tree, index, self.media);
            if incoming.is_written() {
                converted
                    .measure_documents(importer.blobs, &importer.tenant)
                    .await?;
            }
            lost_files += converted.lost_files;
            let parent_id = node.parent.map(|parent| tree.nodes[parent].id.clone());
            for record in converted.into_records(node.id.clone(), parent_id, node.active, time) {
                incoming.add(record, lines.at()).await?;
            }
        }
        if lost_files > 0 {
            importer.warn(&format!("{}: left out {lost_files} of its files: they are gone, too large, or not from a user", lines.name));
        }
        Ok(incoming)
    }

    /// Also returns the time of the newest line.
    fn read_tree(
        &self,
        importer: &Importer<'_>,
        settings: &mut Settings,
    ) -> anyhow::Result<(Tree, i64)> {
        let mut lines = Lines::open(self.file, &ProgressBar::hidden())?;
        let (mut tree, mut newest, mut unknown) = (Tree::default(), 0, BTreeSet::new());
        let mut has_header = false;
        while let Some(line) = lines.next::<Line>()?.transpose()? {
            newest = newest.max(line.time().unwrap_or_default());
            match (line.kind(), &line.message) {
                ("session", _) => {
                    settings.session_id = settings.session_id.take().or(line.id);
                    has_header = true;
                    continue;
                }
                ("leaf", _) => {
                    let (id, target) = (line.id.as_deref(), line.target_id.as_deref());
                    tree.move_leaf(id, target, line.append_parent_id.as_deref());
                    continue;
                }
                ("export", _) => bail!(
                    "{} is an export, which is imported by naming the file",
                    lines.name
                ),
                ("message", None) => bail!(lines.problem("the line has no message")),
                (kind, _) if line.is_entry() || BOOKKEEPING.contains(&kind) => {}
                (_, Some(message)) => drop(unknown.insert(format!("{:?}", message.role))),
                (kind, None) => drop(unknown.insert(format!("{kind:?}"))),
            }
            // Entries are counted and not lines, so that blank lines do not change the ids.
            let made_id = format!("entry-{}", tree.nodes.len() + 1);
            if let Some(id) = line.id.as_deref().or(line.is_entry().then_some(&made_id)) {
                let link = Link {
                    id,
                    parent_id: line.parent_id.as_ref().map(Option::as_deref),
                    is_aside: line.append_mode.as_deref() == Some("side"),
                };
                if !tree.add(&link, line.is_entry()) {
                    return Err(lines.problem("an earlier line has the same id"));
                }
            }
        }
        ensure!(
            has_header || !tree.nodes.is_empty() || unknown.is_empty(),
            "{} is neither an export nor a transcript of OpenClaw's",
            lines.name
        );
        lines.warn_if_truncated(importer.progress);
        if !unknown.is_empty() {
            let (name, kinds) = (&lines.name, Vec::from_iter(unknown).join(", "));
            importer.warn(&format!("{name}: left out the lines of kind {kinds}"));
        }
        tree.mark_active_branch();
        Ok((tree, newest))
    }
}
