//! The `edit` tool. If another write comes first, the edit is made again on that version.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::TurnFiles;
use super::turn::Seen;
use crate::domain::{Error, Result, WorkspacePath};
use crate::tools::definition::{About, Outcome, schema};
use crate::transcript::headline;
use crate::workspace::{SkillHeader, WriteOptions};

/// Each try that fails means that another write has succeeded.
const MAX_TRIES: usize = 100;
const MAX_EDITS: usize = 200;

pub const ABOUT: About = About {
    label: "Edit",
    description: "Replaces exact pieces of text in a file of the workspace. Each oldText must occur once in the file as it is now. All edits are made, or none.",
};

#[derive(Deserialize)]
pub struct Arguments {
    #[serde(alias = "file_path")]
    path: String,
    #[serde(default)]
    edits: Vec<Edit>,
    /// Models that know other editing tools give a single edit beside the path.
    #[serde(flatten)]
    single: Option<Edit>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Edit {
    #[serde(alias = "old_string", alias = "old_text")]
    old_text: String,
    #[serde(alias = "new_string", alias = "new_text")]
    new_text: String,
}

pub fn parameters() -> Value {
    let edit = schema(
        json!({"oldText": {"type": "string"}, "newText": {"type": "string"}}),
        &["oldText", "newText"],
    );
    let properties = json!({
        "path": {"type": "string", "description": "Relative to the workspace"},
        "edits": {"type": "array", "items": edit},
    });
    schema(properties, &["path", "edits"])
}

pub async fn call(
    Arguments {
        path,
        mut edits,
        single,
    }: Arguments,
    files: &TurnFiles,
    context_id: i64,
) -> Outcome {
    edits.extend(single);
    if !(1..=MAX_EDITS).contains(&edits.len()) {
        return Err(format!(
            "Give from 1 to {MAX_EDITS} edits, each with oldText and newText."
        ));
    }
    let editing = async {
        let path = files.workspace.path(&path)?;
        change(files, &path, context_id, false, move |text| {
            apply(&text, &edits)
        })
        .await?;
        Ok(with_skill_problem(files, &path, format!("Edited {path}.")).await)
    };
    files.writing(editing).await
}

pub(super) async fn change(
    files: &TurnFiles,
    path: &WorkspacePath,
    context_id: i64,
    may_create: bool,
    change: impl Fn(String) -> Result<String> + Send + Sync + 'static,
) -> Result<()> {
    let (workspace, change) = (&files.workspace, Arc::new(change));
    for _ in 0..MAX_TRIES {
        let (file, change) = (workspace.find(path).await?, change.clone());
        let is_known = file.as_ref().is_none_or(|it| {
            files.seen(it) == Seen::AsItIs
                || it.own().is_some_and(|own| own.known_to == Some(context_id))
        });
        let options = WriteOptions {
            keep_as: None,
            known_to: is_known.then_some(context_id),
        };
        let written = match file {
            Some(file) => {
                workspace
                    .change_text(&file, options, move |text| change(text))
                    .await
            }
            None if may_create => {
                workspace
                    .write_text(path, None, options, change(String::new())?)
                    .await
            }
            None => Err(Error::PathNotFound),
        };
        match written {
            Err(Error::FileChanged) => continue,
            Ok(written) if is_known => files.note_written(path, Some(written.version)),
            written => drop(written?),
        }
        return Ok(());
    }
    Err(Error::FileChanged)
}

/// Tells the author at once if a skill will be skipped.
pub(super) async fn with_skill_problem(
    files: &TurnFiles,
    path: &WorkspacePath,
    done: String,
) -> String {
    if path.is_skill()
        && let Ok(Some(file)) = files.workspace.find(path).await
        && let Ok(Err(problem)) = files.workspace.with_text(&file, SkillHeader::parse).await
    {
        return format!("{done} The skill will be skipped, because {problem}.");
    }
    done
}

fn apply(text: &str, edits: &[Edit]) -> Result<String> {
    let mut places = Vec::new();
    for Edit { old_text, new_text } in edits {
        let old = old_text.replace("\r\n", "\n");
        let refuse = |why| {
            Err(Error::UnsupportedFile(format!(
                "Nothing was changed: the oldText {:?} {why}.",
                headline(&old, 100)
            )))
        };
        match text.find(&old) {
            _ if old.is_empty() && !text.is_empty() => return refuse("is empty"),
            None => return refuse("is not in the file. Read the file, and copy the text exactly"),
            Some(at) if text.rfind(&old) != Some(at) => {
                return refuse("occurs more than once. Add some of the text around it");
            }
            Some(at) => places.push((at, at + old.len(), new_text.replace("\r\n", "\n"))),
        }
    }
    places.sort();
    let (mut changed, mut copied) = (String::with_capacity(text.len()), 0);
    for (start, end, new) in places {
        let overlap =
            || Error::UnsupportedFile("Nothing was changed: two of the edits overlap.".to_owned());
        changed.extend([text.get(copied..start).ok_or_else(overlap)?, &new]);
        copied = end;
    }
    Ok(changed + &text[copied..])
}
