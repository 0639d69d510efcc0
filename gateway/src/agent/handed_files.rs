//! The files that a reply hands to the user.

use crate::domain::Error;
use crate::tools::ToolHost;
use crate::transcript::{Answer, Content, Entry, Reply, handed_paths, headline};

const MAX_FILES: usize = 50;
const PATH_CHARS: usize = 200;

/// The reply keeps each file as it is now, whatever becomes of it in the workspace.
pub async fn with_handed_files(
    host: &impl ToolHost,
    reply: Reply,
    mut paths: Vec<String>,
) -> Answer {
    let workspace = &host.files().workspace;
    let (mut answer, more) = (
        Answer::from(reply),
        paths.split_off(MAX_FILES.min(paths.len())),
    );
    for typed in paths {
        let attached = match workspace.path(&typed) {
            Ok(path)
                if answer
                    .files
                    .iter()
                    .any(|it| it.path.as_deref() == Some(path.as_str())) =>
            {
                continue;
            }
            Ok(path) => Box::pin(workspace.attach(&path)).await,
            Err(_) => Err(Error::PathNotFound),
        };
        match attached {
            Ok(file) => answer.files.push(file),
            Err(error) => {
                let path = headline(&typed, PATH_CHARS).replace('`', "'");
                answer
                    .unattached
                    .push(format!("(`{path}` could not be attached: {error}.)"));
            }
        }
    }
    if !more.is_empty() {
        answer.unattached.push(format!(
            "({} more files are not attached: a reply takes {MAX_FILES}.)",
            more.len()
        ));
    }
    answer
}

/// What the last run's replies with calls have named since its last answer. A turn that has waited no longer has that in memory.
pub fn paths_not_yet_handed(entries: &[Entry]) -> Vec<String> {
    let replies = entries
        .iter()
        .rev()
        .filter_map(|entry| match &entry.body.content {
            Content::Assistant(answer) => Some((&entry.body.run_id, &answer.reply)),
            _ => None,
        });
    let last_run = replies.clone().next().map(|(run, _)| run);
    let open =
        replies.take_while(|(run, reply)| Some(*run) == last_run && !reply.tool_calls.is_empty());
    let oldest_first = Vec::from_iter(open).into_iter().rev();
    oldest_first
        .flat_map(|(_, reply)| handed_paths(&reply.text))
        .collect()
}
