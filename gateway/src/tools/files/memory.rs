//! The tools `memory_search` and `memory_get`.

use serde::Deserialize;
use serde_json::{Value, json};

use super::TurnFiles;
use super::page::Wanted;
use super::read::read;
use crate::domain::{Error, MEMORY_FOLDER};
use crate::tools::definition::{About, Outcome, schema};

const DEFAULT_RESULTS: usize = 6;
const MAX_RESULTS: usize = 50;

pub const ABOUT_SEARCH: About = About {
    label: "Search memory",
    description: "Searches USER.md, MEMORY.md and the notes in memory/ for words. Use it before you answer about earlier work, decisions or people.",
};

pub const ABOUT_GET: About = About {
    label: "Read memory",
    description: "Reads lines of USER.md, MEMORY.md or a note in memory/.",
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SearchArguments {
    query: String,
    max_results: Option<usize>,
    min_score: Option<f64>,
}

#[derive(Deserialize)]
pub struct GetArguments {
    path: String,
    from: Option<usize>,
    lines: Option<usize>,
    column: Option<usize>,
}

pub fn search_parameters() -> Value {
    let properties = json!({
        "query": {"type": "string", "description": "Words that the note may hold, with synonyms"},
        "maxResults": {"type": "integer"},
        "minScore": {"type": "number", "description": "From 0 to 1"},
    });
    schema(properties, &["query"])
}

pub fn get_parameters() -> Value {
    let properties = json!({
        "path": {"type": "string"},
        "from": {"type": "integer", "description": "The first line, from 1"},
        "lines": {"type": "integer"},
        "column": {"type": "integer"},
    });
    schema(properties, &["path"])
}

pub async fn search(arguments: SearchArguments, files: &TurnFiles, limit: usize) -> Outcome {
    let searching = async {
        let most = arguments
            .max_results
            .filter(|&it| it > 0)
            .unwrap_or(DEFAULT_RESULTS);
        let (hits, is_whole) = files
            .workspace
            .search_memory(&arguments.query, most.min(MAX_RESULTS))
            .await?;
        let hits = hits
            .iter()
            .filter(|it| it.score >= arguments.min_score.unwrap_or(0.0));
        let mut results = Vec::from_iter(hits.map(|hit| {
            let score = (hit.score * 100.0).round() / 100.0;
            json!({"path": hit.path.as_str(), "startLine": hit.lines.0, "endLine": hit.lines.1, "score": score, "snippet": hit.text})
        }));
        loop {
            let mut answer = json!({"results": results});
            if !is_whole {
                answer["warning"] = "memory/ is too large, so some notes were not searched. Use find_files, and delete old notes.".into();
            }
            let answer = answer.to_string();
            if answer.len() <= limit || results.len() <= 1 {
                return Ok(answer);
            }
            results.pop();
        }
    };
    files.reading(searching).await
}

pub async fn get(arguments: GetArguments, files: &TurnFiles, limit: usize) -> Outcome {
    let reading = async {
        let path = files.workspace.path(&arguments.path)?;
        if !path.is_memory() && path.as_str() != MEMORY_FOLDER {
            return Err(Error::Invalid(
                "this tool reads only USER.md, MEMORY.md and the files in memory/".to_owned(),
            ));
        }
        let wanted = Wanted {
            line: arguments.from,
            column: arguments.column,
            lines: arguments.lines,
        };
        read(files, &path, wanted, limit, "from").await
    };
    files.reading(reading).await
}
