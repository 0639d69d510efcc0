//! The `find_files` tool, which searches by name and by content.

use globset::GlobBuilder;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Duration, Instant};

use super::TurnFiles;
use crate::domain::{Error, Result, WorkspacePath};
use crate::tools::definition::{About, Outcome, non_blank, schema};
use crate::transcript::headline;
use crate::workspace::Workspace;

const SEARCH_TIME: Duration = Duration::from_secs(20);
const LINES_PER_FILE: usize = 10;
const LINE_CHARS: usize = 200;
/// Room for the line that says where the search has stopped, beside the path.
const NOTICE_BYTES: usize = 160;

pub const ABOUT: About = About {
    label: "Find files",
    description: "Finds files in the workspace by name, or the lines of files and documents that hold a text. Letter case does not matter.",
};

#[derive(Deserialize)]
pub struct Arguments {
    path: Option<String>,
    pattern: Option<String>,
    text: Option<String>,
}

pub fn parameters() -> Value {
    let properties = json!({
        "path": {"type": "string", "description": "The folder or file to search. Default: all"},
        "pattern": {"type": "string", "description": "A part of the path, or a glob such as *.csv"},
        "text": {"type": "string", "description": "Plain text, not a regular expression"},
    });
    schema(properties, &[])
}

pub async fn call(arguments: Arguments, files: &TurnFiles, limit: usize) -> Outcome {
    files
        .reading(find(arguments, &files.workspace, limit))
        .await
}

async fn find(arguments: Arguments, workspace: &Workspace, limit: usize) -> Result<String> {
    let start = workspace.path(non_blank(&arguments.path).unwrap_or_default())?;
    let (mut paths, mut is_cut) = (Vec::new(), false);
    match workspace.find(&start).await? {
        Some(file) => paths.push((start, file.bytes())),
        None => {
            let is_wanted = matcher(non_blank(&arguments.pattern).unwrap_or("*"))?;
            let listing = workspace.files_below(&start, is_wanted).await?;
            paths.extend(
                listing
                    .entries
                    .into_iter()
                    .map(|(path, it)| (path, it.bytes)),
            );
            is_cut = listing.is_cut;
        }
    }
    let (text, deadline) = (
        non_blank(&arguments.text).map(str::to_lowercase),
        Instant::now() + SEARCH_TIME,
    );
    let (mut found, all, mut without_text) = (String::new(), paths.len(), 0);
    for (done, (path, bytes)) in paths.into_iter().enumerate() {
        let lines = match &text {
            Some(text) => lines_with(workspace, &path, text.clone())
                .await?
                .unwrap_or_else(|| {
                    without_text += 1;
                    String::new()
                }),
            None => format!("{path} ({bytes} bytes)\n"),
        };
        let is_full =
            done > 0 && found.len() + lines.len() + path.as_str().len() + NOTICE_BYTES > limit;
        if is_full || Instant::now() > deadline {
            return Ok(format!(
                "{found}[It stopped at {path}, with {} of {all} files left. Narrow the search with path or pattern.]",
                all - done
            ));
        }
        found += &lines;
    }
    if without_text > 0 {
        found += &format!(
            "[{without_text} of {all} files have no text that can be searched, such as images and scans.]\n"
        );
    }
    Ok(match found.is_empty() {
        _ if is_cut => format!(
            "{found}[It stopped after {all} files. Narrow the search with path or pattern.]"
        ),
        true => "Nothing was found.".to_owned(),
        false => found,
    })
}

/// A glob may match the whole path or its end, from any folder on.
fn matcher(pattern: &str) -> Result<impl Fn(&WorkspacePath) -> bool + use<>> {
    let glob = match pattern.contains(['*', '?', '[', '{']) {
        true => format!("**/{}", pattern.trim_start_matches("./")),
        false => format!("*{}*", globset::escape(pattern)),
    };
    let glob = GlobBuilder::new(&glob.to_lowercase())
        .build()
        .map_err(|error| Error::Invalid(error.to_string()))?;
    let glob = globset::GlobSet::new([glob]).map_err(|error| Error::Invalid(error.to_string()))?;
    Ok(move |path: &WorkspacePath| glob.is_match(path.as_str().to_lowercase()))
}

/// `None` for a file that has no text.
async fn lines_with(
    workspace: &Workspace,
    path: &WorkspacePath,
    wanted: String,
) -> Result<Option<String>> {
    let Some(file) = workspace.find(path).await? else {
        return Ok(None);
    };
    let path = path.clone();
    let searching = workspace.with_text_if_any(&file, move |text| {
        let mut matches = (1..).zip(text.lines()).filter_map(|(number, line)| {
            let lower = line.to_lowercase();
            let skipped = lower[..lower.find(&wanted)?]
                .chars()
                .count()
                .saturating_sub(LINE_CHARS / 2);
            let shown = line
                .char_indices()
                .nth(skipped)
                .map_or(line, |(at, _)| &line[at..]);
            Some(format!(
                "{path}:{number}: {}\n",
                headline(shown, LINE_CHARS)
            ))
        });
        let lines = String::from_iter(matches.by_ref().take(LINES_PER_FILE));
        match matches.count() {
            0 => lines,
            more => format!("{lines}{path}: {more} more lines match\n"),
        }
    });
    searching.await
}
