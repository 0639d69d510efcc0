//! The replies to `/status`, `/context` and `/help`.

use crate::agent::{Agents, SystemPrompt};
use crate::domain::Session;
use crate::domain::commands::SlashCommand;
use crate::tools::Toolset;
use crate::workspace::SkillState;

pub fn status(agents: &Agents, session: &Session, groups: &[String]) -> String {
    let (agent, model) = (agents.of(&session.key), agents.model_of(session, groups));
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

pub fn context(prompt: &SystemPrompt, tools: &Toolset<'_>) -> String {
    let (agent, files) = (tools.context.agent, &prompt.files);
    let mut report = format!(
        "- System prompt: {} characters\n",
        prompt.text(tools).chars().count()
    );
    for file in files.start_up.iter().filter(|it| it.chars > 0) {
        let (name, kept, chars) = (&file.path, file.kept_chars, file.chars);
        let mark = if kept < chars { " (truncated)" } else { "" };
        report += &format!("- `{name}`: {kept} of {chars} characters{mark}\n");
    }
    if files.start_up.iter().all(|it| it.chars == 0) {
        report += "- No workspace files\n";
    }
    if !files.skills.is_empty() {
        report += &format!(
            "- Skills: {} of {} are listed\n",
            prompt.skills(tools).0.len(),
            files.skills.len()
        );
    }
    for skill in &files.skills {
        if let SkillState::Broken(problem) = &skill.state {
            report += &format!(
                "- Skipped: `{}`\n",
                format!("{}: {problem}", skill.path).replace('`', "'")
            );
        }
    }
    let (each, total) = (agent.bootstrap_max_chars, agent.bootstrap_total_max_chars);
    report += &format!("- Limits: {each} characters a file, {total} in all\n");
    report
        + &format!(
            "- Context window: {} tokens",
            tools.context.model.context_window()
        )
}

pub fn help() -> String {
    let line =
        |command: &SlashCommand| format!("- `/{}`: {}", command.name(), command.description());
    Vec::from_iter(SlashCommand::ALL.iter().map(line)).join("\n")
}
