//! The `read` tool.

use serde::Deserialize;
use serde_json::{Value, json};

use super::TurnFiles;
use super::page::{Wanted, page};
use super::turn::{Read, Seen};
use crate::domain::{Result, WorkspacePath};
use crate::tools::definition::{About, Outcome, schema};
use crate::workspace::MAX_ENTRIES;

pub const ABOUT: About = About {
    label: "Read",
    description: "Reads a text file or a document (PDF, Word, Excel, PowerPoint) in the workspace, or lists a folder there.",
};

#[derive(Deserialize)]
pub struct Arguments {
    #[serde(alias = "file_path")]
    path: String,
    offset: Option<usize>,
    limit: Option<usize>,
    column: Option<usize>,
}

pub fn parameters() -> Value {
    let properties = json!({
        "path": {"type": "string", "description": "Relative to the workspace, which is \".\""},
        "offset": {"type": "integer", "description": "The first line to read, from 1"},
        "limit": {"type": "integer", "description": "How many lines to read"},
        "column": {"type": "integer", "description": "Where to start in a very long line"},
    });
    schema(properties, &["path"])
}

pub async fn call(arguments: Arguments, files: &TurnFiles, limit: usize) -> Outcome {
    let wanted = Wanted {
        line: arguments.offset,
        column: arguments.column,
        lines: arguments.limit,
    };
    let reading = async {
        read(
            files,
            &files.workspace.path(&arguments.path)?,
            wanted,
            limit,
            "offset",
        )
        .await
    };
    files.reading(reading).await
}

pub(super) async fn read(
    files: &TurnFiles,
    path: &WorkspacePath,
    wanted: Wanted,
    limit: usize,
    line_name: &'static str,
) -> Result<String> {
    let Some(file) = files.workspace.find(path).await? else {
        files.note_read(path, Read::Whole(None));
        let listing = files.workspace.list(path).await?;
        let names = listing
            .entries
            .iter()
            .map(|(path, it)| format!("{}{}\n", path.name(), if it.is_folder { "/" } else { "" }));
        let notice = listing
            .is_cut
            .then(|| format!("[A listing ends after about {MAX_ENTRIES} names.]"));
        return Ok(page(
            &String::from_iter(names.chain(notice)),
            wanted,
            limit,
            line_name,
        )?
        .text);
    };
    let page = files
        .workspace
        .with_text(&file, move |text| page(text, wanted, limit, line_name))
        .await??;
    if page.is_whole {
        files.note_read(path, Read::Whole(Some(file.version())));
    } else if files.seen(&file) == Seen::BeforeAChange {
        files.note_read(path, Read::PartOfNewer);
    }
    Ok(page.text)
}
