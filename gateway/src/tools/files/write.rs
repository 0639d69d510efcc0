//! The `write` tool. It never loses text that its model has not seen.

use serde::Deserialize;
use serde_json::{Value, json};

use super::TurnFiles;
use super::edit::{change, with_skill_problem};
use super::turn::Seen;
use crate::domain::{Error, Result, WorkspacePath};
use crate::store::BlobContent;
use crate::tools::definition::{About, Outcome, schema};
use crate::transcript::{is_document_type, new_id, type_by_name};
use crate::workspace::WriteOptions;

pub const ABOUT: About = About {
    label: "Write",
    description: "Creates or replaces a text file in the workspace, or adds to its end. Folders are created as needed.",
};

#[derive(Deserialize)]
pub struct Arguments {
    #[serde(alias = "file_path")]
    path: String,
    content: String,
    #[serde(default)]
    append: bool,
}

pub fn parameters() -> Value {
    let properties = json!({
        "path": {"type": "string", "description": "Relative to the workspace"},
        "content": {"type": "string"},
        "append": {"type": "boolean", "description": "Adds the content as new lines, and keeps what is there"},
    });
    schema(properties, &["path", "content"])
}

pub async fn call(arguments: Arguments, files: &TurnFiles, context_id: i64) -> Outcome {
    let writing = async {
        let (path, content) = (files.workspace.path(&arguments.path)?, arguments.content);
        if is_document_type(type_by_name(path.name())) {
            let advice = "Nothing was written: this tool makes only text files. Use a name that ends in .csv, .md or .html.";
            return Err(Error::UnsupportedFile(advice.to_owned()));
        }
        let mut done = format!("Wrote {} bytes to {path}.", content.len());
        if arguments.append {
            let add = move |text: String| {
                let line_end =
                    if text.is_empty() || text.ends_with('\n') || content.starts_with('\n') {
                        ""
                    } else {
                        "\n"
                    };
                Ok(text + line_end + &content)
            };
            change(files, &path, context_id, true, add).await?;
        } else if let Some(kept) = replace(files, &path, context_id, content).await? {
            done += &format!(
                " It replaced a version that you had not read. That is kept as {kept}: see whether any of it is still needed, and tell the user."
            );
        }
        Ok(with_skill_problem(files, &path, done).await)
    };
    files.writing(writing).await
}

/// Returns where the old version is, if it was kept.
async fn replace(
    files: &TurnFiles,
    path: &WorkspacePath,
    context_id: i64,
    content: String,
) -> Result<Option<WorkspacePath>> {
    let (old, mut keep_as) = (files.workspace.find(path).await?, None);
    if let Some(old) = old.as_ref().filter(|old| {
        !old.is_read_only && old.version() != BlobContent::of(content.as_bytes()).hash()
    }) {
        let is_unknown = !old.is_shared
            && old.bytes() > 0
            && old.own().is_none_or(|own| own.known_to != Some(context_id));
        match files.seen(old) {
            Seen::BeforeAChange => return Err(Error::FileChanged),
            Seen::Never if is_unknown => keep_as = Some(path.when_replaced(&new_id())),
            _ => {}
        }
    }
    let options = WriteOptions {
        keep_as: keep_as.as_ref(),
        known_to: Some(context_id),
    };
    let written = match &old {
        Some(old) => {
            files
                .workspace
                .change_text(old, options, |_| Ok(content))
                .await
        }
        None => {
            files
                .workspace
                .write_text(path, None, options, content)
                .await
        }
    };
    files.note_written(path, Some(written?.version));
    Ok(keep_as)
}
