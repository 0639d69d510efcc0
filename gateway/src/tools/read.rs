//! The `read` tool, which cannot leave the workspace.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::ToolContext;
use super::budgets::Budgets;
use super::definition::{About, Outcome, schema};
use super::excerpt::Excerpt;
use crate::shares::compute;
use crate::transcript::decode_file;
use crate::workspace::Workspace;

const MAX_FILE_BYTES: u64 = 32 * 1024 * 1024;
const TIME_LIMIT: Duration = Duration::from_secs(30);
/// Room for the line that says where to read on.
const NOTICE_BYTES: usize = 80;

pub const ABOUT: About = About {
    label: "Read",
    description: "Reads a text file in the workspace, or lists a folder there.",
};

#[derive(Deserialize)]
pub struct Arguments {
    #[serde(alias = "file_path")]
    path: PathBuf,
    offset: Option<usize>,
    limit: Option<usize>,
}

pub fn parameters() -> Value {
    let properties = json!({
        "path": {"type": "string", "description": "Relative to the workspace, which is \".\""},
        "offset": {"type": "integer", "description": "The first line to read, from 1"},
        "limit": {"type": "integer", "description": "How many lines to read"},
    });
    schema(properties, &["path"])
}

pub async fn call(
    arguments: Arguments,
    context: &ToolContext<'_>,
    budgets: &Budgets,
    limit: usize,
) -> Outcome {
    let tenant = &context.session.key.tenant;
    let workspace = Workspace::of(context.agent, tenant).ok_or("There is no workspace.")?;
    let reading = async {
        let finding = tokio::task::spawn_blocking(move || {
            let path = workspace.resolve(&arguments.path)?;
            let bytes = path.metadata().ok()?.len().min(MAX_FILE_BYTES) as usize;
            Some((bytes, move || {
                let text = text_at(&workspace, &arguments.path, &path)
                    .map_err(|error| format!("It cannot be read: {error}."))?;
                let page = page(&text, &arguments, limit.saturating_sub(NOTICE_BYTES))?;
                // One line can be the whole file, which must not outlive its part of the budget.
                Ok(Excerpt::of(&page, limit))
            }))
        });
        let found = finding.await.map_err(|error| error.to_string())?;
        // Every cause gets one error, so that it reveals nothing about hidden files.
        let (bytes, read) = found.ok_or("There is no such file or folder inside the workspace.")?;
        let outcome = compute(budgets.read(tenant, bytes).await, read).await;
        outcome.map_err(|error| error.to_string())?
    };
    let read = tokio::time::timeout(TIME_LIMIT, reading).await;
    read.map_err(|_| format!("Reading timed out after {TIME_LIMIT:?}."))?
}

fn text_at(workspace: &Workspace, asked: &Path, path: &Path) -> io::Result<String> {
    let metadata = path.metadata()?;
    if metadata.is_dir() {
        let mut lines = Vec::new();
        for entry in path.read_dir()? {
            let entry = entry?;
            if workspace.lists(&asked.join(entry.file_name())) {
                let mark = if entry.file_type()?.is_dir() { "/" } else { "" };
                lines.push(format!("{}{mark}\n", entry.file_name().display()));
            }
        }
        lines.sort();
        return Ok(lines.concat());
    }
    if !metadata.is_file() {
        return Err(io::Error::other("it is no regular file"));
    }
    if metadata.len() > MAX_FILE_BYTES {
        let why = format!("it has more than {MAX_FILE_BYTES} bytes");
        return Err(io::Error::other(why));
    }
    let text = decode_file(&std::fs::read(path)?);
    if text.contains('\0') {
        return Err(io::Error::other("it is not text"));
    }
    Ok(text)
}

/// Whole lines within `room`, and at least one.
fn page(text: &str, arguments: &Arguments, room: usize) -> Outcome {
    let first = arguments.offset.unwrap_or(1).max(1);
    let most = arguments.limit.filter(|&lines| lines > 0);
    let mut page = String::new();
    for (taken, line) in text.split_inclusive('\n').skip(first - 1).enumerate() {
        if Some(taken) == most || (taken > 0 && page.len() + line.len() > room) {
            let (next, all) = (first + taken, text.lines().count());
            return Ok(format!(
                "{page}[It has {all} lines. Read on with offset {next}.]"
            ));
        }
        page += line;
    }
    if page.is_empty() && first > 1 {
        return Err(format!("It has only {} lines.", text.lines().count()));
    }
    Ok(page)
}
