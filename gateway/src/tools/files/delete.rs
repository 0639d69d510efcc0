//! The `delete_file` tool.

use serde::Deserialize;
use serde_json::{Value, json};

use super::TurnFiles;
use super::turn::Seen;
use crate::domain::Error;
use crate::tools::definition::{About, Outcome, schema};

pub const ABOUT: About = About {
    label: "Delete",
    description: "Deletes a file or a folder of the workspace, for good.",
};

#[derive(Deserialize)]
pub struct Arguments {
    #[serde(alias = "file_path")]
    path: String,
    #[serde(default)]
    recursive: bool,
}

pub fn parameters() -> Value {
    let properties = json!({
        "path": {"type": "string"},
        "recursive": {"type": "boolean", "description": "Needed for a folder"},
    });
    schema(properties, &["path"])
}

pub async fn call(arguments: Arguments, files: &TurnFiles) -> Outcome {
    let deleting = async {
        let (workspace, path) = (&files.workspace, files.workspace.path(&arguments.path)?);
        match workspace.find(&path).await? {
            Some(file) if files.seen(&file) == Seen::BeforeAChange => Err(Error::FileChanged),
            Some(file) => {
                workspace.delete(&file).await?;
                files.note_written(&path, None);
                Ok(format!("Deleted {path}."))
            }
            None => Ok(format!(
                "Deleted {} files in {path}.",
                workspace.delete_folder(&path, arguments.recursive).await?
            )),
        }
    };
    files.writing(deleting).await
}
