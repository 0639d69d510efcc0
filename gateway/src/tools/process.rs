//! The `process` tool, which lists, reads and stops the session's background commands.

use serde::Deserialize;
use serde_json::{Value, json};

use super::definition::{About, Outcome, non_blank, schema};
use super::excerpt::end_of;
use super::{BackgroundRun, ToolHost};

pub const ABOUT: About = About {
    label: "Background commands",
    description: "Lists this session's background commands, reads the latest output of one, or stops one.",
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Arguments {
    action: Action,
    #[serde(alias = "sessionId")]
    run_id: Option<String>,
}

/// The aliases are OpenClaw's names, which workspace files may mention.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    List,
    #[serde(alias = "log", alias = "poll")]
    Read,
    #[serde(alias = "kill")]
    Stop,
}

pub fn parameters() -> Value {
    let properties = json!({
        "action": {"type": "string", "enum": ["list", "read", "stop"]},
        "runId": {"type": "string", "description": "The command to read or stop"},
    });
    schema(properties, &["action"])
}

pub async fn call(arguments: Arguments, host: &impl ToolHost, limit: usize) -> Outcome {
    let run_id = non_blank(&arguments.run_id).ok_or("This action needs a runId.");
    match arguments.action {
        Action::List => {
            let runs = host.background_runs().await?;
            Ok(runs.iter().map(describe).collect::<Value>().to_string())
        }
        Action::Read => {
            let (run, output) = host.read_background(run_id?).await?;
            let heading = format!("{}\n", describe(&run));
            let room = limit.saturating_sub(heading.len());
            Ok(heading + end_of(&output, room))
        }
        Action::Stop => Ok(match host.stop_background(run_id?).await? {
            true => "It is stopped.".to_owned(),
            false => "It was not running.".to_owned(),
        }),
    }
}

fn describe(run: &BackgroundRun) -> Value {
    json!({"runId": run.run_id, "command": run.title, "status": run.status})
}
