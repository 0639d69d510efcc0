//! The replies to `/status`, `/context` and `/help`.

use crate::agent::{Agents, ProjectContext};
use crate::domain::Session;
use crate::domain::commands::SlashCommand;

pub fn status(agents: &Agents, session: &Session) -> String {
    let (agent, model) = (agents.of(&session.key), agents.model_of(session));
    let usage = session.details.last_usage;
    let used = usage.map_or("unknown".to_owned(), |usage| usage.total().to_string());
    let runs = match session.details.open_runs.len() {
        0 => "none".to_owned(),
        open => format!("{open} running or waiting"),
    };
    format!(
        "- Session: `{}`\n- Agent: {}\n- Model: {}\n- Messages: {}\n- Tokens in the last call: {used} of {}\n- Runs: {runs}",
        session.key.as_str(),
        agent.id,
        model.reference(),
        session.message_count(),
        model.context_window(),
    )
}

pub fn context(agents: &Agents, session: &Session, project: &ProjectContext) -> String {
    let agent = agents.of(&session.key);
    let prompt_chars = project.system_prompt().chars().count();
    let mut report = format!("- System prompt: {prompt_chars} characters\n");
    for file in &project.files {
        let (name, kept, chars) = (&file.name, file.kept_chars, file.chars);
        let mark = if kept < chars { " (truncated)" } else { "" };
        report += &format!("- `{name}`: {kept} of {chars} characters{mark}\n");
    }
    if project.files.is_empty() {
        report += "- No workspace files\n";
    }
    let (each, total) = (agent.bootstrap_max_chars, agent.bootstrap_total_max_chars);
    report += &format!("- Limits: {each} characters a file, {total} in all\n");
    let window = agents.model_of(session).context_window();
    report + &format!("- Context window: {window} tokens")
}

pub fn help() -> String {
    let line =
        |command: &SlashCommand| format!("- `/{}`: {}", command.name(), command.description());
    Vec::from_iter(SlashCommand::ALL.iter().map(line)).join("\n")
}
